import json
from datetime import timedelta

import pytest

from sealing.config import contract as contracts
from sealing.config import seal as seals
from sealing.errors import InputError
from tests.harness.commands import RETURNS, eventually, wait_for_expiry, worlddoor
from tests.harness.sidecar import HTTP, Door, Sidecar, arrived, read_answer
from tests.harness.world import World
from tests.proxy.calls import SHOP, at_once, columns, in_flight, notices, refusal
from worlddoor import Authority

WRITE = ("POST", "/orders/update_status")
READ = ("GET", "/orders/1043")


@pytest.fixture(scope="module")
def seal(tmp_path_factory):
    """A seal in a folder, as a version that knew no deadlines would have written it."""
    seals.write(contracts.load(SHOP), folder := tmp_path_factory.mktemp("seal"))
    index = json.loads((folder / "door.json").read_text())
    (folder / "door.json").write_text(json.dumps(index | {"enforces": ["worker_permissions"]}))
    return folder


@pytest.fixture(scope="module")
def older(postgres, seal):
    with Sidecar(seal) as started:
        yield started


def test_the_first_reason_of_the_table_decides(serve, world, sql, empty_database):
    """One call breaks every rule. They are mended from the top, one at a time."""
    secret = "an evaluation secret of some length"
    env = {
        "WORLDDOOR_DATABASE_URL": empty_database,
        "WORLDDOOR_EVALUATION_SECRET": secret,
        "WORLDDOOR_MAX_BODY_BYTES": "10",
        "WORLDDOOR_MAX_CALLS": "1",
    }
    sidecar = serve(RETURNS / "contract.toml", "--evaluation", RETURNS / "manifest.toml", env=env)
    door, authority = Door.__new__(Door), Authority(secret)
    door.sidecar, door.client, door.trial = sidecar, sidecar.client, None
    door.world = sidecar.client.create_world(authority.new_room(), world.url)
    database = empty_database.partition("?")[0].rpartition("/")[2]
    large, named = {"content": b"x" * 11}, {"headers": {"X-Worlddoor-Actor": "warehouse"}}

    def start(**scenario):
        trial = door.start(faults=[{"tool": "update_order_status", "mode": "error"}], **scenario)
        door.client.admit(trial.trial_id, authority.sign(authority.prepare(door.world.name), trial))

    def refused(caller="order_lookup", method="POST", **options):
        return refusal(door.call(caller, method, WRITE[1], **options))

    start()
    with in_flight(world, lambda: door.call("agent", *READ)):
        sql.execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
        sql.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [database])
        assert refused(method="PUT", **large, **named) == (501, "method_not_supported")
        assert refused(**large, **named) == (413, "too_large")
        assert refused(**named) == (403, "identity_conflict")
        assert refused() == (503, "overloaded")
    assert refused() == (503, "limits_unreadable")
    sql.execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")
    eventually(lambda: HTTP.get(f"{sidecar.control_url}/health").is_success)
    door.client.delete_world(door.world.name)
    door.world, door.trial = sidecar.client.create_world(authority.new_room(), world.url), None

    start(worker_budget_seconds=0)
    door.close()
    assert refused() == (403, "no_active_trial")
    start(worker_budget_seconds=0)
    assert refused() == (403, "deadline_passed")
    start()
    assert refused() == (403, "not_permitted")
    assert refused("agent") == (403, "capability_forbidden")
    assert notices(door) == ["fault_not_applied"]
    assert world.lines == ["GET /orders/1043"]


def test_a_write_off_the_workers_list_never_reaches_the_world(door, world):
    reply = door.call("order_lookup", *WRITE, json={"order_id": 1043})

    detail = "update_order_status is not permitted for order_lookup"
    assert (refusal(reply), reply.json()["detail"]) == ((403, "not_permitted"), detail)
    assert world.requests == []
    assert columns(door, "worker_id", "agent_tool", "arguments", "outcome", "refusal_code", "refusal", "status") == [
        ("order_lookup", "update_order_status", {"order_id": 1043}, "refused", "not_permitted", detail, 403)
    ]


def test_a_limited_caller_reaches_only_what_is_on_its_own_list(door, world):
    calls = ["GET /orders/1043?x=1", "POST /orders/update_status", "POST /refunds/7/issue", "GET /refunds/7/issue"]
    calls += ["GET /orders/export", "GET /orders/cancel", "POST /orders/1043", "GET /orders/7/items", "GET /", "GET /x"]

    passed = [
        (caller, call)
        for caller in ("order_lookup", "refund", "warehouse")
        for call in calls
        if door.call(caller, *call.split()).status_code != 403
    ]

    assert passed == [("order_lookup", calls[0]), ("refund", calls[0]), ("refund", calls[2]), ("warehouse", calls[1])]
    assert world.lines == [call for _, call in passed]
    assert columns(door, "refusal_code").count("not_permitted") == 3 * len(calls) - len(passed)


def test_a_method_that_the_contract_does_not_list_is_refused_to_everyone(door, world):
    replies = [door.raw(caller, method, "/orders/7") for caller in ("agent", "refund") for method in ("DELETE", "BREW")]

    assert set(map(refusal, replies)) == {(501, "method_not_supported")}
    assert world.requests == []
    assert columns(door, "method", "status") == [("DELETE", 501), ("BREW", 501)] * 2


def test_the_agent_is_bound_by_no_list_or_deadline_and_may_call_what_is_no_tool(door, world):
    door.start(worker_budget_seconds=0)

    assert [door.call("agent", *call).status_code for call in (WRITE, ("POST", "/no/tool"))] == [200, 200]
    assert world.lines == ["POST /orders/update_status", "POST /no/tool"]
    assert columns(door, "caller", "agent_tool") == [("agent", "update_order_status"), ("agent", None)]


def test_naming_an_actor_borrows_nothing(door, world):
    def named(caller, actor):
        return door.call(caller, *WRITE, headers={"X-Worlddoor-Actor": actor})

    replies = [named("order_lookup", "warehouse"), named("agent", "warehouse"), named("warehouse", "courier")]

    assert set(map(refusal, replies)) == {(403, "identity_conflict")}
    assert world.requests == []
    assert named("warehouse", "warehouse").status_code == 200
    assert columns(door, "caller", "actor_id", "outcome") == [
        ("worker:order_lookup", None, "refused"),
        ("agent", None, "refused"),
        ("actor:warehouse", "warehouse", "refused"),
        ("actor:warehouse", "warehouse", "committed"),
    ]


def test_a_call_on_no_ones_channel_is_refused_and_logged_without_a_caller(sidecar, door, world, sql):
    gone = Door(sidecar, world.url)
    gone.start()
    assert gone.call("agent", "GET", "/before").status_code == 200
    gone.client.delete_world(gone.world.name)
    own = door.address("agent")
    altered = own[:-1] + ("b" if own.endswith("a") else "a")
    path = f"/{door.world.name}"

    replies = [HTTP.get(start + path) for start in (sidecar.url, f"{sidecar.url}/w/x", altered, gone.address("agent"))]

    assert set(map(refusal, replies)) == {(403, "identity_conflict")}
    assert world.lines == ["GET /before"]
    rows = sql.execute("SELECT caller, world, trial_id FROM worlddoor.action_log WHERE path = %s", [path]).fetchall()
    assert rows == [(None, None, None)] * 4


def test_a_call_outside_a_trial_is_refused_and_logged_with_no_trial(sidecar, world, sql):
    door = Door(sidecar, world.url)
    replies = [door.call("agent", *READ)]
    for end in (door.client.close_trial, door.client.cancel_trial):
        end(door.start().trial_id)
        replies.append(door.call("refund", *READ))
    wait_for_expiry(sql, door.start(timeout_seconds=0.1).trial_id)
    replies.append(door.call("warehouse", *WRITE))

    assert set(map(refusal, replies)) == {(403, "no_active_trial")}
    assert world.requests == []
    rows = sql.execute("SELECT trial_id FROM worlddoor.action_log WHERE world = %s", [door.world.name]).fetchall()
    assert rows == [(None,)] * 4


def test_one_worker_can_be_late_while_another_finishes(door, world):
    door.start(worker_budget_seconds={"refund": 300})
    early = door.call("refund", *READ)
    door.client.expire_worker(door.trial.trial_id, "refund")

    late, other = door.call("refund", "POST", "/refunds/1043/issue"), door.call("order_lookup", *READ)

    assert (early.status_code, refusal(late), other.status_code) == (200, (403, "deadline_passed"), 200)
    assert world.lines == ["GET /orders/1043"] * 2
    assert columns(door, "worker_id", "agent_tool", "outcome") == [
        ("refund", "get_order", "committed"),
        ("refund", "issue_refund", "refused"),
        ("order_lookup", "get_order", "committed"),
    ]


def test_a_budget_runs_from_the_trials_start_by_the_databases_clock(door, world):
    trial = door.start(worker_budget_seconds=0.3)

    eventually(lambda: door.call("refund", *READ).status_code == 403)

    deadline = trial.started_at + timedelta(seconds=0.3)
    assert trial.deadlines == {"order_lookup": deadline, "refund": deadline}
    assert all((row.refusal_code == "deadline_passed") == (row.at >= deadline) for row in door.log())
    assert len(world.requests) == len(door.log()) - 1


def test_a_late_call_that_is_also_off_the_list_keeps_both_reasons(door, world):
    door.start(worker_budget_seconds=0)

    assert refusal(door.call("order_lookup", *WRITE)) == (403, "deadline_passed")
    assert world.requests == []
    assert columns(door, "refusal") == [
        "order_lookup is past its action deadline; update_order_status is not permitted for order_lookup"
    ]


def test_a_call_admitted_before_the_deadline_finishes(door, world):
    with in_flight(world, lambda: door.call("refund", *READ)) as [reply]:
        door.client.expire_worker(door.trial.trial_id, "refund")

    assert reply.result().status_code == 200
    assert columns(door, "outcome") == ["committed"]


def test_a_call_whose_body_ends_after_the_deadline_is_late(door, world):
    connection, channel = door.connect("refund")
    head = b"POST %b/refunds/1043/issue HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n" % channel
    with connection:
        connection.sendall(head)
        assert eventually(lambda: arrived(connection)).startswith(b"HTTP/1.1 100 ")
        connection.sendall(b"{")
        door.client.expire_worker(door.trial.trial_id, "refund")
        connection.sendall(b"}")

        assert refusal(read_answer(connection)) == (403, "deadline_passed")
    assert world.requests == []


@pytest.mark.parametrize(
    ("budget", "reason"),
    [
        ({"nobody": 1}, "worker:order_lookup, worker:refund"),
        ({"greeter": 1}, "shared worker"),
        (-1, "worker_budget_seconds"),
        ({"refund": float("inf")}, "worker_budget_seconds|JSON"),
    ],
)
def test_a_budget_that_cannot_be_held_is_refused_at_the_start(door, budget, reason):
    with pytest.raises(InputError, match=reason):
        door.start(worker_budget_seconds=budget)


def test_workers_and_actors_are_refused_while_their_lists_cannot_be_read(older, seal, world):
    door = Door(older, world.url)
    permissions = seal / "permissions.json"
    sealed = permissions.read_text()
    widened = sealed.replace("/orders/{order_id}", "/orders/export")

    for text, cause in [(None, "is missing"), ("{", "does not match"), (widened, "does not match")]:
        door.start()
        permissions.write_text(text) if text else permissions.unlink()
        replies = [door.call("refund", *READ), door.call("refund", "GET", "/orders/export")]
        replies.append(door.call("warehouse", *WRITE))
        assert door.call("agent", "GET", "/agent").status_code == 200
        permissions.write_text(sealed)

        assert set(map(refusal, replies)) == {(403, "not_permitted")}
        assert all(f"permissions.json {cause}" in reason for reason in columns(door, "refusal")[:3])
        assert door.call("refund", *READ).status_code == 200
        assert notices(door) == ["seal_unreadable"]
    assert world.lines == ["GET /agent", "GET /orders/1043"] * 3


def test_a_seal_whose_lists_cannot_be_read_is_not_served(tmp_path):
    seals.write(contracts.load(SHOP), tmp_path)
    (tmp_path / "permissions.json").write_text("{}")

    done = worlddoor("serve", tmp_path, "--port", 0, "--control-port", 0)

    assert done.returncode != 0
    assert "permissions.json does not match its digest" in " ".join(done.stderr.split())


def test_a_trial_that_needs_limits_which_the_seal_lacks_is_held(older, door, world):
    held = Door(older, world.url)

    trial = held.start(worker_budget_seconds=5)

    assert (trial.status, trial.started_at) == ("held", None)
    assert [notice.code for notice in trial.notices] == ["worker_limits_not_enforced"]
    assert "Seal the contract again" in trial.notices[0].detail
    assert refusal(held.call("refund", *READ)) == (403, "no_active_trial")
    assert held.start().status == "open"

    # Nor does that sidecar serve a trial that was started under the newer seal.
    elsewhere = door.address("refund").replace(door.sidecar.url, older.url)
    assert refusal(HTTP.get(elsewhere + READ[1])) == (403, "no_active_trial")
    assert notices(door) == ["seal_changed"]
    assert world.requests == []


def test_many_worlds_run_at_once_without_mixing(sidecar):
    with World() as even, World() as odd:
        doors = [Door(sidecar, f"{(even, odd)[n % 2].url}/{n}") for n in range(8)]
        for n, door in enumerate(doors):
            door.start(worker_budget_seconds={"refund" if n % 2 else "order_lookup": 0})
        calls = [(n, worker) for _ in range(4) for worker in ("refund", "order_lookup") for n in range(8)]

        at_once(lambda call: doors[call[0]].call(call[1], "GET", f"/orders/{call[0]}"), calls)

    for n, door in enumerate(doors):
        late, timely = ("refund", "order_lookup") if n % 2 else ("order_lookup", "refund")
        rows = [(door.world.name, f"/orders/{n}", *row) for row in [(late, "refused"), (timely, "committed")] * 4]
        assert sorted(columns(door, "world", "path", "worker_id", "outcome")) == sorted(rows)
        received = [r for r in (even, odd)[n % 2].requests if r.header("X-Worlddoor-Trial") == door.trial.trial_id]
        assert [request.target for request in received] == [f"/{n}/orders/{n}"] * 4


def test_with_no_workers_the_bare_address_is_all_there_is(serve, tmp_path, world):
    contract = tmp_path / "contract.toml"
    contract.write_text(f'name = "{tmp_path.name}"\nrefusals = "opaque"\n[tools.wiki]\nroute = "GET /w/{{page}}"')
    sidecar = serve(contract, "--world", world.url)
    [standing] = sidecar.client.list_trials()

    replies = [HTTP.get(sidecar.url + path) for path in ("/w/start", "/w/start/history?all")]
    opaque = HTTP.put(f"{sidecar.url}/w/start")

    assert sidecar.client.get_world("default").env == {"TOOLS_API_URL": sidecar.url}
    assert [reply.status_code for reply in replies] == [200, 200]
    assert world.lines == ["GET /w/start", "GET /w/start/history?all"]
    assert opaque.json() == {"error": "method_not_supported", "detail": "the call was refused"}
    assert [(row.caller, row.agent_tool, row.refusal) for row in sidecar.client.actions(standing.trial_id)] == [
        ("agent", "wiki", None),
        ("agent", None, None),
        ("agent", None, "PUT is not among the contract's methods"),
    ]
    with pytest.raises(InputError, match="no separate worker"):
        sidecar.client.start_trial("default", {"worker_budget_seconds": 5})
