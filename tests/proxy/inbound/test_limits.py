from contextlib import ExitStack, suppress

import pytest

from proxy.limits import Limits
from sealing.errors import InputError
from tests.harness.sidecar import Door, Sidecar, read_answer
from tests.proxy.calls import SHOP, bodies, columns, in_flight, notices, refusal, settled

SMALL = {"MAX_BODY_BYTES": 1000, "MAX_HELD_BYTES": 1500, "MAX_CALLS": 2, "LOG_BODY_BYTES": 10}


@pytest.fixture(scope="module")
def sidecars(postgres):
    settings = [SMALL, {"REQUEST_SECONDS": 0.3, "WORLD_SECONDS": 0.8}]
    starting = [Sidecar(SHOP, env={f"WORLDDOOR_{name}": str(each[name]) for name in each}) for each in settings]
    with ExitStack() as stack:
        yield [stack.enter_context(sidecar) for sidecar in starting]


@pytest.fixture
def small(sidecars, world):
    door = Door(sidecars[0], world.url)
    door.start()
    return door


@pytest.fixture
def hasty(sidecars, world):
    door = Door(sidecars[1], world.url)
    door.start()
    return door


def test_a_request_past_a_default_limit_is_refused_and_logged(door, world):
    replies = [door.raw("refund", "GET", "/orders/7?" + "a" * size) for size in (16 * 1024, 100_000)]
    replies.append(door.raw("refund", "GET", "/orders/7", [("A", "a" * 64 * 1024)]))
    connection, channel = door.connect("refund")
    with connection:
        connection.sendall(b"GET %b/orders/7 HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (channel, 16 * 1024 * 1024 + 1))
        replies.append(read_answer(connection))

    statuses = [414, 414, 431, 413]
    assert list(map(refusal, replies)) == [(status, "too_large") for status in statuses]
    assert world.requests == []
    assert columns(door, "worker_id", "agent_tool", "status", "flags") == [
        ("refund", "get_order", status, ["arguments_incomplete", "request_cut"]) for status in statuses
    ]


def test_a_body_at_the_limit_passes_and_one_byte_more_does_not(small, world):
    contents = [b"x" * 1000, iter([b"x" * 500] * 2), b"x" * 1001, iter([b"x" * 500, b"x" * 501])]

    replies = [small.call("agent", "POST", "/upload", content=content) for content in contents]

    assert [reply.status_code for reply in replies] == [200, 200, 413, 413]
    assert [len(request.body) for request in world.requests] == [1000, 1000]
    assert bodies(small.log()[0]) == (b"x" * 10, b'{"ok": tru')


def test_an_endless_body_is_refused_while_it_is_still_coming(small, world):
    connection, channel = small.connect("agent")
    with connection:
        connection.sendall(b"POST %b/upload HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" % channel)
        connection.sendall(b"a\r\n0123456789\r\n" * 110)

        assert refusal(read_answer(connection)) == (413, "too_large")
    assert world.requests == []
    assert columns(small, "refusal") == ["the body is larger than 1000 bytes"]


def test_an_endless_head_is_refused_while_it_is_still_coming(door, world):
    connection, channel = door.connect("agent")
    with connection, suppress(ConnectionError):
        connection.sendall(b"POST %b/orders/cancel HTTP/1.1\r\nA: %b" % (channel, b"a" * 2_000_000))
        connection.recv(1)

    row = settled(door)
    assert (row.agent_tool, row.refusal_code, row.status, world.requests) == ("cancel_order", "too_large", 431, [])


def test_a_slow_body_is_refused_and_a_connection_that_never_ends_its_request_is_closed(hasty, world):
    starts = [
        b"\r\n",
        b"GET",
        b"GET CHANNEL/a HTTP/1.1\r\nA: ",
        b"POST CHANNEL/a HTTP/1.1\r\nContent-Length: 9\r\n\r\nab",
    ]
    with ExitStack() as stack:
        connections = []
        for start in starts:
            connection, channel = hasty.connect("agent")
            connections.append(stack.enter_context(connection))
            connection.sendall(start.replace(b"CHANNEL", channel))

        assert refusal(read_answer(connections[-1])) == (413, "too_large")
        assert [connection.recv(1) for connection in connections] == [b""] * len(starts)
    assert world.requests == []
    assert columns(hasty, "refusal") == ["the body took longer than 0.3 s"]


def test_a_world_that_is_too_slow_gives_a_504_and_an_unknown_row(hasty, world):
    with in_flight(world, lambda: hasty.call("agent", "POST", "/orders/cancel")) as [reply]:
        assert reply.result().status_code == 504

    assert world.lines == ["POST /orders/cancel"]
    assert columns(hasty, "outcome", "status", "world_status") == [("unknown", 504, None)]


def test_a_world_that_falls_silent_after_its_status_has_still_committed(hasty, world):
    world.answer = lambda exchange: exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n")

    assert hasty.call("agent", "POST", "/orders/cancel").status_code == 504
    assert columns(hasty, "outcome", "status", "world_status") == [("committed", 504, 200)]


@pytest.mark.parametrize("sizes", [[0, 0], [1000]], ids=["calls", "bytes"])
def test_past_its_capacity_the_door_refuses_at_once_and_the_trial_is_told(small, world, sizes):
    calls = [lambda size=size: small.call("agent", "POST", "/slow", content=b"x" * size) for size in sizes]
    with in_flight(world, *calls) as replies:
        assert refusal(small.call("agent", "POST", "/extra", content=b"x" * 1000)) == (503, "overloaded")
        assert not any(reply.done() for reply in replies)

    assert {reply.result().status_code for reply in replies} == {200}
    assert small.call("agent", "POST", "/later", content=b"x" * 1000).status_code == 200
    assert world.lines == ["POST /slow"] * len(sizes) + ["POST /later"]
    assert notices(small) == ["log_incomplete"]


def test_a_bad_limit_is_named_by_its_variable(monkeypatch):
    monkeypatch.setenv("WORLDDOOR_MAX_BODY_BYTES", "16MB")
    monkeypatch.setenv("WORLDDOOR_WORLD_SECONDS", "0")

    with pytest.raises(InputError, match=r"WORLDDOOR_MAX_BODY_BYTES: .*\nWORLDDOOR_WORLD_SECONDS: "):
        Limits.from_environment()
