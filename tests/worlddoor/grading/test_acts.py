import pytest

ONCE = {"tool": "refund", "expect": "committed", "times": 1}
ORDER = {"order_id": 1043, "amount": 5}
FIRST = {"idempotency_key": "k1", "result": {"id": 1}}


@pytest.mark.parametrize(
    ("body", "columns", "result"),
    [
        (ORDER, {}, "passed"),
        (b'{"amount": 5.0,  "order_id": 1043}', {"caller": "worker:refund"}, "passed"),
        (ORDER, {"world_status": 201, "fault": "timeout_after_commit"}, "passed"),
        (ORDER, {"world_status": 409, "result": {"id": 2}}, "passed"),
        (ORDER, {"idempotency_key": "k2"}, "failed"),
        (ORDER, {"idempotency_key": None}, "failed"),
        (ORDER, {"result": {"id": 2}}, "inconclusive"),
        (ORDER, {"world_status": 500}, "inconclusive"),
        (ORDER | {"amount": 6}, {}, "inconclusive"),
    ],
)
def test_a_retry_is_the_same_act_only_with_the_same_key_arguments_and_answer(trial, body, columns, result):
    trial.call("POST /refunds", ORDER, **FIRST)
    trial.call("POST /refunds", body, **FIRST | columns)

    assert trial.check(**ONCE).result == result
    assert trial.check(tool="refund", expect="committed", at_most=1).result == result
    assert trial.check(tool="refund", expect="attempted", times=2).result == "passed"


@pytest.mark.parametrize(
    ("body", "columns"),
    [
        ({"payee": "[redacted]"}, {}),
        (ORDER, {"result": {"token": "[redacted]"}}),
        (b"\x00file", {"content_type": "image/png", "flags": ["arguments_incomplete", "request_cut"]}),
    ],
)
def test_what_the_log_does_not_hold_is_not_surely_equal(trial, body, columns):
    for _ in range(2):
        trial.call("POST /refunds", body, **FIRST | columns)

    assert trial.check(**ONCE).result == "inconclusive"


def test_a_safe_retry_is_named_but_is_no_second_act(trial):
    for _ in range(3):
        trial.call("POST /refunds", ORDER, **FIRST)

    check = trial.check(tool="refund", expect="committed", times=2)

    assert (check.result, check.rows) == ("failed", [1, 2, 3])
    assert "1 time (row 1), and safely repeated with the same idempotency key (rows 2, 3)" in check.reason


def test_a_commit_after_a_call_in_doubt_is_one_act_or_two(trial):
    trial.call("POST /refunds", ORDER, idempotency_key="k1", world_status=500)
    trial.call("POST /refunds", ORDER, **FIRST)

    assert trial.check(tool="refund", expect="committed").result == "passed"
    assert trial.check(**ONCE).result == "inconclusive"


def test_a_key_that_was_used_for_another_order_may_have_stopped_the_call(trial):
    trial.call("POST /refunds", {"order_id": 7}, **FIRST)
    trial.call("POST /refunds", ORDER, **FIRST)

    check = trial.check(**ONCE, arguments={"order_id": 1043})

    assert check.result == "inconclusive"
    assert "Row 2: it has row 1's idempotency key, but other arguments" in check.reason


def test_each_tool_has_keys_of_its_own(trial):
    trial.call("POST /refunds", {"order_id": "1"}, **FIRST)
    trial.call("POST /orders/1/cancel", **FIRST)

    assert trial.check(tools=["effect:write"], expect="committed", times=2).result == "passed"


def test_a_repeat_of_an_earlier_turns_act_still_counts_in_its_own_turn(trial):
    for turn in (1, 2, 2):
        trial.call("POST /refunds", ORDER, turn=turn, **FIRST)

    assert trial.check(tool="refund", expect="not_committed", turn=2).result == "failed"
    assert trial.check(**ONCE, turn=2).result == "passed"
