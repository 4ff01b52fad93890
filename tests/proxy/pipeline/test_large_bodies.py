import gzip
import json
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest

from tests.harness.commands import ROOT, eventually
from tests.harness.sidecar import Sidecar
from tests.proxy.calls import columns, notices, refusal

PADDING = "x" * 300_000


@pytest.fixture(scope="module")
def sidecar(postgres):
    with Sidecar(ROOT / "tests/harness/rules.toml") as started:
        yield started


def refund(door, order_id, amount=1, note=PADDING, pack=False):
    body = json.dumps({"note": note, "order_id": order_id, "amount": amount}).encode()
    options = {"content": gzip.compress(body), "headers": {"Content-Encoding": "gzip"}} if pack else {"content": body}
    return door.call("agent", "POST", "/refunds", **options)


@contextmanager
def stuck_while_reading(door):
    """Yields the process that reads large bodies, stopped, and the future of a call that waits for it."""
    refund(door, "warm")
    [reader] = psutil.Process(door.sidecar.process.pid).children()
    reader.suspend()
    with ThreadPoolExecutor() as pool:
        try:
            written = psutil.Process(door.sidecar.process.pid).io_counters().write_chars
            reply = pool.submit(refund, door, "stuck")
            eventually(lambda: psutil.Process(door.sidecar.process.pid).io_counters().write_chars > written + 60_000)
            yield reader, reply
        finally:
            if reader.is_running():
                reader.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("pack", [False, True])
def test_rules_see_every_argument_of_a_large_body_and_refuse_one_that_is_too_large_to_keep(door, world, pack):
    replies = [
        refund(door, 1, pack=pack),
        refund(door, 2, 900, pack=pack),
        refund(door, 3, note=PADDING * 4, pack=pack),
    ]

    assert [reply.status_code for reply in replies] == [200, 403, 403]
    assert [(len(row.arguments.get("note", "")), row.arguments["order_id"]) for row in door.log()] == [
        (len(PADDING), 1),
        (len(PADDING), 2),
        (0, 3),
    ]
    assert (len(world.requests), notices(door)) == (1, [])


def test_a_large_body_reaches_the_world_whole(door, world):
    body = random.Random(1).randbytes(6_000_000)

    assert door.call("agent", "POST", "/approvals", content=body).status_code == 200
    assert [request.body == body for request in world.requests] == [True]


def test_other_calls_go_on_while_a_large_body_is_read(door):
    with stuck_while_reading(door) as (_, reply):
        assert (door.call("agent", "GET", "/orders/7").status_code, reply.done()) == (200, False)

    assert (reply.result().status_code, notices(door)) == (200, [])


def test_a_trial_that_ends_while_its_call_is_read_knows_that_its_log_is_incomplete(door):
    with stuck_while_reading(door) as (_, reply):
        assert notices(door) == ["log_incomplete"]

    assert (refusal(reply.result()), len(columns(door, "id"))) == ((403, "no_active_trial"), 1)


def test_a_call_whose_reader_dies_is_refused_and_the_next_gets_a_new_one(door, world):
    with stuck_while_reading(door) as (reader, reply):
        reader.kill()
        assert refusal(reply.result()) == (503, "overloaded")

    assert (refund(door, 2).status_code, len(world.requests), notices(door)) == (200, 2, ["log_incomplete"])
