"""The statuses and codes here are those that the official SDK's server gives."""

import json

import pytest

from door.messages.requests import Request
from proxy.inbound.mcp import messages
from proxy.inbound.mcp.messages import Message, RpcError

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


def post(body, *more, accept="*/*", kind="application/json"):
    pairs = [("accept", accept), ("content-type", kind), *more]
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Request("POST", "/mcp", "", [(name.encode(), value.encode()) for name, value in pairs], data)


def rpc(method="tools/call", id=7, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def stateless(method="tools/call", *, version="2026-07-28", meta=(), named=("a",), said=None, **params):
    body = rpc(method, **{"name": "a", "_meta": {VERSION: version, CAPABILITIES: {}, **dict(meta)}} | params)
    names = [("mcp-name", name) for name in named]
    return post(body, ("mcp-protocol-version", version), ("mcp-method", said or method), *names)


REFUSED = {
    "not JSON": (post(b"{"), 400, -32700, None),
    "a lone surrogate": (post(rpc(name="\ud800")), 400, -32700, 7),
    "a lone surrogate as the id": (post(rpc(id="\ud800")), 400, -32700, None),
    "nested without end": (post(b"[" * 100_000), 400, -32700, None),
    "a batch": (post([rpc(name="a")]), 400, -32600, None),
    "another JSON-RPC": (post(rpc(name="a") | {"jsonrpc": "1.0"}), 400, -32600, 7),
    "a null id": (post(rpc(id=None, name="a")), 400, -32600, None),
    "a boolean id": (post(rpc(id=True, name="a")), 400, -32600, None),
    "a form": (post(rpc(name="a"), kind="text/plain"), 400, -32600, 7),
    "nearly JSON": (post(rpc(name="a"), kind="application/json-seq"), 415, -32600, 7),
    "only events are accepted": (post(rpc(name="a"), accept="text/event-stream"), 406, -32600, 7),
    "no name": (post(rpc()), 200, -32602, 7),
    "arguments in a list": (post(rpc(name="a", arguments=[])), 200, -32602, 7),
    "initialize without a version": (post(rpc("initialize")), 200, -32602, 7),
    "resources": (post(rpc("resources/list")), 200, -32601, 7),
    "discovery in an earlier revision": (post(rpc("server/discover")), 200, -32601, 7),
    "stateless initialize": (stateless("initialize"), 404, -32601, 7),
    "stateless with no _meta": (stateless(_meta=None), 400, -32602, 7),
    "stateless with bad capabilities": (stateless(meta={CAPABILITIES: 1}), 400, -32602, 7),
    "stateless with bad arguments": (stateless(arguments=1), 200, -32602, 7),
    "two versions": (stateless(meta={VERSION: "2025-11-25"}), 400, -32020, 7),
    "another method in the header": (stateless(said="tools/list"), 400, -32020, 7),
    "another name in the header": (stateless(named=["b"]), 400, -32020, 7),
    "no name in the header": (stateless(named=[]), 400, -32020, 7),
    "a repeated header": (stateless(named=["a", "a"]), 400, -32020, 7),
    "a repeated header that adds up": (stateless(name="a, b", named=["a", "b"]), 400, -32020, 7),
    "a later revision": (stateless(version="2099-01-01"), 400, -32022, 7),
}


@pytest.mark.parametrize(("sent", "status", "code", "id"), REFUSED.values(), ids=REFUSED)
def test_a_bad_message_gets_the_error_that_clients_expect(sent, status, code, id):
    with pytest.raises(RpcError) as raised:
        messages.read(sent)

    reply = messages.error_reply(sent, raised.value)
    body = json.loads(reply.body)
    assert (reply.status, body["error"]["code"], body["id"]) == (status, code, id)


@pytest.mark.parametrize(
    "body",
    [
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        rpc("notifications/initialized", id=None),
        {"jsonrpc": "2.0", "id": 1, "result": {}},
    ],
)
def test_a_notification_or_a_clients_reply_needs_no_answer(body):
    assert messages.read(post(body)) is None


def test_a_name_that_a_header_cannot_hold_comes_in_base64():
    assert messages.read(stateless(name="é", named=["=?base64?w6k=?="])).params["name"] == "é"


def test_a_large_integer_is_kept_in_an_id_and_in_arguments():
    message = messages.read(post(rpc(id=10**30, name="a", arguments={"n": 10**30 + 1})))

    assert message == Message(10**30, "tools/call", {"name": "a", "arguments": {"n": 10**30 + 1}}, stateless=False)
    assert json.loads(messages.reply(message, {}).body)["id"] == 10**30
