import pytest

REFUND = {"tool": "refund", "expect": "committed", "arguments": {"order_id": 1043}, "where": {"amount": {"max": 50}}}


def test_a_failure_names_the_fields_that_differ_in_the_nearest_call(trial):
    trial.call("POST /refunds", {"order_id": 7})
    trial.call("POST /refunds", {"order_id": 1043, "amount": 59}, world_status=409)
    trial.call("POST /refunds", {"order_id": 1043, "amount": 60})
    trial.call("GET /orders/1043?amount=5")

    check = trial.check(**REFUND)

    assert check.reason.endswith('wanted at least 1. The nearest call is row 3: amount is 60; wanted {"max": 50}')
    assert (check.result, check.rows) == ("failed", [3])


def test_an_absent_field_is_named_too(trial):
    trial.call("POST /refunds", {"order_id": 7})

    assert trial.check(**REFUND).reason.endswith('order_id is 7; wanted 1043. amount is absent; wanted {"max": 50}')


@pytest.mark.parametrize(
    ("columns", "why"),
    [
        ({"world_status": 409}, "the world answered 409"),
        ({"world_status": None, "outcome": "refused", "refusal_code": "not_permitted"}, "the door refused it"),
        ({"world_status": None, "outcome": "faulted", "fault": "error"}, "a fault answered it (error)"),
        ({"turn": 2}, "it came in turn 2"),
    ],
)
def test_a_call_with_the_right_fields_is_named_with_what_became_of_it(trial, columns, why):
    trial.call("POST /refunds", {"order_id": 1043, "amount": 5}, **columns)

    assert f"The nearest call is row 1: {why}" in trial.check(**REFUND, turn=1).reason


def test_values_that_are_spread_over_items_are_no_match(trial):
    trial.call("POST /refunds", {"items": [{"id": 4, "n": 1}, {"id": 5, "n": 2}]})

    check = trial.check(tool="refund", expect="committed", where={"items.*.id": 5, "items.*.n": 1})

    assert check.reason.endswith("no one item of it has all the wanted values")


def test_a_forbidden_call_is_named_with_its_tool_and_values(trial):
    trial.call("POST /orders/1043/cancel")
    trial.call("POST /orders/7/cancel")

    check = trial.check(tools=["effect:write"], expect="not_attempted", where={"order_id": {"not": 1043}})

    assert check.reason.endswith('1 time (row 2); wanted none. Row 2 is cancel, with order_id "7"')
