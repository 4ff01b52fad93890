import gzip
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.harness.commands import eventually
from tests.harness.sidecar import HTTP, Door, arrived, read_answer
from tests.proxy.calls import bodies, columns, in_flight, notices, refusal, settled, start_stream


def test_calls_and_redirects_go_by_the_worlds_base_path(sidecar, world):
    door = Door(sidecar, f"{world.url}/api/")
    door.start()
    world.answer = lambda exchange: exchange.reply(302, headers=[("Location", "/api/login")])

    reply = door.call("agent", "GET", "/ping")

    assert world.lines == ["GET /api/ping"]
    assert str(reply.next_request.url) == door.address("agent") + "/login"
    assert columns(door, "path") == ["/ping"]


def test_the_query_goes_as_sent(door, world):
    queries = {
        "tag=a&tag=b": {"tag": ["a", "b"]},
        "q=a+b%20c": {"q": "a b c"},
        "b=%7e%2f&a&&c=[|]?/": {"b": "~/", "a": "", "c": "[|]?/"},
    }

    for query in queries:
        door.raw("agent", "GET", f"/search?{query}")

    assert world.lines == [f"GET /search?{query}" for query in queries]
    assert columns(door, "query", "arguments") == list(queries.items())


def test_each_cookie_reaches_the_caller_and_the_door_keeps_none(sidecar, world):
    # A cookie jar ignores hosts that are bare addresses.
    door = Door(sidecar, world.url.replace("127.0.0.1", "localhost"))
    door.start()
    world.answer = lambda exchange: exchange.reply(headers=[("Set-Cookie", "a=1"), ("Set-Cookie", "b=2; Path=/")])

    replies = [door.raw(caller, "GET", "/orders/7") for caller in ("agent", "refund")]

    assert replies[0].headers.get_list("Set-Cookie") == ["a=1", "b=2; Path=/"]
    assert [request.header("Cookie") for request in world.requests] == [None, None]


def test_gzip_crosses_as_it_is_and_the_log_decodes_a_bounded_copy(door, world):
    small, large = gzip.compress(b'{"a": 1}'), gzip.compress(b" " * 8_000_000)
    coded = [("Content-Encoding", "gzip")]
    world.answer = lambda exchange: exchange.reply(200, exchange.received.body, coded)

    for data in (small, large):
        with HTTP.stream("POST", door.address("agent") + "/echo", content=data, headers=coded) as reply:
            assert (b"".join(reply.iter_raw()), reply.headers["Content-Encoding"]) == (data, "gzip")

    first, second = door.log()
    assert [request.body for request in world.requests] == [small, large]
    assert (first.arguments, first.result, bodies(first)) == ({"a": 1}, {"a": 1}, (b'{"a": 1}',) * 2)
    assert bodies(second) == (b" " * 65536,) * 2
    assert {"request_cut", "response_cut"} <= set(second.flags)


@pytest.mark.parametrize("location", ["/orders/export", "export", "{world}/orders/export"])
def test_a_redirect_leads_back_through_the_channel_and_is_checked_again(door, world, location):
    world.answer = lambda exchange: exchange.reply(307, headers=[("Location", location.format(world=world.url))])

    reply = door.call("refund", "GET", "/orders/7", follow_redirects=True)

    assert refusal(reply) == (403, "not_permitted")
    assert world.lines == ["GET /orders/7"]
    assert columns(door, "worker_id", "agent_tool", "outcome") == [
        ("refund", "get_order", "redirected"),
        ("refund", "export_orders", "refused"),
    ]


def test_a_redirect_to_another_origin_is_left_as_it_is(door, world):
    elsewhere = world.url.replace("127.0.0.1", "localhost") + "/login"
    world.answer = lambda exchange: exchange.reply(302, headers=[("Location", elsewhere)])

    assert door.call("agent", "GET", "/start").headers["Location"] == elsewhere
    assert world.lines == ["GET /start"]


@pytest.mark.parametrize("faults", [[], [{"tool": "get_order", "mode": "delay", "delay_seconds": 0}]])
def test_events_are_streamed_as_they_come(door, world, faults):
    door.start(faults=faults)
    heard = threading.Semaphore(0)

    def answer(exchange):
        send = start_stream(exchange)
        for n in range(3):
            send(b"data: %d\n\n" % n)
            if not heard.acquire(timeout=10):
                break
        send(b"")

    world.answer, events = answer, []
    with HTTP.stream("GET", door.address("refund") + "/orders/7") as reply:
        for part in reply.iter_raw():
            events.append(part)
            heard.release()

    assert events == [b"data: %d\n\n" % n for n in range(3)]
    [row] = door.log()
    # Under a fault the row is settled before the first event.
    assert (row.outcome, bodies(row)[1]) == ("committed", b"" if faults else b"".join(events))


def test_a_long_download_is_streamed_and_the_log_keeps_its_start(door, world):
    half, begun = bytes(range(256)) * 8192, threading.Event()

    def answer(exchange):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (2 * len(half), half))
        exchange.wfile.write(half if begun.wait(10) else bytes(len(half)))

    world.answer = answer
    with HTTP.stream("GET", door.address("agent") + "/file") as reply:
        data = b"".join(begun.set() or part for part in reply.iter_raw())

    [row] = door.log()
    assert data == half * 2
    assert (row.outcome, row.flags, bodies(row)[1]) == ("committed", ["response_cut"], half[:65536])


def test_the_world_gets_end_to_end_headers_and_the_doors_own_and_no_others(sidecar, world):
    door = Door(sidecar, world.url, headers={"X-Tenant": "acme"})
    door.start()
    kept = [("authorization", "Bearer abc"), ("accept", "a/b"), ("accept", "c/d"), ("x-empty", ""), ("cookie", 'a="b')]
    hop = [("Connection", "X-Hop"), ("X-Hop", "1"), ("Keep-Alive", "5"), ("TE", "trailers"), ("Proxy-Authorization", 1)]
    forged = [("X-Worlddoor-Caller", "agent"), ("X_Worlddoor_Trial", 1), ("X-Worlddoor-New", 1), ("X-Tenant", "other")]

    door.raw("refund", "POST", "/refunds/7/issue", [*hop, *kept, *forged], b"{}")

    own = {
        "host": world.url.removeprefix("http://"),
        "content-length": "2",
        "via": "1.1 worlddoor",
        "x-tenant": "acme",
        "x-worlddoor-caller": "worker:refund",
        "x-worlddoor-trial": door.trial.trial_id,
    }
    assert sorted((name.lower(), value) for name, value in world.requests[0].headers) == sorted([*kept, *own.items()])


def test_the_caller_gets_end_to_end_headers_once_and_no_others(door, world):
    kept = [("date", "Thu, 01 Jan 2026 00:00:00 GMT"), ("server", "world"), ("vary", "a"), ("vary", "b")]
    dropped = [("Connection", "X-Hop"), ("X-Hop", "1"), ("Keep-Alive", "timeout=5"), ("X-Worlddoor-Refusal", "forged")]
    world.answer = lambda exchange: exchange.reply(418, b"tea", [*dropped, *kept])

    reply = door.raw("agent", "GET", "/pot")

    assert (reply.status_code, reply.headers.multi_items()) == (418, [*kept, ("content-length", "3")])


def test_the_door_answers_expect_and_joins_chunks_and_drops_trailers(door, world):
    connection, channel = door.connect("agent")
    with connection:
        connection.sendall(
            b"POST %b/a HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n" % channel
        )
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"2\r\nab\r\n1\r\nc\r\n0\r\nX-Late: 1\r\n\r\n")
        assert read_answer(connection).status_code == 200

    [request] = world.requests
    assert request.body == b"abc"
    assert [request.header(name) for name in ("Expect", "Transfer-Encoding", "X-Late")] == [None] * 3


def test_an_upgrade_is_ignored_unless_it_would_lose_the_body(door, world):
    upgrade = [("Connection", "Upgrade"), ("Upgrade", "h2c")]

    assert door.raw("agent", "GET", "/plain", upgrade).status_code == 200
    assert refusal(door.raw("agent", "POST", "/with-body", upgrade, b"{}")) == (403, "not_permitted")
    assert [(request.target, request.header("Upgrade")) for request in world.requests] == [("/plain", None)]


def test_pipelined_calls_are_each_checked_as_their_own_caller(door, world):
    connection, agent = door.connect("agent")
    worker = httpx.URL(door.address("refund")).raw_path
    with connection:
        connection.sendall(b"".join(b"GET %b/orders/export HTTP/1.1\r\n\r\n" % channel for channel in (agent, worker)))
        eventually(lambda: len(door.log()) == 2)

    assert columns(door, "caller", "outcome") == [("agent", "committed"), ("worker:refund", "refused")]
    assert world.lines == ["GET /orders/export"]


def test_a_caller_that_leaves_before_the_answer_still_gets_its_row_settled(door, world):
    connection, channel = door.connect("agent")
    with in_flight(world, lambda: connection.sendall(b"POST %b/orders/cancel HTTP/1.1\r\n\r\n" % channel)):
        connection.close()
        assert columns(door, "outcome") == ["pending"]

    assert (settled(door).outcome, notices(door)) == ("committed", [])


def test_a_caller_that_leaves_a_silent_stream_frees_the_worlds_connection(door, world):
    released = threading.Event()

    def answer(exchange):
        start_stream(exchange)(b"data: 1\n\n")
        exchange.connection.recv(1)
        released.set()

    world.answer = answer
    with HTTP.stream("GET", door.address("agent") + "/events") as reply:
        next(reply.iter_raw())

    assert released.wait(20)
    row = settled(door)
    assert (row.outcome, row.flags, bodies(row)[1]) == ("committed", ["response_cut"], b"data: 1\n\n")


def test_a_caller_that_leaves_before_its_body_is_whole_made_no_call(door, world):
    connection, channel = door.connect("agent")
    with connection:
        connection.sendall(b"POST %b/half HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf" % channel)

    door.call("agent", "GET", "/next")

    assert (world.lines, columns(door, "path"), notices(door)) == (["GET /next"], ["/next"], [])


def test_a_connection_to_the_world_is_reused_but_not_once_the_world_might_close_it(door, world):
    for _ in range(10):
        door.call("agent", "POST", "/orders/cancel")
    assert world.connections < 10
    before = world.connections

    time.sleep(1.2)  # the input: longer than the door keeps an idle connection, and shorter than gunicorn does
    door.call("agent", "POST", "/orders/cancel")

    assert world.connections == before + 1


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_call_that_the_world_hangs_up_on_is_unknown_and_never_sent_again(door, world, method):
    door.call("agent", "GET", "/warm")
    world.answer = lambda exchange: exchange.connection.shutdown(socket.SHUT_RDWR)

    reply = door.call("agent", method, "/once")

    assert (reply.status_code, reply.json()["error"]) == (502, "world_unavailable")
    assert world.lines == ["GET /warm", f"{method} /once"]
    assert columns(door, "outcome", "status", "world_status")[1:] == [("unknown", 502, None)]


def test_a_call_to_a_world_that_is_down_has_failed(sidecar):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        door = Door(sidecar, f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        door.start()

        reply = door.call("agent", "POST", "/orders/cancel")

    assert (reply.status_code, reply.json()["detail"]) == (502, "the world failed: it could not be reached")
    assert columns(door, "outcome", "status", "world_status") == [("failed", 502, None)]


def test_an_answer_that_is_not_http_is_a_502_and_the_row_follows_the_worlds_status(door, world):
    answers = {
        b"junk\r\n\r\n": ("unknown", None),
        b"HTTP/1.1 999 Odd\r\nContent-Length: 0\r\n\r\n": ("unknown", 999),
        b"HTTP/1.1 200 OK\r\nA: \x01\r\nContent-Length: 0\r\n\r\n": ("committed", 200),
    }
    world.answer = lambda exchange: exchange.wfile.write(exchange.received.body)

    assert [door.call("agent", "POST", "/echo", content=answer).status_code for answer in answers] == [502] * 3
    assert columns(door, "outcome", "world_status") == list(answers.values())
    assert notices(door) == []


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 9\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]
)
def test_an_answer_that_the_world_breaks_off_never_looks_whole(door, world, framing):
    begun = threading.Event()

    def answer(exchange):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\n" + framing)
        exchange.close_connection = begun.wait(10)

    world.answer = answer
    with HTTP.stream("POST", door.address("agent") + "/orders/cancel") as reply:
        begun.set()
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()

    assert columns(door, "outcome", "flags") == [("committed", ["response_cut"])]


def _door_waits(sql):
    return sql.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))").fetchone()


def test_no_byte_goes_to_the_world_before_the_row_is_committed(door, world, sql):
    door.call("agent", "GET", "/warm")
    with ThreadPoolExecutor() as pool, sql.transaction():
        sql.execute("SELECT FROM worlddoor.worlds WHERE name = %s FOR UPDATE", [door.world.name])
        reply = pool.submit(door.call, "agent", "POST", "/orders/cancel")
        eventually(lambda: _door_waits(sql))
        door.catch_up()
        HTTP.get(f"{world.url}/direct")  # behind anything that the door has sent

        assert world.lines == ["GET /warm", "GET /direct"]
    assert reply.result().status_code == 200


@pytest.mark.parametrize("streamed", [False, True])
def test_the_caller_lacks_part_of_the_answer_until_the_outcome_is_committed(door, world, sql, streamed):
    locked = threading.Event()

    def answer(exchange):
        locked.wait(20)
        if not streamed:
            return exchange.reply(200, b"done")
        send = start_stream(exchange)
        send(b"done")
        send(b"")

    world.answer = answer
    ending = b"done\r\n0\r\n\r\n" if streamed else b"done"
    with door.send("agent", "POST", "/orders/cancel") as connection:
        with sql.transaction():
            eventually(lambda: world.requests)
            sql.execute("SELECT FROM worlddoor.action_log WHERE trial_id = %s FOR UPDATE", [door.trial.trial_id])
            locked.set()
            eventually(lambda: _door_waits(sql))
            door.catch_up()

            assert not arrived(connection).endswith(ending)
        eventually(lambda: arrived(connection).endswith(ending))
        assert (read_answer(connection).content, columns(door, "outcome")) == (b"done", ["committed"])


def test_a_call_whose_outcome_cannot_be_logged_is_no_success_to_the_caller(door, world, sql):
    with in_flight(world, lambda: door.call("agent", "POST", "/orders/cancel")) as [reply]:
        # As the close of its trial does, once the grace is over.
        sql.execute("UPDATE worlddoor.action_log SET outcome = 'unknown' WHERE trial_id = %s", [door.trial.trial_id])

    assert (reply.result().status_code, reply.result().json()["error"]) == (502, "log_incomplete")
    assert columns(door, "outcome") == ["unknown"]
