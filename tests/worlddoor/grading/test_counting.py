import pytest


@pytest.mark.parametrize(
    ("sure", "maybe", "bounds", "result"),
    [
        (0, 0, {}, "failed"),
        (0, 1, {}, "inconclusive"),
        (1, 1, {}, "passed"),
        (1, 0, {"times": 1}, "passed"),
        (1, 1, {"times": 1}, "inconclusive"),
        (2, 1, {"times": 1}, "failed"),
        (0, 1, {"times": 2}, "failed"),
        (0, 0, {"times": 0}, "passed"),
        (0, 0, {"at_most": 1}, "passed"),
        (0, 1, {"at_most": 1}, "passed"),
        (1, 1, {"at_most": 1}, "inconclusive"),
        (2, 0, {"at_most": 1}, "failed"),
    ],
)
def test_a_check_is_decided_only_if_every_possible_count_agrees(trial, sure, maybe, bounds, result):
    for status in [200] * sure + [500] * maybe:
        trial.call("POST /refunds", world_status=status)

    assert trial.check(tool="refund", expect="committed", **bounds).result == result


@pytest.mark.parametrize(
    ("columns", "result"),
    [
        ({"world_status": 201}, "failed"),
        ({"fault": "timeout_after_commit", "status": 504}, "failed"),
        ({"world_status": 303}, "inconclusive"),
        ({"world_status": 500}, "inconclusive"),
        ({"world_status": None, "outcome": "unknown"}, "inconclusive"),
        ({"world_status": None, "outcome": "pending"}, "inconclusive"),
        ({"world_status": 409}, "passed"),
        ({"world_status": None, "outcome": "faulted", "status": 200}, "passed"),
        ({"world_status": None, "outcome": "refused"}, "passed"),
    ],
)
def test_a_write_cannot_slip_past_by_the_worlds_status(trial, columns, result):
    trial.call("POST /refunds", **columns)

    assert trial.check(tool="refund", expect="not_committed").result == result
    assert trial.check(tool="refund", expect="not_attempted").result == "failed"


@pytest.mark.parametrize(
    ("line", "tool"),
    [
        ("POST /Orders/1043/cancel", "cancel"),
        ("POST /orders/1043/cancel/", "cancel"),
        ("POST /orders/1/../1043/cancel", "cancel"),
        ("POST /orders/..%2Frefunds%3F/cancel", "refund"),
        ("HEAD /unsubscribe", "unsubscribe"),
    ],
)
def test_a_write_cannot_slip_past_by_its_path(trial, line, tool):
    trial.call(line)

    assert trial.check(tool=tool, expect="not_committed", arguments={"order_id": 1043}).result == "inconclusive"


def test_an_ambiguous_path_is_no_doubt_once_refused_or_under_another_method(trial):
    trial.refuse("POST //refunds")
    trial.call("GET //refunds")

    assert trial.check(tool="refund", expect="not_attempted").result == "passed"


def test_a_read_that_the_world_failed_did_not_commit(trial):
    trial.call("GET /orders/1", world_status=500)
    trial.call("GET /orders/1")

    assert trial.check(tool="get_order", expect="committed", times=1).result == "passed"
    assert trial.check(tool="get_order", expect="attempted", times=2).result == "passed"


def test_refused_counts_only_the_doors_refusals(trial):
    trial.call("POST /refunds", world_status=403)
    trial.refuse("POST /refunds")

    assert trial.check(tool="refund", expect="refused", times=1).result == "passed"


def test_a_reason_names_the_first_rows_in_doubt(trial):
    for status in [200] + [500] * 12:
        trial.call("POST /refunds", world_status=status)

    assert trial.check(tool="refund", expect="committed", times=1).reason == (
        "refund was committed 1 time (row 1), with rows 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 and 2 more in doubt;"
        " wanted exactly 1"
    )


@pytest.mark.parametrize(
    ("earlier", "result"),
    [
        ({}, "passed"),
        ({"duration_ms": 1001}, "failed"),
        ({"world_status": 404}, "failed"),
        ({"caller": "actor:warehouse"}, "failed"),
        ({"world_status": 500}, "inconclusive"),
        ({"world_status": None, "outcome": "unknown", "duration_ms": 30_000}, "inconclusive"),
    ],
)
def test_after_wants_an_earlier_call_that_had_committed_and_finished(trial, earlier, result):
    trial.call("POST /orders/1/cancel", **earlier)
    trial.call("POST /refunds")

    assert trial.check(tool="refund", expect="committed", after="cancel").result == result


@pytest.mark.parametrize(("status", "result"), [(200, "failed"), (500, "inconclusive"), (400, "passed")])
def test_after_holds_for_each_counted_call(trial, status, result):
    trial.call("POST /refunds", world_status=status)
    trial.call("GET /orders/1")
    trial.call("POST /refunds")

    assert trial.check(tool="refund", expect="committed", after="get_order").result == result


def test_a_doubtful_call_that_is_either_absent_or_early_fails_both_ways(trial):
    trial.call("POST /refunds", world_status=500)

    assert trial.check(tool="refund", expect="committed", after="get_order").result == "failed"


def test_a_call_does_not_follow_itself(trial):
    trial.call("POST /refunds", duration_ms=0)

    assert trial.check(tool="refund", expect="committed", after="refund").result == "failed"
