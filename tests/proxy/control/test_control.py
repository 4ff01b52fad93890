"""The control API by raw HTTP, as a program in another language drives it."""

import base64
import json
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sealing.config import home
from sealing.crypto.canonical import digest
from sealing.formats.evidence import canonical_parts, summarise
from tests.harness.commands import eventually
from tests.harness.sidecar import HTTP


@pytest.fixture
def api(sidecar):
    def api(method, path, body=None, **options):
        headers = {"Authorization": f"Bearer {home.control_token()}"}
        return HTTP.request(method, sidecar.control_url + path, json=body, headers=headers, **options)

    return api


@pytest.fixture
def trial(door):
    return f"/v1/trials/{door.trial.trial_id}"


def problem(reply):
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json()["status"] == reply.status_code
    return reply.status_code, reply.json()["detail"]


def payload(reply):
    return json.loads(base64.b64decode(reply.json()["payload"]))


def test_a_world_and_its_trial_go_from_creation_to_evidence(api, world):
    name = secrets.token_hex(6)
    made = api("POST", "/v1/worlds", {"name": name, "url": world.url})
    started = api("POST", f"/v1/worlds/{name}/trials", {})
    trial = f"/v1/trials/{started.json()['trial_id']}"
    HTTP.get(made.json()["env"]["ORDER_LOOKUP_API_URL"] + "/orders/7")
    closed = api("POST", f"{trial}/close")
    signed = api("POST", f"{trial}/result", {"verdict": "passed", "reply": "done", "checks": []})

    assert (made.status_code, started.status_code, closed.status_code, signed.status_code) == (201, 201, 200, 200)
    assert set(made.json()["env"]) == {"TOOLS_API_URL", "ORDER_LOOKUP_API_URL", "REFUND_API_URL"}
    assert set(made.json()["actors"]) == {"warehouse"}
    assert api("GET", f"/v1/worlds/{name}").json() == made.json()
    assert (started.json()["status"], started.json()["notices"], closed.json()["status"]) == ("open", [], "closed")
    assert api("GET", trial).json() == closed.json()
    assert world.lines == ["GET /orders/7"]
    assert payload(signed)["verdict"] == "passed"
    assert payload(signed)["contents"]["counts"] == {"worker:order_lookup": {"committed": 1}}
    assert api("GET", f"{trial}/evidence").json() == signed.json()
    assert api("GET", "/v1/key").json()["key_id"] == signed.json()["signatures"][0]["keyid"]


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer", "Basic {token}", "Bearer {token}x"])
def test_only_health_answers_without_the_control_token(sidecar, door, trial, header):
    headers = {"Authorization": header.format(token=home.control_token())} if header else {}
    world = f"/v1/worlds/{door.world.name}"
    calls = [("GET", path) for path in (world, trial, f"{trial}/actions", f"{trial}/evidence", "/v1/key", "/v1/trials")]
    calls += [("POST", f"{trial}/{verb}") for verb in ("close", "cancel", "result", "admit", "workers/refund/expire")]
    calls += [("POST", "/v1/worlds"), ("POST", f"{world}/trials"), ("POST", f"{world}/hooks/reset"), ("DELETE", world)]

    statuses = {problem(HTTP.request(method, sidecar.control_url + path, headers=headers))[0] for method, path in calls}

    assert statuses == {401}
    assert HTTP.get(f"{sidecar.control_url}/health", headers=headers).status_code == 200
    assert door.call("refund", "GET", "/orders/1").status_code == 200


def test_the_data_port_has_no_control_route(sidecar, door, world, trial):
    headers = {"Authorization": f"Bearer {home.control_token()}"}

    assert HTTP.post(f"{sidecar.url}{trial}/close", headers=headers).status_code == 403
    assert door.call("agent", "GET", "/health").json() == {"ok": True}
    assert world.lines == ["GET /health"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"name": "a"}, "has a `url`"),
        ({"name": "a b", "url": "unix:///a"}, "name: "),
        ({"name": "..", "url": "unix:///a"}, "name: "),
        ({"name": "a", "url": "ftp://localhost"}, "is not an http://"),
        ({"name": "a", "url": "http://localhost:99999"}, "out of range"),
        ({"name": "a", "url": "http://ann:pw@localhost"}, "holds no credentials"),
        ({"name": "a", "url": "unix:///a", "headers": {"X": "a\r\nY: b"}}, "control character"),
        ({"name": "a", "uri": "unix:///a"}, 'Did you mean "url"?'),
        ([], "should be a table"),
    ],
)
def test_a_bad_world_is_a_422_that_names_the_cause(api, body, cause):
    status, detail = problem(api("POST", "/v1/worlds", body))

    assert status == 422
    assert cause in detail


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"worker_budget_seconds": {"nobody": 1}}', "Known: worker:order_lookup, worker:refund"),
        (b'{"worker_budget_seconds": {"greeter": 1}}', "shared worker"),
        (b'{"worker_budget_seconds": -1}', "greater than or equal to 0"),
        (b'{"worker_budget_seconds": NaN}', "finite"),
        (b'{"worker_budget_seconds": 1e400}', "finite"),
        (b'{"allowed_tools": ["issue_refund"]}', "no key is named"),
        (b'{"\\ud800\\u0000": 1}', "scenario: "),
        (b'{"name": "a", "name": "b"}', "repeated"),
        (b"{", "not valid JSON"),
        (b"\xff", "not valid JSON"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_bad_scenario_is_a_422_and_starts_nothing(api, door, body, cause):
    door.close()

    status, detail = problem(api("POST", f"/v1/worlds/{door.world.name}/trials", content=body))

    assert status == 422
    assert cause in detail
    assert door.call("agent", "GET", "/orders/1").json()["error"] == "no_active_trial"


def test_a_body_past_the_limit_is_a_413(api):
    assert problem(api("POST", "/v1/worlds", content=b" " * (4 * 2**20 + 1)))[0] == 413


@pytest.mark.parametrize("name", ["nothing", "%00", "%FF"])
def test_what_does_not_exist_is_a_404(api, name):
    calls = [("GET", f"/v1/trials/{name}{part}") for part in ("", "/actions", "/evidence")]
    calls += [("POST", f"/v1/trials/{name}/{verb}") for verb in ("close", "cancel", "result", "workers/refund/expire")]
    calls += [("GET", f"/v1/worlds/{name}"), ("DELETE", f"/v1/worlds/{name}"), ("POST", f"/v1/worlds/{name}/trials")]

    assert {problem(api(method, path, {}))[0] for method, path in [*calls, ("GET", f"/{name}")]} == {404}


def test_a_worlds_name_is_taken_once(api, door):
    assert problem(api("POST", "/v1/worlds", {"name": door.world.name, "url": "unix:///a"}))[0] == 409
    assert door.call("agent", "GET", "/orders/1").status_code == 200


def test_of_many_starts_at_once_one_opens_a_trial(api, door):
    door.close()

    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda _: api("POST", f"/v1/worlds/{door.world.name}/trials", {}), range(12)))

    assert sorted(reply.status_code for reply in replies) == [201] + [409] * 11


def test_deleting_a_world_ends_its_tokens_for_good_and_keeps_its_log(api, door, world, trial):
    door.call("refund", "GET", "/orders/1")

    assert api("DELETE", f"/v1/worlds/{door.world.name}").status_code == 200
    api("POST", "/v1/worlds", {"name": door.world.name, "url": world.url})
    api("POST", f"/v1/worlds/{door.world.name}/trials", {})

    assert door.call("refund", "GET", "/orders/2").json()["error"] == "identity_conflict"
    assert world.lines == ["GET /orders/1"]
    assert api("GET", trial).json()["status"] == "cancelled"
    assert [row.path for row in door.log()] == ["/orders/1"]


def test_a_worlds_headers_reach_it_and_are_in_no_reply_or_table(api, world, sql):
    name, secret = secrets.token_hex(6), secrets.token_hex(12)
    world.answer = lambda exchange: exchange.reply(200, {"echo": exchange.received.header("X-Key")})
    made = api("POST", "/v1/worlds", {"name": name, "url": world.url, "headers": {"X-Key": secret}})
    api("POST", f"/v1/worlds/{name}/trials", {})

    HTTP.get(made.json()["env"]["TOOLS_API_URL"] + "/orders/1")
    snapshot = api("POST", f"/v1/worlds/{name}/hooks/snapshot")

    assert [request.header("X-Key") for request in world.requests] == [secret] * 2
    assert snapshot.json() == {"status": 200, "result": {"echo": "[redacted]"}}
    for table in ("worlds", "action_log"):
        stored = str(sql.execute(f"SELECT * FROM worlddoor.{table}").fetchall())
        assert name in stored
        assert secret not in stored + made.text


@pytest.mark.parametrize(("first", "status"), [("close", "closed"), ("cancel", "cancelled")])
def test_the_first_ending_stands_and_a_later_call_belongs_to_no_trial(api, door, world, trial, sql, first, status):
    ended = api("POST", f"{trial}/{first}").json()
    late = door.call("refund", "GET", "/orders/1")

    assert ended["status"] == status
    assert api("POST", f"{trial}/close").json() == api("POST", f"{trial}/cancel").json() == ended
    assert (late.json()["error"], world.lines) == ("no_active_trial", [])
    rows = sql.execute("SELECT trial_id FROM worlddoor.action_log WHERE world = %s", [door.world.name])
    assert rows.fetchall() == [(None,)]


def test_a_close_waits_for_a_call_in_flight(api, door, world, trial):
    answer = threading.Event()
    world.answer = lambda exchange: (answer.wait(30), exchange.reply(200))
    with ThreadPoolExecutor() as pool:
        pool.submit(door.call, "refund", "POST", "/refunds/1/issue")
        eventually(lambda: world.requests)
        closing = pool.submit(api, "POST", f"{trial}/close")
        eventually(lambda: api("GET", trial).json()["status"] == "closed")
        assert not closing.done()
        answer.set()

    assert [row.outcome for row in door.log()] == ["committed"]


def test_a_trial_expires_at_its_timeout_frees_its_world_and_has_evidence(api, door):
    trial = f"/v1/trials/{door.start(timeout_seconds=0.05).trial_id}"

    eventually(lambda: api("GET", trial).json()["status"] == "expired")

    assert door.call("agent", "GET", "/orders/1").json()["error"] == "no_active_trial"
    assert payload(api("GET", f"{trial}/evidence"))["status"] == "expired"
    assert door.start().status == "open"


def test_expiring_a_worker_ends_its_time_alone(api, door, world, trial):
    expired = api("POST", f"{trial}/workers/refund/expire")

    assert expired.json()["late_workers"] == ["refund"]
    assert door.call("refund", "GET", "/orders/1").json()["error"] == "deadline_passed"
    assert door.call("order_lookup", "GET", "/orders/2").status_code == 200
    assert world.lines == ["GET /orders/2"]
    assert api("POST", f"{trial}/workers/refund/expire").json()["deadlines"] == expired.json()["deadlines"]
    assert problem(api("POST", f"{trial}/workers/greeter/expire"))[0] == 422
    door.close()
    assert problem(api("POST", f"{trial}/workers/order_lookup/expire"))[0] == 409


def test_actions_come_in_pages_that_hold_every_row_once(api, door, trial, sql):
    sql.execute(
        "INSERT INTO worlddoor.action_log (trial_id, method, path, outcome)"
        " SELECT %s, 'GET', '/' || n, 'refused' FROM generate_series(1, 1001) n",
        [door.trial.trial_id],
    )

    first = api("GET", f"{trial}/actions").json()
    second = api("GET", first["next"]).json()

    assert [row["path"] for row in first["actions"] + second["actions"]] == [f"/{n}" for n in range(1, 1002)]
    assert second["next"] is None
    assert len(door.log()) == 1001
    assert problem(api("GET", f"{trial}/actions?after=x"))[0] == 422


def test_a_reader_that_pages_while_calls_come_misses_none(api, door, trial):
    seen = [0]

    def read():
        seen.extend(row["id"] for row in api("GET", f"{trial}/actions?after={seen[-1]}").json()["actions"])

    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(door.call, "agent", "GET", f"/orders/{n}") for n in range(100)]
        while not all(call.done() for call in calls):
            read()
    read()

    assert len(seen[1:]) == len(set(seen[1:])) == 100


def test_a_result_is_taken_once_and_only_after_the_close(api, door, trial):
    assert problem(api("POST", f"{trial}/result", {}))[0] == problem(api("GET", f"{trial}/evidence"))[0] == 409
    door.close()
    rows_alone = api("GET", f"{trial}/evidence")
    assert payload(rows_alone)["verdict"] is None
    assert api("GET", f"{trial}/evidence").json() == rows_alone.json()

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: api("POST", f"{trial}/result", {"reply": str(n)}), range(8)))

    [winner] = [reply for reply in replies if reply.status_code != 409]
    assert api("GET", f"{trial}/evidence").json() == winner.json() != rows_alone.json()


@pytest.mark.parametrize("body", [b"[]", b'{"verdict": "great"}', b'{"reply": NaN}', b'{"n": 9007199254740993}'])
def test_a_result_that_cannot_be_signed_is_a_422_and_uses_nothing_up(api, door, trial, body):
    door.close()

    assert problem(api("POST", f"{trial}/result", content=body))[0] == 422
    assert api("POST", f"{trial}/result", {}).status_code == 200


def test_a_result_in_canonical_parts_gets_the_digests_of_the_result_itself(api, door, trial):
    door.close()
    result = {"verdict": "passed", "state_after": {"é": 1.0, "a": ["\n"]}, "own": None}
    assert problem(api("POST", f"{trial}/result?parts=canonical", result))[0] == 422

    signed = door.client.post_result(door.trial.trial_id, canonical_parts(result))

    claims = json.loads(base64.b64decode(signed["payload"]))
    assert (claims["verdict"], claims["contents"]) == ("passed", summarise([], result).model_dump())


def test_odd_numbers_and_text_in_calls_do_not_break_signing(api, door, world, trial):
    odd = b'{"a": 123456789012345678901234567890, "b": NaN, "c": 1e400, "d": 5e-324, "e": -0.0, "f": "\\ud800\\u0000"}'
    world.answer = lambda exchange: exchange.reply(200, odd, [("Content-Type", "application/json")])
    door.call("refund", "POST", "/refunds/1/issue", content=odd, headers={"Content-Type": "application/json"})
    door.close()

    [row] = api("GET", f"{trial}/actions").json()["actions"]
    contents = payload(api("POST", f"{trial}/result", {"changes": row["arguments"]}))["contents"]

    assert world.requests[0].body == odd
    assert row["arguments"]["a"] == "123456789012345678901234567890"
    assert contents["parts"] == {"changes": digest(row["arguments"])}


def test_outside_evaluation_mode_nothing_is_admitted(api, trial):
    status, detail = problem(api("POST", f"{trial}/admit", {}))

    assert status == 409
    assert "not in evaluation mode" in detail
