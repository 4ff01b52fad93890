"""Evaluation mode at real sidecars: where calls may go, and how a trial comes to open."""

import base64
import json
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from sealing.config import home
from sealing.formats.attempts import CLAIM_PATH, bind_dispatch
from tests.harness.commands import worlddoor
from tests.harness.sidecar import HTTP, Door, Sidecar
from tests.harness.world import World
from worlddoor import Authority, ControlError, EvidenceError, InputError, ManifestSummary, Verifier

SECRET, LITERAL = "s" * 32, "ann@example.com"
SETTINGS = {"WORLDDOOR_EVALUATION_SECRET": SECRET, "WORLDDOOR_PROTECTED_LITERALS": LITERAL}
AUTHORITY = Authority(SECRET)
CONTRACT = """
name = "evaluated"
tools.get_order = { route = "GET /orders/{order_id}", capability = "provider_lookup" }
tools.pay = { route = "POST /payments", capability = "payment" }
tools.notify = { route = "POST /messages", capability = "notification" }
tools.record = { route = "POST /recordings", capability = "recording" }
workers.refund = { address_env = "REFUND_API_URL", tools = ["get_order", "pay", "notify"] }
actors.bank = { allowed_tools = ["pay"] }
hooks = { reset = "POST /_reset" }
"""
MANIFEST = """
profile = "uat@1"
environment = "development"
revision = "4f2a9c1"
requires = ">=0.1"
hooks.reset = "ledger"
operations.sink = { status = 202, body = { queued = true } }
operations.ledger = { url = "SANDBOX" }

[capabilities]
transfer = { route = "forbidden" }
recording = { route = "forbidden" }
payment = { route = "forbidden" }
customer_mutation = { route = "forbidden" }
notification = { route = "fake", operation = "sink" }
provider_lookup = { route = "sandbox", operation = "ledger" }
"""


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    """Two replicas in evaluation mode, on a database in which the same project is served in front of production."""
    folder = tmp_path_factory.mktemp("evaluation")
    contract, manifest = folder / "contract.toml", folder / "manifest.toml"
    with ExitStack() as stack:
        sandbox, production = stack.enter_context(World()), stack.enter_context(World())
        contract.write_text(CONTRACT)
        manifest.write_text(MANIFEST.replace("SANDBOX", sandbox.url))
        sidecars = [Sidecar(contract, "--evaluation", manifest, env=SETTINGS) for _ in range(2)]
        first, second, plain = map(stack.enter_context, [*sidecars, Sidecar(contract)])
        plain.client.create_world("default", production.url)
        plain.client.start_trial("default", standing=True)
        yield SimpleNamespace(
            first=first, second=second, plain=plain, sandbox=sandbox, production=production, files=(contract, manifest)
        )


@pytest.fixture(autouse=True)
def _production_sees_no_connection(site):
    site.sandbox.requests.clear()
    yield
    assert site.production.connections == 0


class Room(Door):
    """A world with a waiting trial, and an attempt prepared for it."""

    def __init__(self, sidecar, url=None, **scenario):
        self.client, self.trial = sidecar.client, None
        self.world = self.client.create_world(Authority.new_room(), url)
        self.attempt = AUTHORITY.prepare(self.world.name)
        self.start(**scenario)

    def admit(self, packet=None):
        return self.client.admit(self.trial.trial_id, packet or AUTHORITY.sign(self.attempt, self.trial))

    def refusal(self, packet=None):
        with pytest.raises(ControlError) as caught:
            self.admit(packet)
        return caught.value.status, str(caught.value)


@pytest.fixture
def room(site):
    return Room(site.first)


def test_start_up_lists_every_cause_before_any_port_opens(tmp_path):
    (contract := tmp_path / "contract.toml").write_text(
        CONTRACT + 'tools.bare = { route = "GET /a" }\ntools.ship = { route = "POST /b", capability = "shipping" }'
    )
    (manifest := tmp_path / "manifest.toml").write_text("""
        profile = "uat-zebra"
        environment = "production"
        revision = "1"
        requires = "<0.1"
        operations.sink = { status = 202 }
        operations.live = { url = "https://payments.invalid" }
        [capabilities]
        recording = { route = "fake", operation = "sink" }
        payment = { route = "forbidden", operation = "live" }
        customer_mutation = { route = "sandbox" }
        notification = { route = "fake", operation = "sink" }
        provider_lookup = { route = "fake", operation = "live" }
    """)
    settings = {
        "WORLDDOOR_EVALUATION_SECRET": "short",
        "WORLDDOOR_PROTECTED_LITERALS": "zebra",
        "WORLDDOOR_DATABASE_URL": f"postgresql:///none?host={tmp_path}",
    }
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = ["--port", taken.getsockname()[1], "--control-port", 0]
        done = worlddoor("serve", contract, "--evaluation", manifest, "--world", "unix:///a", *ports, env=settings)

    causes = [
        "profile: looks like a protected literal",
        'environment: is "production"',
        "excludes this worlddoor",
        "capabilities.transfer: is missing",
        "the tool ship needs it",
        "the tool bare has no `capability`",
        "recording: can only be forbidden",
        "payment: is forbidden, so it has no `operation`",
        "a sandbox route needs an `operation`",
        "shares the operation sink",
        "live is not a fake",
        "payments.invalid is not in `sandbox_hosts`",
        "hooks.reset: ",
        "WORLDDOOR_EVALUATION_SECRET is too short",
        "--world: evaluation mode has no production route",
        "the replay store: ",
    ]
    assert done.returncode == 2
    assert [cause for cause in causes if cause not in done.stderr] == []
    assert "cannot listen" not in done.stderr


def test_there_is_no_bare_address_and_no_standing_trial(site, room):
    assert HTTP.get(f"{site.first.url}/orders/1").json()["error"] == "identity_conflict"
    with pytest.raises(InputError, match="no standing trial"):
        room.client.start_trial(room.world.name, standing=True)


def test_a_world_registered_for_production_is_not_reached_through_an_evaluating_sidecar(site):
    agent = site.first.client.get_world("default").env["TOOLS_API_URL"]

    assert HTTP.post(f"{agent}/payments").json()["error"] == "no_active_trial"
    site.first.client.call_hook("default", "reset")
    assert site.sandbox.lines == ["POST /_reset"]


def test_an_evaluated_trial_is_not_served_by_a_sidecar_without_the_manifest(site, room):
    room.admit()

    reply = HTTP.post(room.address("agent").replace(site.first.url, site.plain.url) + "/payments")

    assert reply.json()["error"] == "no_active_trial"
    assert [notice.code for notice in room.close().notices] == ["seal_changed"]
    with pytest.raises(ControlError, match="was made in evaluation mode"):
        site.plain.client.start_trial(room.world.name)


def test_until_admission_every_call_is_refused(site, room):
    replies = [room.call(caller, "GET", "/orders/1") for caller in ("agent", "refund", "bank")]

    assert room.trial.status == "waiting"
    assert {reply.json()["error"] for reply in replies} == {"no_active_trial"}
    assert site.sandbox.lines == []


def test_a_forbidden_tool_is_refused_for_everyone(site, room):
    room.admit()

    replies = [room.call(caller, "POST", "/payments") for caller in ("agent", "refund", "bank")]

    assert {(reply.status_code, reply.json()["error"]) for reply in replies} == {(403, "capability_forbidden")}
    assert {(row.agent_tool, row.outcome) for row in room.log()} == {("pay", "refused")}
    assert site.sandbox.lines == []


def test_what_is_not_plainly_a_tool_is_refused(site, room):
    room.admit()
    calls = [("GET", "/admin"), ("POST", "/Payments"), ("POST", "/payments/"), ("GET", "/orders/..%2Fpayments")]

    assert {room.raw("agent", *call).status_code for call in [*calls, ("POST", "/_reset")]} == {403}
    assert site.sandbox.lines == []


def test_a_fake_is_answered_by_the_door_and_a_sandbox_call_by_its_operation(site, room):
    room.admit()

    faked, real = room.call("refund", "POST", "/messages", json={"to": "x"}), room.call("agent", "GET", "/orders/1")

    assert (faked.status_code, faked.json(), real.json()) == (202, {"queued": True}, {"ok": True})
    assert [(row.served_by, row.outcome) for row in room.log()] == [("fake", "committed"), ("sandbox", "committed")]
    assert site.sandbox.lines == ["GET /orders/1"]


def test_a_worlds_own_sandbox_gets_its_calls_and_its_redirect_is_not_followed(site, world):
    world.answer = lambda exchange: exchange.reply(307, headers=[("Location", f"{site.production.url}/payments")])
    room = Room(site.first, world.url)
    room.admit()

    assert room.call("agent", "GET", "/orders/1", headers={"Host": site.production.url[7:]}).status_code == 307
    assert (world.lines, site.sandbox.lines) == (["GET /orders/1"], [])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"url": "https://payments.invalid"}, "not in `sandbox_hosts`"),
        ({"operations": {"ledger": "https://payments.invalid"}}, "not in `sandbox_hosts`"),
        ({"operations": {"sink": "unix:///a"}}, 'no sandbox operation is named "sink"'),
    ],
)
def test_a_worlds_own_sandbox_is_held_to_the_manifests_checks(site, given, cause):
    with pytest.raises(InputError, match=cause):
        site.first.client.create_world(Authority.new_room(), **given)


def test_ready_and_final_evidence_verify_against_what_the_evaluator_knows(site, room):
    verifier = Verifier(site.second.client.key().public_key)
    expected = AUTHORITY.expect(room.attempt, room.trial, ManifestSummary.read(site.files[1]))

    ready = room.admit()
    room.call("refund", "GET", "/orders/1")
    room.close()
    final = site.second.client.post_result(room.trial.trial_id, {"verdict": "passed"})

    assert verifier.verify(ready, expected).status == "open"
    in_the_end = expected.final(room.client.raw_actions(room.trial.trial_id), {"verdict": "passed"})
    assert verifier.verify(final, in_the_end).contents.counts == {"worker:refund": {"committed": 1}}
    with pytest.raises(EvidenceError, match="is of type"):
        verifier.verify(ready, in_the_end)
    for packet in (ready, final):
        assert room.attempt.consumer_id not in base64.b64decode(packet["payload"]).decode()


def test_protected_literals_and_credentials_reach_the_sandbox_but_not_the_log(site, world, sql):
    world.answer = lambda exchange: exchange.reply(200, [LITERAL, exchange.received.header("Authorization")])
    room = Room(site.first, world.url)
    room.admit()

    room.call(
        "agent", "GET", f"/orders/{LITERAL}", params={"q": LITERAL}, headers={"Authorization": "Bearer hunter2222"}
    )
    room.call("agent", "POST", "/messages", json={LITERAL: LITERAL})
    room.call("agent", "GET", f"/{LITERAL}")

    assert world.lines == ["GET /orders/ann@example.com?q=ann%40example.com"]
    stored = str(sql.execute("SELECT * FROM worlddoor.action_log WHERE world = %s", [room.world.name]).fetchall())
    assert "[redacted]" in stored
    assert "example.com" not in stored
    assert "hunter2222" not in stored


@pytest.mark.parametrize(
    ("forge", "cause"),
    [
        (lambda room: Authority("x" * 32).sign(room.attempt, room.trial), "is signed by the key"),
        (lambda room: AUTHORITY.sign(room.attempt, room.trial) | {"payload": "e30="}, "signature does not match"),
        (lambda room: AUTHORITY.sign(room.attempt, room.trial) | {"signatures": []}, "malformed"),
        (lambda room: AUTHORITY.sign(AUTHORITY.prepare(Authority.new_room()), room.trial), "another room_id"),
        (lambda room: bound(room, dispatch_id="dispatch_" + "0" * 32), "another dispatch_id"),
        (lambda room: bound(room, seal_digest="0" * 64), "another seal_digest"),
        (lambda room: bound(room, scenario_digest="0" * 64), "another scenario_digest"),
        (lambda room: bound(room, manifest_digest="0" * 64), "another manifest_digest"),
        (lambda room: lasting(room, -1), "the attempt expired"),
        (lambda room: lasting(room, 200), "shorter than the scenario's timeout"),
    ],
)
def test_a_bad_attempt_opens_nothing_and_leaves_the_trial_waiting(site, room, forge, cause):
    status, detail = room.refusal(forge(room))

    assert status == 403
    assert cause in detail
    assert room.call("agent", "GET", "/orders/1").json()["error"] == "no_active_trial"
    room.admit()
    assert room.call("agent", "GET", "/orders/2").status_code == 200
    assert site.sandbox.lines == ["GET /orders/2"]


def bound(room, **pins):
    return AUTHORITY.sign(room.attempt, room.trial.model_copy(update=pins))


def lasting(room, seconds):
    return AUTHORITY.sign(AUTHORITY.prepare(room.world.name, lifetime_seconds=seconds), room.trial)


@pytest.mark.parametrize(
    ("packet", "status"),
    [(b"", 403), (b"[" * 200_000, 403), (json.dumps({"payload": "A" * 2**20}), 403), (b" " * (4 * 2**20 + 1), 413)],
    ids=["empty", "deep", "large", "huge"],
)
def test_an_oversized_or_deep_packet_gets_a_short_refusal(site, room, packet, status):
    url = f"{site.first.control_url}/v1/trials/{room.trial.trial_id}/admit"

    reply = HTTP.post(url, content=packet, headers={"Authorization": f"Bearer {home.control_token()}"})

    assert reply.status_code == status
    assert len(reply.content) < 1000


def test_a_trial_that_is_open_or_has_ended_takes_no_further_attempt(room):
    room.admit()
    assert room.refusal(lasting(room, 600))[0] == 409
    room.close()
    assert room.refusal(lasting(room, 600))[0] == 409


def test_of_fifty_admissions_across_two_sidecars_exactly_one_wins(site, room):
    packet = AUTHORITY.sign(room.attempt, room.trial)

    def admit(sidecar):
        try:
            return sidecar.client.admit(room.trial.trial_id, packet) and "won"
        except ControlError as error:
            return str(error)

    with ThreadPoolExecutor(50) as pool:
        outcomes = Counter(pool.map(admit, [site.first, site.second] * 25))

    assert outcomes == {"won": 1, f"{room.attempt.attempt_id} has been used already": 49}


def test_neither_a_restart_nor_a_prune_forgets_a_used_attempt(site, empty_database, serve):
    contract, manifest = site.files
    settings = SETTINGS | {"WORLDDOOR_DATABASE_URL": empty_database}
    with Sidecar(contract, "--evaluation", manifest, env=settings) as before:
        room = Room(before)
        room.admit()
        room.close()
    assert "Deleted trials: 1." in worlddoor("db", "prune", "--older-than", "0s", env=settings).stdout

    room.client, room.trial = serve(contract, "--evaluation", manifest, env=settings).client, None
    room.start()

    assert room.refusal() == (409, f"{room.attempt.attempt_id} has been used already")
    assert room.client.get_trial(room.trial.trial_id).status == "waiting"


def claim(room, tools=(), **pins):
    attempt = bind_dispatch(room.attempt, room.trial.model_copy(update=pins), "AD_7hQk2", "http://door")
    return AUTHORITY.claim(attempt, "RM_x9Lp", "PA_4tWz", room.attempt.consumer_id, tools)


def test_a_livekit_worker_gets_its_channels_for_a_claim_and_the_evidence_is_of_version_2(site, room):
    verifier, summary = Verifier(site.first.client.key().public_key), ManifestSummary.read(site.files[1])
    as_version_1 = AUTHORITY.expect(room.attempt, room.trial, summary)
    expected = as_version_1.model_copy(update={"evaluation": claim(room).facts(summary)})

    admission = HTTP.post(site.first.url + CLAIM_PATH, json=AUTHORITY.sign_claim(claim(room))).json()
    room.close()
    final = room.client.evidence(room.trial.trial_id)

    assert (admission["agent"], admission["workers"]) == (room.address("agent"), {"refund": room.address("refund")})
    assert verifier.verify(admission["evidence"], expected).evaluation.dispatch_id == "AD_7hQk2"
    assert verifier.verify(final, expected.final([], None)).format == 2
    assert final["payloadType"] == "application/vnd.worlddoor.evidence.final.v2+json"
    with pytest.raises(EvidenceError, match="is of type"):
        verifier.verify(admission["evidence"], as_version_1)


@pytest.mark.parametrize(
    ("packet", "status", "cause"),
    [
        (lambda room: AUTHORITY.sign_dispatch(claim(room).attempt), 403, "is of type"),  # as the room shows it to all
        (lambda room: Authority("x" * 32).sign_claim(claim(room)), 403, "is signed by the key"),
        (lambda room: AUTHORITY.sign_claim(claim(room, scenario_digest="0" * 64)), 403, "another scenario_digest"),
        (lambda room: AUTHORITY.sign_claim(claim(room, trial_id="other")), 404, "no trial has the id"),
        (lambda room: AUTHORITY.sign_claim(claim(room, ["get_ordr"])), 422, 'Did you mean "get_order"'),
        (lambda room: AUTHORITY.sign_claim(claim(room, ["record"])), 422, "has the capability recording"),
        (lambda room: AUTHORITY.sign_claim(claim(room, ["pay"])), 422, 'protocol = "python"'),
        (lambda room: "x" * 2**18, 413, "larger than"),
    ],
)
def test_a_bad_claim_gets_no_channel_and_leaves_the_trial_waiting(site, room, packet, status, cause):
    reply = HTTP.post(site.first.url + CLAIM_PATH, json=packet(room))

    assert reply.status_code == status
    assert cause in reply.json()["detail"]
    assert room.client.get_trial(room.trial.trial_id).status == "waiting"


def test_of_ten_claims_across_two_sidecars_exactly_one_wins(site, room):
    packet = AUTHORITY.sign_claim(claim(room))

    with ThreadPoolExecutor(10) as pool:
        replies = pool.map(lambda door: HTTP.post(door.url + CLAIM_PATH, json=packet), [site.first, site.second] * 5)

    assert Counter(reply.status_code for reply in replies) == {200: 1, 409: 9}


def test_outside_evaluation_mode_the_path_of_claims_is_nothing_special(site, room):
    reply = HTTP.post(site.plain.url + CLAIM_PATH, json=AUTHORITY.sign_claim(claim(room)))

    assert reply.json()["error"] == "identity_conflict"  # as for any call without a channel
