import gzip
import json
import threading
from email.utils import parsedate_to_datetime
from urllib.parse import quote

import pytest

from door.messages import compression
from door.messages.bodies import decode
from tests.harness.sidecar import HTTP, Door, Sidecar, read_answer
from tests.proxy.calls import SHOP, bodies, columns, refusal, start_stream
from worlddoor.running import ports

JSON = ("Content-Type", "application/json")


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    path = tmp_path_factory.mktemp("links") / "contract.toml"
    keys = 'name = "links"\nrewrite_urls = true\nmcp = true\nmethods = ["GET", "HEAD", "POST"]'
    path.write_text(SHOP.read_text().replace('name = "shop"', keys))
    return path


@pytest.fixture(scope="module")
def rewriting_sidecar(postgres, contract):
    with Sidecar(contract) as started:
        yield started


@pytest.fixture
def rewriting(rewriting_sidecar, world):
    door = Door(rewriting_sidecar, f"{world.url}/api")
    door.start()
    return door


def answers(world, body, *head, status=200):
    world.answer = lambda exchange: exchange.reply(status, body, head)


def fetch(door, method="GET"):
    """The headers of a worker's answer, and its body as it was sent."""
    with HTTP.stream(method, door.address("refund") + "/orders/7") as reply:
        return reply.headers, b"".join(reply.iter_raw())


def packed(data, coding):
    return data if coding == "identity" else compression.compressor(coding.encode())(data, True)


@pytest.mark.parametrize("coding", ["identity", "gzip", "deflate", "br", "zstd"])
def test_a_body_leads_the_caller_to_its_channel_and_the_log_keeps_the_worlds_own(rewriting, world, coding):
    own = {"next": f"{world.url}/api/orders/8"}
    head = [JSON, ("Content-Encoding", coding), ("ETag", '"1"'), ("Content-Digest", "x"), ("Accept-Ranges", "bytes")]
    answers(world, packed(json.dumps(own).encode(), coding), *head)

    headers, data = fetch(rewriting)

    assert decode(data, coding.encode(), 10**6).json() == {"next": rewriting.address("refund") + "/orders/8"}
    assert sorted(headers) == ["content-encoding", "content-length", "content-type", "date", "etag"]
    [row] = rewriting.log()
    assert (row.result, json.loads(bodies(row)[1]), row.flags) == (own, own, ["channel_in_body"])


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_without_the_key_a_body_passes_as_it_is_and_its_row_is_flagged(door, world, coding):
    body = packed(b" " * 2_000_000 + world.url.replace("/", "\\/").encode(), coding)
    answers(world, body, JSON, ("Content-Encoding", coding), ("Link", f"<{world.url}/orders/8>; rel=next"))

    headers, data = fetch(door)

    assert (data, headers["Link"]) == (body, f"<{door.address('refund')}/orders/8>; rel=next")
    assert columns(door, "flags") == [["response_cut", "address_exposed"]]


def test_an_answer_with_no_address_or_no_text_passes_byte_for_byte(rewriting, world):
    cases = [
        (gzip.compress(f'"{world.url}0"'.encode()), JSON, ("Content-Encoding", "gzip")),
        (b"not gzip", JSON, ("Content-Encoding", "gzip")),
        (world.url.encode(), ("Content-Type", "application/octet-stream")),
    ]
    for body, *head in cases:
        answers(world, body, *head, ("Content-MD5", "x"))

        headers, data = fetch(rewriting)

        assert (data, headers["Content-Length"], headers["Content-MD5"]) == (body, str(len(body)), "x")
    assert not {"channel_in_body", "address_exposed"} & {flag for row in rewriting.log() for flag in row.flags}


def test_a_range_keeps_the_worlds_bytes_and_head_promises_no_length(rewriting, world):
    answers(world, world.url.encode(), JSON, status=206)
    assert fetch(rewriting)[1] == world.url.encode()
    answers(world, world.url.encode(), JSON)

    assert "Content-Length" not in rewriting.call("agent", "HEAD", "/file").headers
    assert columns(rewriting, "flags") == [["address_exposed"], []]


@pytest.mark.parametrize("faults", [[], [{"tool": "get_order", "mode": "delay", "delay_seconds": 0}]])
def test_each_event_is_rewritten_as_it_comes_though_the_address_is_split(rewriting, world, faults):
    rewriting.start(faults=faults)
    heard, event = threading.Semaphore(0), f"data: {world.url}/api/a\n\n".encode()

    def answer(exchange):
        send = start_stream(exchange)
        for part in (event[:15], event[15:]) * 2:
            send(part)
            heard.acquire(timeout=10)
        send(b"")

    world.answer = answer
    with HTTP.stream("GET", rewriting.address("refund") + "/orders/7") as reply:
        parts = [heard.release() or part.decode() for part in reply.iter_raw()]

    assert parts == ["data: ", f"{rewriting.address('refund')}/a\n\n"] * 2
    assert "channel_in_body" in rewriting.log()[0].flags


@pytest.mark.parametrize("lines", [1, 50_000], ids=["slow", "long"])
def test_a_download_is_rewritten_while_it_streams(rewriting, world, lines):
    half, begun = f"{world.url}/api/a\n".encode() * lines, threading.Event()

    def answer(exchange):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (2 * len(half), half))
        exchange.wfile.write(half if begun.wait(20) else bytes(len(half)))

    world.answer = answer
    with HTTP.stream("GET", rewriting.address("agent") + "/file") as reply:
        data = b"".join(begun.set() or part for part in reply.iter_raw())

    assert data == f"{rewriting.address('agent')}/a\n".encode() * lines * 2


def test_an_answer_that_a_fault_loses_gives_no_channel_away(rewriting, world):
    rewriting.start(faults=[{"tool": "get_order", "mode": "timeout_after_commit", "delay_seconds": 0}])
    answers(world, {"next": world.url})

    fetch(rewriting)

    assert columns(rewriting, "status", "flags") == [(504, [])]


def test_a_link_out_of_the_base_path_is_refused_at_the_door_and_comes_back_whole(rewriting, world):
    answers(world, {"page": f"{world.url}/about"})
    link = rewriting.call("agent", "GET", "/orders/7").json()["page"]

    assert refusal(HTTP.get(link)) == (403, "not_permitted")
    rewriting.call("agent", "POST", "/notes", json={"see": link})
    assert json.loads(world.requests[1].body) == {"see": f"{world.url}/about"}


def test_the_callers_channel_in_an_argument_is_the_worlds_address_in_the_row_and_at_the_world(door, world):
    given, own = door.address("refund") + "/orders/7", world.url + "/orders/7"

    for target in ("/refunds/7/issue", "/orders/cancel"):
        door.call("refund", "POST", target, params={"back": given}, json={"order": given})

    [request] = world.requests
    assert (request.target, json.loads(request.body)) == (
        f"/refunds/7/issue?back={quote(own, safe='')}",
        {"order": own},
    )
    assert columns(door, "arguments")[0] == {"order_id": "7", "back": own, "order": own}
    assert columns(door, "arguments", "outcome")[1] == ({"back": own, "order": own}, "refused")


def test_a_tool_result_is_rewritten_and_a_snapshot_is_not(rewriting, world):
    answers(world, {"next": f"{world.url}/api/a"})
    call = {"name": "get_order", "arguments": {"order_id": "7", "after": rewriting.address("refund")}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}

    reply = rewriting.call("refund", "POST", "/mcp", json=message, headers={"Accept": "application/json"})

    assert json.loads(reply.json()["result"]["content"][0]["text"]) == {"next": rewriting.address("refund") + "/a"}
    assert rewriting.log()[0].arguments["after"] == f"{world.url}/api"
    assert rewriting.client.call_hook(rewriting.world.name, "snapshot").result == {"next": f"{world.url}/api/a"}


def test_a_link_has_the_name_by_which_the_caller_came(door, world):
    answers(world, b"", ("Location", f"{world.url}/jobs/1"), status=202)

    reply = door.call("refund", "GET", "/orders/7", headers={"Host": "door.test:1"})

    assert (
        reply.headers["Location"] == door.address("refund").replace(door.sidecar.url, "http://door.test:1") + "/jobs/1"
    )


def test_behind_a_load_balancer_a_link_has_the_public_url(serve, contract, world):
    with ports.free_port() as port:
        sidecar = serve(contract, "--port", port, "--public-url", "https://lb.test/door", "--world", world.url)
    sidecar.client.start_trial("default", {})
    answers(world, {"next": f"{world.url}/a"}, ("Location", "/a"))

    reply = HTTP.post(
        f"http://127.0.0.1:{port}/a", json=["https://lb.test/door/b"], headers={"X-Forwarded-Prefix": "/door"}
    )

    assert (reply.json(), reply.headers["Location"]) == ({"next": "https://lb.test/door/a"}, "/door/a")
    [request] = world.requests
    assert (json.loads(request.body), request.header("X-Forwarded-Prefix")) == ([f"{world.url}/b"], None)


def test_every_answer_has_one_date_and_the_world_is_told_of_the_door(door, world):
    connection, _ = door.connect("agent")
    with connection:
        connection.sendall(b"not http\r\n\r\n")
        replies = [read_answer(connection), HTTP.get(f"{door.sidecar.control_url}/health")]
    replies += [door.call("refund", "GET", path, headers={"Via": "1.0 lb"}) for path in ("/orders/7", "/off/the/list")]

    assert [len(list(map(parsedate_to_datetime, reply.headers.get_list("Date")))) for reply in replies] == [1] * 4
    assert [value for name, value in world.requests[0].headers if name == "via"] == ["1.0 lb", "1.1 worlddoor"]


def test_a_channel_is_restored_wherever_it_falls_in_a_large_body(rewriting, world):
    channel = rewriting.address("refund")
    across_two_parts = 256 * 1024 - 2 - channel.index("wdt1")

    HTTP.post(f"{channel}/refunds/1/issue", content=" " * across_two_parts + f"{channel}/orders/7")

    assert world.requests[0].body.decode().strip() == f"{world.url}/api/orders/7"
