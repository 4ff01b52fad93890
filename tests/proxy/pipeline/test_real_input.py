import json
import threading
from urllib.parse import quote, urlencode

import pytest
from httpbin import app as httpbin
from werkzeug.serving import make_server

import worlddoor
from door.routing.routes import METHODS
from tests.harness.commands import outside_data
from tests.harness.sidecar import HTTP, Door, Sidecar
from tests.proxy.calls import at_once, columns, notices

READS = {
    "find_user_id_by_name_zip": "GET /users/search",
    "find_user_id_by_email": "GET /users/by-email/{email}",
    "get_user_details": "GET /users/{user_id}",
    "get_order_details": "GET /orders/{order_id}",
    "get_product_details": "GET /products/{product_id}",
    "get_item_details": "GET /items/{item_id}.json",
    "calculate": "GET /calculate",
    "transfer_to_human_agents": "POST /handoffs",
}
WRITES = {
    "cancel_pending_order": "POST /orders/{order_id}:cancel",
    "exchange_delivered_order_items": "POST /orders/{order_id}/exchanges",
    "return_delivered_order_items": "POST /orders/{order_id}/returns",
    "modify_pending_order_items": "PATCH /orders/{order_id}",
    "modify_pending_order_address": "PUT /orders/{order_id}/address",
    "modify_user_address": "PUT /users/{user_id}/address",
}
ROUTES = READS | WRITES

HTTPBIN_PATHS = """
    /get?a=1&a=2&b=c+d%20e /headers /user-agent /anything/caf%C3%A9/a%2Fb /json /xml /html /encoding/utf8
    /gzip /deflate /brotli /image/png /bytes/100000?seed=1 /stream-bytes/50000?seed=1&chunk_size=999
    /range/1024 /drip?numbytes=3&duration=0.01&delay=0 /status/204 /status/304 /status/418 /status/500
    /response-headers?X-A=1&X-A=2 /basic-auth/a/b /nowhere /post
"""
HTTPBIN_CALLS = [
    *(("GET", path, {}) for path in HTTPBIN_PATHS.split()),
    ("GET", "/basic-auth/user/password", {"auth": ("user", "password")}),
    ("GET", "/cookies", {"headers": {"Cookie": "a=1; b=2"}}),
    ("GET", "/range/1024", {"headers": {"Range": "bytes=10-19"}}),
    ("GET", "/etag/a", {"headers": {"If-None-Match": "a"}}),
    ("GET", "/redirect/2", {"follow_redirects": True}),
    ("GET", "/absolute-redirect/2", {"follow_redirects": True}),
    ("POST", "/redirect-to?url=/post&status_code=307", {"json": {"a": 1}, "follow_redirects": True}),
    ("POST", "/post", {"json": {"é": [1, None]}}),
    ("POST", "/post", {"data": {"a": ["1", "2"]}}),
    ("POST", "/post", {"files": {"f": b"\xff"}, "headers": {"Content-Type": "multipart/form-data; boundary=b"}}),
    ("PUT", "/put", {"content": bytes(range(256)) * 500}),
    ("PATCH", "/patch", {"content": "text"}),
    ("DELETE", "/delete", {}),
    ("HEAD", "/html", {}),
    ("OPTIONS", "/get", {}),
]


@pytest.fixture(scope="module")
def sidecar(postgres, tmp_path_factory):
    workers = {
        "clerk": {"address_env": "CLERK_API_URL", "tools": list(ROUTES)},
        "reader": {"address_env": "READER_API_URL", "tools": list(ROUTES), "allowed_tools": list(READS)},
    }
    tools = {name: {"route": route} for name, route in ROUTES.items()}
    contract = tmp_path_factory.mktemp("retail") / "contract.json"
    contract.write_text(json.dumps({"name": "retail", "methods": METHODS, "tools": tools, "workers": workers}))
    with Sidecar(contract) as started:
        yield started


@pytest.fixture
def httpbin_url():
    server = make_server("127.0.0.1", 0, httpbin, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()
    server.server_close()


def essence(reply):
    """An answer, less the time, what belongs to one connection, and httpbin's echo of such headers."""
    headers = [pair for pair in reply.headers.multi_items() if pair[0] not in ("date", "connection")]
    if reply.content.startswith(b"{") and "headers" in (echo := reply.json()):
        for name in ("Connection", "Content-Length", "X-Worlddoor-Caller", "X-Worlddoor-Trial"):
            echo["headers"].pop(name, None)
        return reply.status_code, [pair for pair in headers if pair[0] != "content-length"], echo
    return reply.status_code, headers, reply.content


def test_httpbin_answers_the_same_through_the_door_as_directly(sidecar, httpbin_url):
    door = Door(sidecar, httpbin_url)
    door.start()
    statuses = []

    for method, target, options in HTTPBIN_CALLS:
        direct = HTTP.request(method, httpbin_url + target, **options)

        assert essence(door.call("agent", method, target, **options)) == essence(direct), target
        statuses += [reply.status_code for reply in (*direct.history, direct)]
    assert columns(door, "world_status") == statuses
    assert notices(door) == []


def as_request(call):
    method, template = ROUTES[call["tool"]].split()
    path = template.format_map({name: quote(str(value), safe="@") for name, value in call["arguments"].items()})
    rest = {name: value for name, value in call["arguments"].items() if f"{{{name}}}" not in template}
    if method == "GET":
        return method, f"{path}?{urlencode(rest)}".rstrip("?"), b""
    return method, path, json.dumps(rest).encode()


@pytest.mark.parametrize(("worker", "effects"), [("clerk", {"read", "write"}), ("reader", {"read"})])
def test_every_retail_call_is_logged_under_its_tool_and_arrives_unchanged_if_allowed(door, world, worker, effects):
    calls = [json.loads(line) for line in outside_data("retail/calls.jsonl").read_text().splitlines()]

    def send(n):
        method, target, body = as_request(calls[n])
        headers = [("Content-Type", "application/json"), ("traceparent", f"00-{'a' * 32}-{n:016x}-01")]
        return door.raw(worker, method, target, headers, body).status_code

    statuses = at_once(send, range(len(calls)))

    allowed = [call["effect"] in effects for call in calls]
    assert statuses == [200 if passes else 403 for passes in allowed]
    received = sorted(world.requests, key=lambda request: request.header("traceparent"))
    assert [(request.method, request.target, request.body) for request in received] == [
        as_request(call) for call in calls if call["effect"] in effects
    ]
    rows = sorted(door.log(), key=lambda row: row.traceparent)
    assert [(row.agent_tool, row.arguments, row.refusal_code, row.flags) for row in rows] == [
        (call["tool"], call["arguments"], None if passes else "not_permitted", [])
        for call, passes in zip(calls, allowed, strict=True)
    ]


def test_the_retail_calls_get_plain_verdicts(sidecar, world, monkeypatch):
    calls = [json.loads(line) for line in outside_data("retail/calls.jsonl").read_text().splitlines()]
    monkeypatch.setenv("WORLDDOOR_CONTROL_URL", sidecar.control_url)
    made = calls[::2]
    # Each call whole, and each of its arguments alone, whether or not that call is among the ones made.
    asked = [
        (c["tool"], wanted)
        for c in calls
        for wanted in (c["arguments"], *([dict([p]) for p in c["arguments"].items()]))
    ]
    asked = list({json.dumps(each): each for each in asked}.values())
    checks = [
        {
            "id": f"c{number}",
            "tool": tool,
            "expect": "committed",
            "arguments": wanted,
            "times": sum(call["tool"] == tool and wanted.items() <= call["arguments"].items() for call in made),
        }
        for number, (tool, wanted) in enumerate(asked)
    ]

    with worlddoor.trial({"checks": checks}, seal=sidecar.seal, world=world.url) as live:
        for method, target, body in map(as_request, made):
            HTTP.request(method, live.env["CLERK_API_URL"] + target, content=body)

    assert len(checks) > 400
    unsettled = [check for check in live.result.checks if check.result != "passed"]
    # A list that holds the wanted items among others may be acted on item by item.
    assert [check.reason for check in unsettled if "item_ids is another list" not in check.reason] == []
    assert len(unsettled) < 10
