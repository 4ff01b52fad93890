"""The client of MCP servers. It needs no database, so it can be run under each version of the SDK."""

import asyncio

import pytest

from proxy.limits import Limits
from proxy.responses import UpstreamError
from proxy.upstream.mcp_session import McpSession
from tests.harness.mcp_server import TOOLS, HttpServer

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["json", "events"])
def server(request):
    with HttpServer(events=request.param == "events") as started:
        yield started


@pytest.fixture
async def connect(server):
    sessions = []

    async def connect(url=server.url, **limits):
        sessions.append(session := McpSession(url, {"Authorization": "Bearer k"}, Limits(**limits)))
        await session.open()
        return session

    yield connect
    for session in sessions:
        await session.close()


def call(session, name, **arguments):
    return session.request("tools/call", {"name": name, "arguments": arguments})


async def test_results_and_errors_come_as_they_were_sent(connect):
    session = await connect()
    result = {"content": [{"type": "new", "x": None}], "structuredContent": [2**70, 1.0], "own": "é" * 2**20}
    error = {"code": -32000, "message": "no", "data": {"why": None}}

    assert (await call(session, "answer", result=result))["result"] == result
    assert (await call(session, "answer", error=error))["error"] == error


async def test_every_page_of_tools_is_listed(connect):
    assert await (await connect()).list_tools() == TOOLS


async def test_the_server_gets_its_headers_and_no_cookie_and_the_session_is_ended(connect, server):
    session = await connect(server.url + "/")
    await call(session, "look")
    path, headers, _ = server.seen[-1]
    assert server.sessions == {headers["mcp-session-id"]}

    await session.close()

    assert (path, headers["authorization"], headers["cookie"]) == ("/mcp/", "Bearer k", None)
    assert headers["mcp-protocol-version"] == "2025-06-18"
    assert server.sessions == set()


@pytest.mark.parametrize("server", ["events"], indirect=True)
@pytest.mark.parametrize("method", ["sampling/createMessage", "elicitation/create", "roots/list"])
async def test_a_request_to_the_client_is_refused(connect, method):
    heard = (await call(await connect(), "ask", method=method))["result"]["heard"]

    assert heard["error"] == {"code": -32601, "message": f"worlddoor does not pass {method} on to the agent"}


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("crash", {}, "did not answer in MCP"),
        ("answer", {"result": 3}, "did not answer in MCP"),
        ("answer", {"result": {"text": "x" * 5000}}, "larger than 4096 bytes"),
    ],
)
async def test_a_call_that_breaks_is_sent_once_and_spoils_no_other(connect, server, name, arguments, words):
    session = await connect(max_body_bytes=4096)

    with pytest.raises(UpstreamError, match=words) as raised:
        await call(session, name, **arguments)

    assert raised.value.sent
    assert len(server.messages("tools/call")) == 1
    assert (await call(session, "look"))["result"] == {"content": []}


async def test_a_call_that_hangs_is_given_up_and_cancelled(connect, server):
    session = await connect(world_seconds=1)

    with pytest.raises(UpstreamError, match="no answer in 1 s") as raised:
        await call(session, "hang")
    await call(session, "look")

    assert raised.value.timed_out
    assert (
        server.messages("notifications/cancelled")[0]["params"]["requestId"] == server.messages("tools/call")[0]["id"]
    )


@pytest.mark.parametrize(("status", "words"), [(307, "redirects"), (401, "credential"), (404, "404"), (500, "500")])
async def test_an_http_error_is_a_failure_and_no_redirect_is_followed(connect, server, status, words):
    session = await connect()
    await call(session, "look")
    server.status = status

    with pytest.raises(UpstreamError, match=words):
        await call(session, "look")

    assert len(server.messages("tools/call")) == 2
    assert session.is_lost == (status == 404)


async def test_a_server_that_is_down_was_sent_nothing(connect, tmp_path):
    with pytest.raises(UpstreamError, match="could not be reached") as raised:
        await connect(f"unix://{tmp_path}/none:/mcp")

    assert not raised.value.sent


async def test_calls_do_not_wait_for_each_other_and_closing_ends_them(connect):
    session = await connect()
    hung = asyncio.ensure_future(call(session, "hang"))

    answers = await asyncio.gather(*(call(session, "answer", result={"n": n}) for n in range(4)))
    await session.close()

    assert [answer["result"]["n"] for answer in answers] == [0, 1, 2, 3]
    with pytest.raises(UpstreamError):
        await hung


async def test_a_server_that_refuses_initialize_is_called_in_the_stateless_revision(connect, server):
    marked = {"where": {"x-mcp-header": "Where"}, "unsent": {"x-mcp-header": "Unsent"}, "bad": {"x-mcp-header": "a: b"}}
    nested = {"result": {"properties": {"done": {"x-mcp-header": "Done"}}}}
    server.stateless, server.tools = (
        True,
        [*TOOLS[1:], {"name": "answer", "inputSchema": {"properties": marked | nested}}],
    )

    answer = await call(await connect(), "answer", where="é\r\nX: y", bad="c", result={"done": True})

    _, headers, message = server.seen[-1]
    assert answer["result"] == {"done": True}
    assert message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] == "2026-07-28"
    assert {name: value for name, value in headers.items() if name.startswith(("mcp-m", "mcp-n", "mcp-param"))} == {
        "mcp-method": "tools/call",
        "mcp-name": "answer",
        "mcp-param-where": "=?base64?w6kNClg6IHk=?=",
        "mcp-param-done": "true",
    }


@pytest.mark.parametrize(
    ("given", "what"),
    [
        ({"error": {"code": -32021, "message": "the client lacks elicitation"}}, "a server's request for input"),
        ({"result": {"resultType": "input_required", "requestState": "a"}}, "a result of type input_required"),
        ({"result": {"resultType": "task"}}, "a result of type task"),
    ],
)
async def test_a_stateless_answer_that_needs_more_of_the_client_is_an_error(connect, server, given, what):
    server.stateless = True

    answer = await call(await connect(), "answer", **given)

    assert answer == {"error": {"code": -32603, "message": f"worlddoor does not pass {what} on to the agent"}}


async def test_a_server_that_speaks_neither_revision_is_reported_with_both_answers(connect, server):
    server.stateless, server.status = True, 500

    with pytest.raises(UpstreamError, match=r"HTTP 400\. At server/discover, it answered HTTP 500") as raised:
        await connect()

    assert not raised.value.sent
    assert [body["method"] for _, _, body in server.seen] == ["initialize", "server/discover"]


@pytest.mark.parametrize("server", ["json"], indirect=True)
async def test_an_error_with_an_http_errors_status_is_an_answer_only_if_it_is_about_the_call(connect, server):
    session = await connect()

    for server.answer_status, code in [(400, -32602), (404, -32601), (400, -32020)]:
        assert (await call(session, "answer", error={"code": code, "message": "no"}))["error"]["code"] == code
    for server.answer_status, code in [(500, -32603), (429, -32000), (400, -32000), (404, -32001), (503, -32602)]:
        with pytest.raises(UpstreamError, match=rf"HTTP {server.answer_status} \(down\)"):
            await call(session, "answer", error={"code": code, "message": "down"})


async def test_a_url_with_a_query_needs_no_path(connect, server):
    await connect(server.url.removesuffix("/mcp") + "?a=b")

    assert server.seen[0][0] == "/?a=b"
