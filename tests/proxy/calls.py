"""Words shared by the tests of the data port."""

import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.harness.commands import ROOT, eventually

SHOP = ROOT / "tests" / "harness" / "contract.toml"


def refusal(reply):
    """The status and code of a refusal by the door."""
    assert reply.json()["error"] == reply.headers["X-Worlddoor-Refusal"]
    return reply.status_code, reply.json()["error"]


def columns(door, *names):
    """The trial's rows, as tuples of these columns, or as the values of one."""
    rows = [tuple(getattr(row, name) for name in names) for row in door.log()]
    return rows if len(names) > 1 else [value for (value,) in rows]


def settled(door):
    """The trial's last row, once it is no longer pending."""
    return eventually(lambda: [row for row in door.log()[-1:] if row.outcome != "pending"])[0]


def bodies(row):
    return b64decode(row.request_body), b64decode(row.response_body or "")


def notices(door):
    """Close the trial, and return the codes of its notices."""
    return [notice.code for notice in door.close().notices]


def at_once(call, arguments):
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(call, arguments))


@contextmanager
def in_flight(world, *calls):
    """Calls that the world has got, and answers only when the block ends. Yields the futures of their replies."""
    release, answer, arrived = threading.Event(), world.answer, []

    def slowly(exchange):
        arrived.append(exchange)
        release.wait(30)
        answer(exchange)

    world.answer = slowly
    with ThreadPoolExecutor(len(calls)) as pool:
        try:
            replies = [pool.submit(call) for call in calls]
            eventually(lambda: len(arrived) == len(calls))
            world.answer = answer
            yield replies
        finally:
            release.set()


def start_stream(exchange):
    """Begin a stream of events, and return the function that sends a part. An empty part ends it."""
    exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
    return lambda part: exchange.wfile.write(b"%x\r\n%b\r\n" % (len(part), part))
