"""The endpoint of an MCP service, in front of a real server."""

import json

import pytest

from door.outcomes import NoticeCode
from tests.harness.mcp_server import TOOLS, HttpServer
from tests.harness.sidecar import HTTP, Door, Sidecar
from tests.proxy.inbound.mcp_client import INITIALIZE, STATELESS, connected

APPROVE = {"name": "approve", "title": "Approve", "inputSchema": {"type": "object"}}
CONTRACT = {
    "name": "mcp_services",
    "mcp": True,
    "services": {
        "notes": {"protocol": "mcp"},
        "desk": {"protocol": "mcp", "definitions": {"approve": json.dumps(APPROVE)}},
        "shop": {},
    },
    "tools": {
        "notes_answer": {"service": "notes", "mcp_tool": "answer"},
        "look": {"service": "notes", "effect": "read"},
        "unbuilt": {"service": "notes", "description": "Not there yet."},
        "approve": {"service": "desk"},
        "get_order": {"service": "shop", "route": "GET /orders/{id}"},
    },
    "workers": {"a": {"address_env": "A_API_URL", "tools": ["notes_answer", "look"], "allowed_tools": ["look"]}},
    "actors": {"clerk": {"allowed_tools": ["notes_answer"]}},
}
RESULT = {
    "content": [
        {"type": "text", "text": "café\0", "annotations": {"priority": 0.5}},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource_link", "uri": "demo://a", "name": "a"},
    ],
    "structuredContent": {"large": 2**60 + 1, "nothing": None},
    "_meta": {"example.com/trace": "t"},
    "x-own": None,
}


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    path = tmp_path_factory.mktemp("mcp_services") / "contract.json"
    path.write_text(json.dumps(CONTRACT))
    return path


@pytest.fixture(scope="module")
def sidecar(postgres, contract):
    with Sidecar(contract) as started:
        yield started


@pytest.fixture
def server():
    with HttpServer() as started:
        yield started


@pytest.fixture
def door(sidecar, server, world):
    door = Door(sidecar, None, services={"notes": {"url": server.url}, "shop": {"url": world.url}})
    door.start()
    return door


def rpc(door, method, params=None, *, caller="agent", at="notes", headers=None):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    reply = door.call(caller, "POST", f"/{at}", json=message, headers=headers)
    assert reply.status_code == 200
    return {key: value for key, value in reply.json().items() if key in ("result", "error")}


def call(door, name, arguments=None, **options):
    return rpc(door, "tools/call", {"name": name, "arguments": arguments}, **options)


def listed(door, **options):
    return rpc(door, "tools/list", **options)["result"]["tools"]


def failure(answer):
    (block,) = answer["result"]["content"]
    assert answer["result"].keys() == {"content", "isError"}
    assert answer["result"]["isError"] is True
    return block["text"]


def test_each_caller_is_listed_its_own_share_of_the_servers_definitions_unchanged(door):
    assert listed(door) == TOOLS
    assert listed(door, caller="a") == TOOLS[:2]
    assert listed(door, caller="clerk") == TOOLS[:1]
    assert door.log() == []


@pytest.mark.parametrize(
    "answer",
    [
        {"result": RESULT},
        {"result": RESULT | {"isError": True}},
        {"error": {"code": -32602, "message": "no", "data": {"field": None}}},
        {"error": {"code": 7, "message": "its own"}},
    ],
    ids=["result", "isError", "invalid params", "other error"],
)
@pytest.mark.parametrize(("at", "name"), [("notes", "answer"), ("mcp", "notes_answer")])
def test_the_servers_answer_reaches_the_agent_unchanged(door, server, answer, at, name):
    assert call(door, name, answer, at=at) == answer
    assert [each["params"] for each in server.messages("tools/call")] == [{"name": "answer", "arguments": answer}]
    assert [(row.service, row.agent_tool) for row in door.log()] == [("notes", "notes_answer")]


@pytest.mark.parametrize("mode", [STATELESS, INITIALIZE])
def test_the_sdks_client_lists_and_calls_by_the_servers_names(door, mode):
    with connected(door.address("agent"), mode, service="notes") as session:
        assert list(session.tools()) == [tool["name"] for tool in TOOLS]
        assert session.call("answer", result={"content": [{"type": "text", "text": "yes"}]}) == (False, "yes")


def test_a_refusal_and_a_fault_are_results_for_the_model_and_never_reach_the_server(door, server):
    door.start(faults=[{"tool": "look", "mode": "unavailable"}])

    assert failure(call(door, "answer", caller="a")).startswith('HTTP 403 {"error":"not_permitted"')
    assert failure(call(door, "ask", caller="a")).startswith('HTTP 403 {"error":"not_permitted"')
    assert failure(call(door, "look", caller="a")).startswith("HTTP 503")
    assert server.messages("tools/call") == []
    assert [row.outcome for row in door.log()] == ["refused", "refused", "faulted"]


def test_the_agent_may_call_a_name_that_the_contract_lacks(door):
    assert call(door, "notes_answer") == {"error": {"code": -32602, "message": "no tool notes_answer"}}
    assert [(row.service, row.agent_tool, row.path) for row in door.log()] == [("notes", None, "/tools/notes_answer")]


@pytest.mark.parametrize("name", ["", "..", "x/../answer", "answer/", "ANSWER", "%61nswer", "answer;x", "x" * 50_000])
def test_no_other_spelling_of_a_name_is_a_way_round_its_tool(door, server, name):
    assert failure(call(door, name)).startswith("HTTP 4")
    assert server.messages("tools/call") == []
    assert [row.outcome for row in door.log()] == ["refused"]


def test_a_malformed_call_has_its_row_under_the_tools_id(door, server):
    assert call(door, "answer", "text")["error"]["code"] == -32602
    assert server.messages("tools/call") == []
    assert [(row.service, row.agent_tool, row.outcome) for row in door.log()] == [("notes", "notes_answer", "refused")]


def test_resources_prompts_and_plain_http_never_reach_the_server(door, server):
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    before = list(server.seen)

    assert list(rpc(door, "initialize", opening)["result"]["capabilities"]) == ["tools"]
    for method in ("resources/list", "resources/read", "prompts/get", "completion/complete", "tasks/get", "x/own"):
        error = rpc(door, method, {"uri": "demo://a", "name": "a"})["error"]
        assert (error["code"], error["data"]) == (-32601, method)
        assert "only tools" in error["message"]
    assert door.call("agent", "POST", "/notes/tools/answer", json={}).status_code == 400
    assert server.seen == before


def test_the_callers_headers_go_to_an_http_service_but_not_to_an_mcp_server(door, server, world):
    own = {"Authorization": "Bearer the-agents", "X-Own": "1", "traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}

    call(door, "look", headers=own)
    call(door, "look", at="mcp", headers=own)
    call(door, "get_order", {"id": 1}, at="mcp", headers=own)

    assert len(server.messages("tools/call")) == 2
    assert [name for _, headers, _ in server.seen for name in own if name in headers] == []
    assert (world.lines, world.requests[0].header("X-Own")) == (["GET /orders/1"], "1")
    assert [row.traceparent for row in door.log()] == [own["traceparent"]] * 3


def test_the_common_address_offers_every_services_tools_by_id(door):
    tools = {tool["name"]: tool for tool in listed(door, at="mcp")}

    assert tools.pop("get_order")["inputSchema"]["required"] == ["id"]
    assert tools == {"notes_answer": TOOLS[0] | {"name": "notes_answer"}, "look": TOOLS[1], "approve": APPROVE}
    assert 'no tool is named \\"answer\\"' in failure(call(door, "answer", at="mcp"))


def text(words):
    return [{"type": "text", "text": words}]


@pytest.mark.parametrize(
    ("stub", "result"),
    [
        (
            {"body": {"ok": True}},
            {"content": text('{"ok": true}'), "structuredContent": {"ok": True}, "isError": False},
        ),
        ({"body": [1]}, {"content": text("[1]"), "isError": False}),
        ({"body": "yes", "headers": {"Content-Type": "text/plain"}}, {"content": text("yes"), "isError": False}),
        ({"body": {"content": text("a"), "_meta": {"b": 1}}}, {"content": text("a"), "_meta": {"b": 1}}),
        ({"body": {"content": text("a")}, "status": 409}, {"content": text("a"), "isError": True}),
        ({"body": {"why": 1}, "status": 409}, {"content": text('HTTP 409 {"why": 1}'), "isError": True}),
    ],
    ids=["object", "list", "text", "result", "failed result", "failure"],
)
def test_a_stubs_body_becomes_a_tool_result(door, stub, result):
    door.start(stubs=[{"tool": "approve", **stub}])

    assert call(door, "approve", at="desk") == {"result": result}
    assert [row.served_by for row in door.log()] == ["stub"]


def test_a_tool_that_only_a_stub_serves_is_listed_from_the_seal(door):
    door.start(stubs=[{"tool": "unbuilt", "body": {}}])

    *own, added = listed(door)

    assert listed(door, at="desk") == [APPROVE]
    assert (own, added["name"], added["description"]) == (TOOLS, "unbuilt", "Not there yet.")


def test_a_server_that_cannot_list_its_tools_is_the_harnesss_fault(door, server):
    server.status = 500

    error = rpc(door, "tools/list")["error"]

    assert error["code"] == -32603
    assert error["message"].startswith("the MCP server notes did not list its tools: ")
    assert NoticeCode.WORLD_UNAVAILABLE in [notice.code for notice in door.close().notices]


def test_a_service_at_the_bare_address_admits_no_foreign_web_page(serve, server, tmp_path):
    contract = {"name": "mcp_at_the_bare_address", "services": {"notes": {"protocol": "mcp"}}}
    (tmp_path / "contract.json").write_text(json.dumps(contract))
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"notes": {"url": server.url}}}))
    address = serve(tmp_path / "contract.json", "--mcp-config", tmp_path / "mcp.json").url + "/notes"
    message = {"jsonrpc": "2.0", "id": 1, "params": {"name": "look"}}

    def status(method, origin):
        return HTTP.post(address, json=message | {"method": method}, headers={"Origin": origin}).status_code

    assert [status(method, "https://page.test") for method in ("tools/list", "tools/call")] == [403, 403]
    assert server.messages("tools/list") + server.messages("tools/call") == []
    assert status("tools/call", "http://localhost:6274") == 200
    assert len(server.messages("tools/call")) == 1
