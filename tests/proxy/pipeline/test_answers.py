"""What the log says of time: when a caller had its answer, and which writes the world may still be working on."""

import threading

import pytest

from tests.conftest import CONTRACT
from tests.harness.commands import eventually, wait_for_expiry
from tests.harness.sidecar import Door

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
