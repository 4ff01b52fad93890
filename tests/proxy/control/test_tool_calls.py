import threading

import pytest

from sealing.errors import InputError
from worlddoor.client import ControlError


def test_the_harness_calls_a_tool_by_its_name_and_no_fault_applies(door, world):
    door.client.close_trial(door.client.list_trials(world=door.world.name)[0].trial_id)
    trial = door.client.start_trial(door.world.name, {"faults": [{"tool": "issue_refund", "mode": "error"}]})

    answer = door.client.call_tool(door.world.name, "issue_refund", {"order_id": 7, "amount": 5})

    assert (answer.status, world.lines, world.requests[0].body) == (200, ["POST /refunds/7/issue"], b'{"amount": 5}')
    assert [(row.caller, row.agent_tool) for row in door.client.actions(trial.trial_id)] == [
        ("harness", "issue_refund")
    ]


def test_its_write_is_unsettled_until_the_world_answers_as_any_other(door, world):
    arrived, done = threading.Event(), threading.Event()
    world.answer = lambda exchange: (arrived.set(), done.wait(60), exchange.reply())
    call = threading.Thread(target=door.client.call_tool, args=(door.world.name, "issue_refund", {"order_id": 1}))
    call.start()

    arrived.wait(60)
    unsettled = door.client.unsettled_writes(door.world.name)
    done.set()
    call.join()

    assert len(unsettled) == 1


def test_the_harness_cannot_be_steered_to_another_route(door, world):
    with pytest.raises(InputError, match="another route"):
        door.client.call_tool(door.world.name, "get_order", {"order_id": "export"})
    with pytest.raises(ControlError, match="no tool is named"):
        door.client.call_tool(door.world.name, "_reset", {})

    assert world.requests == []
