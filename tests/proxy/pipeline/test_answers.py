"""What the log says of time: when a caller had its answer, and which writes the world may still be working on."""

import threading

import pytest

from tests.conftest import CONTRACT
from tests.harness.commands import eventually, wait_for_expiry
from tests.harness.sidecar import HTTP, Door
from tests.proxy.calls import bodies, start_stream

REFUND = "/refunds/1/issue"


@pytest.fixture
def release(world):
    """The world answers once this is set."""
    event = threading.Event()
    world.answer = lambda exchange: (event.wait(30), exchange.reply(200, {}))
    yield event
    event.set()


def test_a_delayed_answer_is_had_only_when_the_delay_is_over(door):
    door.start(faults=[{"tool": "get_order", "mode": "delay", "delay_seconds": 0.2}])

    door.call("agent", "GET", "/orders/1")

    [row] = door.log()
    assert (row.answered_at - row.settled_at).total_seconds() > 0.19


def test_a_lost_answer_is_never_had(door):
    door.start(faults=[{"tool": "get_order", "mode": "timeout_after_commit"}])

    door.call("agent", "GET", "/orders/1")

    assert [(row.outcome, row.answered_at) for row in door.log()] == [("committed", None)]


@pytest.mark.parametrize("faults", [[], [{"tool": "get_order", "mode": "delay", "delay_seconds": 0.01}]])
def test_a_caller_that_gave_up_never_had_the_answer(door, world, release, faults):
    door.start(faults=faults)
    with door.send("agent", "GET", "/orders/1"):
        eventually(lambda: world.requests)
    door.catch_up()  # by now the door has seen the caller leave

    release.set()
    door.close()

    assert [(row.outcome, row.answered_at) for row in door.log()] == [("committed", None)]


def test_a_write_stays_unsettled_for_later_trials_on_its_server_until_the_world_answers(sidecar, door, world, release):
    later, elsewhere = Door(sidecar, world.url + "/"), Door(sidecar, "http://127.0.0.1:9")
    with door.send("agent", "POST", REFUND), door.send("agent", "GET", "/orders/1"):
        eventually(lambda: len(world.requests) == 2)
        [write] = [row.id for row in door.log() if row.method == "POST"]
        assert [each.id for each in door.client.unsettled_writes(door.world.name)] == [write]

        door.close()

        assert [each.id for each in door.client.unsettled_writes(later.world.name)] == [write]
        assert door.client.unsettled_writes(elsewhere.world.name) == []
        release.set()
        eventually(lambda: not door.client.unsettled_writes(later.world.name))
    assert [row.outcome for row in door.log()] == ["unknown", "unknown"]


def test_a_write_that_the_door_stopped_waiting_for_stays_unsettled(serve, world, release):
    door = Door(serve(CONTRACT, env={"WORLDDOOR_WORLD_SECONDS": "0.1"}), world.url + "/slow")
    door.start()

    assert door.call("agent", "POST", REFUND).status_code == 504
    assert [each.id for each in door.client.unsettled_writes(door.world.name)] == [door.log()[0].id]


def test_a_stopped_clock_leaves_time_to_close_but_revives_no_trial(sidecar, world, sql):
    running, over = Door(sidecar, world.url), Door(sidecar, world.url)
    running.start(timeout_seconds=60)
    wait_for_expiry(sql, over.start(timeout_seconds=0.001).trial_id)

    stopped, expired = (door.client.stop_clock(door.trial.trial_id) for door in (running, over))

    assert (stopped.expires_at - stopped.started_at).total_seconds() >= 300
    assert (running.close().status, expired.status) == ("closed", "expired")


def pay_slowly(paid, go_on):
    """A world that does the write after its first event."""

    def answer(exchange):
        send = start_stream(exchange)
        send(b"data: working\n\n")
        go_on(exchange)
        paid.append(1)
        send(b"data: paid\n\n")
        send(b"")

    return answer


@pytest.mark.parametrize("fault", [{"mode": "timeout_after_commit"}, {"mode": "delay", "delay_seconds": 0}])
def test_a_fault_waits_for_a_write_that_answers_with_events(door, world, fault):
    door.start(faults=[{"tool": "issue_refund", **fault}])
    paid = []
    world.answer = pay_slowly(paid, lambda _: door.catch_up())

    door.call("agent", "POST", REFUND)

    row = door.log()[0]
    assert (paid, row.outcome, row.flags) == ([1], "committed", [])
    assert bodies(row)[1] == b"data: working\n\ndata: paid\n\n"


@pytest.mark.parametrize(("ends", "outcome", "flags"), [(True, "committed", []), (False, "unknown", ["response_cut"])])
def test_the_door_hears_out_a_write_whose_caller_left_and_else_does_not_know(door, world, ends, outcome, flags):
    door.start()
    left = threading.Event()
    world.answer = pay_slowly([], lambda exchange: left.wait(20) if ends else exchange.connection.recv(1))
    with HTTP.stream("POST", door.address("agent") + REFUND) as reply:
        next(reply.iter_raw())
    door.catch_up()
    left.set()

    eventually(lambda: door.log()[0].outcome != "pending")

    assert (door.log()[0].outcome, door.log()[0].flags) == (outcome, flags)
    assert bool(door.client.unsettled_writes(door.world.name)) != ends
