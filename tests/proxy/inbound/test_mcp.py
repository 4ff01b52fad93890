import gzip
import json
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from psycopg.conninfo import conninfo_to_dict

from door.tokens import TOKEN
from tests.conftest import CONTRACT
from tests.harness.commands import eventually
from tests.harness.sidecar import HTTP, Door, Sidecar
from tests.proxy.inbound.mcp_client import INITIALIZE, STATELESS, connected
from worlddoor.running.ports import free_port

MOST_BYTES = 100_000
HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}

both_protocols = pytest.mark.parametrize("mode", [STATELESS, INITIALIZE], ids=["stateless", "initialize"])


@pytest.fixture(scope="module")
def sidecar(postgres, tmp_path_factory):
    contract = tmp_path_factory.mktemp("mcp") / "contract.toml"
    contract.write_text("mcp = true\n" + CONTRACT.read_text().replace('"shop"', '"shop_by_mcp"'))
    with Sidecar(contract, env={"WORLDDOOR_MAX_BODY_BYTES": str(MOST_BYTES)}) as started:
        yield started


@pytest.fixture
def mode():
    return STATELESS


@pytest.fixture
def mcp(door, mode):
    with ExitStack() as stack:
        yield lambda caller, **options: stack.enter_context(connected(door.address(caller), mode, **options))


def message(name, arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def refusal(result):
    failed, text = result
    assert failed
    assert text.startswith("HTTP 4")
    body = json.loads(text.split(" ", 2)[2])
    return body["error"], body["detail"]


@pytest.mark.parametrize(("mode", "version"), [(STATELESS, "2026-07-28"), (INITIALIZE, "2025-11-25")])
def test_each_caller_is_listed_what_it_holds_and_listing_is_no_call(mcp, door, version):
    lookup = mcp("order_lookup")
    tools = lookup.tools()

    assert lookup.version == version
    assert {name: tool.annotations.read_only_hint for name, tool in tools.items()} == {
        "get_order": True,
        "update_order_status": False,
    }
    assert tools["get_order"].input_schema["required"] == ["order_id"]
    assert list(mcp("warehouse").tools()) == ["update_order_status"]
    assert len(mcp("agent").tools()) == 6
    assert door.log() == []


@both_protocols
def test_a_tool_call_leaves_the_request_and_the_row_of_its_http_call(mcp, door, world):
    credential = {"Authorization": "Bearer for-the-world"}

    result = mcp("refund", headers=credential).call("issue_refund", order_id="#W 1?", reason="café")
    by_mcp = world.requests[0]
    headers = credential | {"Content-Type": "application/json"}
    door.call("refund", "POST", "/refunds/%23W%201%3F/issue", content=by_mcp.body, headers=headers)

    assert result == (False, '{"ok": true}')
    assert world.lines == ["POST /refunds/%23W%201%3F/issue"] * 2
    assert json.loads(by_mcp.body) == {"reason": "café"}
    assert by_mcp.header("Authorization") == "Bearer for-the-world"
    assert [name for name, _ in by_mcp.headers if name.lower().startswith(("mcp-", "accept"))] == []
    first, second = (
        row.model_dump(exclude={"id", "at", "duration_ms", "answered_at", "settled_at"}) for row in door.log()
    )
    assert first == second
    assert (first["caller"], first["outcome"]) == ("worker:refund", "committed")


@both_protocols
@pytest.mark.parametrize("tool", ["update_order_status", "cancel_order"], ids=["held", "not held"])
def test_a_refusal_is_a_tool_result_for_the_model_to_read(mcp, door, world, tool):
    result = mcp("order_lookup").call(tool, order_id=1043)

    assert refusal(result) == ("not_permitted", f"{tool} is not permitted for order_lookup")
    assert world.requests == []
    assert [(row.agent_tool, row.outcome, row.arguments) for row in door.log()] == [
        (tool, "refused", {"order_id": 1043})
    ]


@both_protocols
def test_a_session_outlives_its_deadline_and_its_trial_but_its_calls_do_not(mcp, door, world):
    refund = mcp("refund")
    assert not refund.call("get_order", order_id=1)[0]

    door.client.expire_worker(door.trial.trial_id, "refund")
    assert refusal(refund.call("get_order", order_id=2))[0] == "deadline_passed"
    door.close()
    assert refusal(refund.call("get_order", order_id=3))[0] == "no_active_trial"
    door.start()
    assert not refund.call("get_order", order_id=4)[0]

    assert world.lines == ["GET /orders/1", "GET /orders/4"]


@both_protocols
def test_the_model_reads_how_long_to_wait(mcp, door):
    door.start(faults=[{"tool": "get_order", "mode": "rate_limited", "headers": {"Retry-After": "3"}}])

    failed, text = mcp("refund").call("get_order", order_id=1)

    assert (failed, text.partition(" {")[0]) == (True, "HTTP 429 (Retry-After: 3)")


def test_faults_and_actor_steps_apply_as_to_any_call(mcp, door, world):
    door.start(
        faults=[
            {"tool": "get_order", "mode": "unavailable", "on_call": 1},
            {"tool": "issue_refund", "mode": "timeout_after_commit"},
        ],
        actor_steps=[{"actor": "warehouse", "on_tool": "get_order", "tool": "update_order_status"}],
    )
    refund = mcp("refund")

    results = [refund.call(tool, order_id=1) for tool in ("get_order", "get_order", "issue_refund")]

    assert [(failed, text[:8]) for failed, text in results] == [
        (True, "HTTP 503"),
        (False, '{"ok": t'),
        (True, "HTTP 504"),
    ]
    assert world.lines == ["GET /orders/1", "POST /orders/update_status", "POST /refunds/1/issue"]
    assert [(row.outcome, row.fault) for row in door.log()] == [
        ("faulted", "unavailable"),
        ("committed", None),
        ("committed", None),
        ("committed", "timeout_after_commit"),
    ]


@pytest.mark.parametrize("caller", ["order_lookup", "agent"])
def test_no_argument_sends_a_call_to_another_route(mcp, door, world, caller):
    ids = [
        "../admin",
        "..",
        ".",
        "../_state",
        "export",
        "EXPORT",
        "export.json",
        "1/items",
        "1\\2",
        "%2e%2e",
        "1;x",
        "",
    ]
    session = mcp(caller)

    codes = [refusal(session.call("get_order", order_id=id))[0] for id in ids]
    codes.append(refusal(session.call("get_order", order_id=1, _method="DELETE"))[0])

    assert world.requests == []
    assert codes == ["not_permitted"] * (len(ids) + 1)
    assert [(row.agent_tool, row.outcome) for row in door.log()] == [("get_order", "refused")] * len(codes)


@pytest.mark.parametrize(
    ("tool", "cause"),
    [("get_ordr", 'no tool is named "get_ordr"'), ("get_order", "the argument order_id is missing")],
)
def test_a_call_that_cannot_be_built_is_told_why_and_logged(mcp, door, world, tool, cause):
    _, detail = refusal(mcp("agent").call(tool))

    assert detail.partition(": ")[2] == cause
    assert world.requests == []
    assert [(row.refusal, row.flags) for row in door.log()] == [(detail, [])]


def test_arguments_cannot_make_a_longer_target_than_http_could_send(mcp, door, world):
    result = mcp("refund").call("get_order", order_id="x" * 50_000)

    assert refusal(result)[0] == "too_large"
    assert world.requests == []
    assert [(row.agent_tool, row.status, len(row.path)) for row in door.log()] == [("get_order", 414, 16 * 1024)]


@pytest.mark.parametrize(
    ("body", "headers", "tool"),
    [
        (message("issue_refund", '{"order_id": 1}'), {}, "issue_refund"),
        (message("issue_refund", {"order_id": "\ud800"}), {}, "issue_refund"),
        (message("issue_refund", {"order_id": 1}), {"Mcp-Protocol-Version": "2026-07-28"}, "issue_refund"),
        ({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "issue_refund"}}, {}, "issue_refund"),
        ([message("issue_refund", {"order_id": 1})], {}, None),
    ],
    ids=["arguments as text", "lone surrogate", "no envelope", "notification", "batch"],
)
def test_a_malformed_attempt_still_has_its_row(door, world, body, headers, tool):
    reply = door.call("refund", "POST", "/mcp", content=json.dumps(body), headers=HEADERS | headers)

    assert '"result"' not in reply.text
    assert world.requests == []
    (row,) = door.log()
    assert (row.caller, row.agent_tool, row.outcome) == ("worker:refund", tool, "refused")
    assert row.refusal.endswith("the message is not valid MCP")


@pytest.mark.parametrize(
    ("status", "body", "headers", "result"),
    [
        (404, b"no such order", {}, (True, "HTTP 404 no such order")),
        (204, b"", {}, (False, "HTTP 204")),
        (302, b"", {"Location": "/orders/2"}, (True, "HTTP 302")),
        (200, gzip.compress(b"packed", mtime=0), {"Content-Encoding": "gzip"}, (False, "packed")),
        (200, b"caf\xe9", {"Content-Type": "text/plain; charset=ISO-8859-1"}, (False, "café")),
        (200, b'"caf\xe9"', {"Content-Type": "application/json"}, (False, '"caf\ufffd"')),
        (
            200,
            b"\x89PNG",
            {"Content-Type": "image/png"},
            (False, "(4 bytes of image/png, which the door cannot show as text)"),
        ),
        (200, b"x" * (MOST_BYTES + 1), {}, (True, "HTTP 200 the answer broke off, or is too large for a tool result")),
    ],
    ids=["error", "empty", "redirect", "gzip", "latin-1", "bad byte", "binary", "too large"],
)
def test_the_worlds_answer_becomes_text(mcp, world, status, body, headers, result):
    world.answer = lambda exchange: exchange.reply(status, body, headers.items())

    assert mcp("refund").call("get_order", order_id=1) == result
    assert world.lines == ["GET /orders/1"]


@both_protocols
def test_callers_at_once_each_get_their_own_answer_and_row(mcp, door, world):
    world.answer = lambda exchange: exchange.reply(200, exchange.received.target.encode())
    sessions = {caller: mcp(caller) for caller in ("refund", "order_lookup")}
    ids = [f"{caller}-{number}" for number in range(10) for caller in sessions]

    with ThreadPoolExecutor(len(ids)) as pool:
        results = list(pool.map(lambda id: sessions[id.split("-")[0]].call("get_order", order_id=id), ids))

    assert results == [(False, f"/orders/{id}") for id in ids]
    assert {row.arguments["order_id"]: row.worker_id for row in door.log()} == {id: id.split("-")[0] for id in ids}


def test_a_call_whose_caller_leaves_is_still_settled(door, world):
    left = threading.Event()
    world.answer = lambda exchange: left.wait(30) and exchange.reply(201)
    body = json.dumps(message("issue_refund", {"order_id": 1}))
    head = "".join(f"{name}: {value}\r\n" for name, value in (HEADERS | {"Content-Length": len(body)}).items())

    connection, channel = door.connect("refund")
    with connection:
        connection.sendall(f"POST {channel.decode()}/mcp HTTP/1.1\r\nHost: door\r\n{head}\r\n{body}".encode())
        eventually(lambda: world.requests)
    left.set()

    eventually(lambda: [row.outcome for row in door.log()] == ["committed"])


def test_an_address_that_no_one_owns_lists_nothing_and_calls_nothing(sidecar, world):
    gone = Door(sidecar, world.url)
    sidecar.client.delete_world(gone.world.name)
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}

    for address in (gone.address("refund"), f"{sidecar.url}/w/wrong", sidecar.url):
        for body in (listing, message("get_order", {"order_id": 1}), {}):
            reply = HTTP.post(f"{address}/mcp", json=body, headers=HEADERS)
            assert (reply.status_code, reply.json()["error"]) == (403, "identity_conflict")
    assert world.requests == []


def test_a_trailing_slash_on_the_address_makes_no_difference(door, world):
    reply = door.call("refund", "POST", "/mcp/", json=message("get_order", {"order_id": "1043"}), headers=HEADERS)

    assert reply.json()["result"]["isError"] is False
    assert [(row.agent_tool, row.outcome) for row in door.log()] == [("get_order", "committed")]


def test_a_client_that_asks_for_a_stream_is_told_there_is_none(door, world):
    reply = door.call("agent", "GET", "/mcp", headers=HEADERS)

    assert (reply.status_code, reply.headers["Allow"]) == (405, "POST")
    assert (world.requests, door.log()) == ([], [])


@pytest.mark.parametrize(
    ("wanted", "agreed"),
    [
        *((each, each) for each in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")),
        ("2099-01-01", "2025-11-25"),
    ],
)
def test_initialize_agrees_on_the_clients_revision_or_offers_the_latest(door, wanted, agreed):
    params = {"protocolVersion": wanted, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    opening = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
    later = HEADERS | {"Mcp-Protocol-Version": agreed}

    opened = door.call("agent", "POST", "/mcp", json=opening, headers=HEADERS).json()["result"]
    told = door.call("agent", "POST", "/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    called = door.call("agent", "POST", "/mcp", json=message("get_order", {"order_id": 1}), headers=later)

    assert (opened["protocolVersion"], list(opened["capabilities"]), told.status_code) == (agreed, ["tools"], 202)
    assert called.json()["result"] == {"content": [{"type": "text", "text": '{"ok": true}'}], "isError": False}
    assert [row.outcome for row in door.log()] == ["committed"]


def test_no_token_reaches_the_sidecars_log_or_a_row(mcp, door, sidecar):
    address = door.address("refund")

    mcp("refund").call(address, note=address)
    for body in ({"jsonrpc": "2.0", "id": 1, "method": address}, message("get_order", address), address):
        door.call("refund", "POST", "/mcp", json=body, headers=HEADERS)
    door.call("refund", "POST", "/mcp", json={}, headers=HEADERS | {"Content-Type": address})

    rows = door.log()
    assert len(rows) == 3
    assert not TOKEN.search(sidecar.output() + "".join(row.model_dump_json() for row in rows))
    assert not any(TOKEN.search(b64decode(row.request_body).decode()) for row in rows)


def test_a_contract_can_list_only_what_is_allowed_and_keep_its_reasons(serve, world, tmp_path):
    contract = {
        "name": "reading_by_mcp",
        "methods": ["GET"],
        "mcp": True,
        "mcp_list": "allowed",
        "refusals": "opaque",
        "tools": {"orders": {"route": "GET /orders"}, "export": {"route": "GET /export"}},
        "workers": {"a": {"address_env": "A_API_URL", "tools": ["orders", "export"], "allowed_tools": ["orders"]}},
    }
    (tmp_path / "contract.json").write_text(json.dumps(contract))
    door = Door(serve(tmp_path / "contract.json"), world.url)
    door.start()

    with connected(door.address("a")) as session:
        assert list(session.tools()) == ["orders"]
        assert refusal(session.call("export")) == ("not_permitted", "the call was refused")
        assert refusal(session.call("unknown")) == ("not_permitted", "the call was refused")
        assert not session.call("orders", tag=["a", "b"])[0]
    assert world.lines == ["GET /orders?tag=a&tag=b"]


def test_the_bare_address_admits_no_foreign_web_page(serve, world, tmp_path):
    contract = tmp_path / "contract.toml"
    contract.write_text("mcp = true\n" + CONTRACT.read_text().replace('"shop"', '"shop_at_the_bare_address"'))
    env_file = tmp_path / "door.env"
    with free_port() as port:
        options = ["--port", port, "--public-url", "https://Door.test:443/", "--env-file", env_file]
        sidecar, bare = serve(contract, "--world", world.url, *options), f"http://127.0.0.1:{port}"
    foreign = ["https://evil.test", "null", "http://localhost.evil.test", "http://door.test", "http://127.0.0.1@e.test"]
    own = ["http://localhost:6274", "http://127.0.0.1", "http://[::1]:80", "https://door.test"]

    def post(origin, channel=""):
        # The host is the page's own after DNS rebinding.
        headers = HEADERS | ({"Origin": origin, "Host": "evil.test"} if origin else {})
        return HTTP.post(f"{bare}{channel}/mcp", json=message("get_order", {"order_id": 1}), headers=headers)

    refused = [post(origin) for origin in foreign]
    stream = HTTP.delete(f"{bare}/mcp/", headers={"Origin": foreign[0]})
    assert {(reply.status_code, reply.json()["error"]) for reply in [*refused, stream]} == {(403, "identity_conflict")}
    assert "a web page of https://evil.test" in refused[0].json()["detail"]
    assert world.requests == []

    channel = f"/w/{TOKEN.search(env_file.read_text())[0]}"
    assert {reply.status_code for reply in [*map(post, [None, *own]), post(foreign[0], channel)]} == {200}
    rows = sidecar.client.actions(world.requests[0].header("X-Worlddoor-Trial"))
    assert [row.caller for row in rows if row.outcome == "refused"] == [None] * 6
    assert len(world.requests) == 6


def test_a_value_with_slashes_is_one_tool_by_http_and_by_mcp_and_meets_its_faults(serve, world, tmp_path):
    contract = {
        "name": "files_by_mcp",
        "mcp": True,
        "tools": {"read": {"route": "GET /files/{path+}"}, "keys": {"route": "GET /files/admin/keys"}},
        "workers": {"a": {"address_env": "A_API_URL", "tools": ["read"]}},
    }
    (tmp_path / "contract.json").write_text(json.dumps(contract))
    door = Door(serve(tmp_path / "contract.json"), world.url)
    door.start(faults=[{"tool": "read", "mode": "unavailable", "on_call": 2}])

    statuses = [door.raw("a", "GET", f"/files/{path}").status_code for path in ["src%2Fapp.py", *["src/app.py"] * 2]]
    with connected(door.address("a")) as session:
        failed = [session.call("read", path=path)[0] for path in ("src/app.py", "admin/keys", "a/../b")]

    assert (statuses, failed) == ([200, 503, 200], [False, True, True])
    assert world.lines == ["GET /files/src%2Fapp.py", "GET /files/src/app.py", "GET /files/src/app.py"]
    assert [(row.agent_tool, row.arguments, row.flags) for row in door.log()[:4]] == [
        ("read", {"path": "src/app.py"}, [])
    ] * 4


def test_the_world_gets_each_argument_in_its_style(serve, world, tmp_path):
    styles = {"make": {"style": "matrix"}, "year": {"style": "label"}, "price": {"style": "deepObject"}}
    find = {"route": "GET /cars/{make}/{year}", "encoding": styles | {"tags": {"style": "form", "explode": False}}}
    worker = {"address_env": "A_API_URL", "tools": ["find"]}
    contract = {"name": "styles_by_mcp", "mcp": True, "tools": {"find": find}, "workers": {"a": worker}}
    (tmp_path / "contract.json").write_text(json.dumps(contract))
    door = Door(serve(tmp_path / "contract.json"), world.url)
    door.start()

    with connected(door.address("a")) as session:
        assert not session.call("find", make="saab", year=1990, price={"max": 5}, tags=["a", "b"])[0]

    assert world.lines == ["GET /cars/;make=saab/.1990?price%5Bmax%5D=5&tags=a,b"]
    [row] = door.log()
    assert (row.arguments, row.flags) == ({"make": "saab", "year": "1990", "price[max]": "5", "tags": "a,b"}, [])


def test_in_an_outage_the_model_still_reads_a_refusal(empty_database, sql, serve, world, tmp_path):
    (tmp_path / "contract.toml").write_text("mcp = true\n" + CONTRACT.read_text())
    door = Door(serve(tmp_path / "contract.toml", env={"WORLDDOOR_DATABASE_URL": empty_database}), world.url)
    door.start()
    name = conninfo_to_dict(empty_database)["dbname"]

    with connected(door.address("refund")) as session:
        sql.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        sql.execute("SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity WHERE datname = %s", [name])
        failed, text = session.call("issue_refund", order_id=1)
        sql.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    assert failed
    assert text.startswith('HTTP 503 {"error":"limits_unreadable"')
    assert world.requests == []


def test_without_mcp_the_path_is_the_worlds(serve, world):
    door = Door(serve(CONTRACT), world.url)
    door.start()

    door.call("agent", "POST", "/mcp", json={})

    assert world.lines == ["POST /mcp"]
