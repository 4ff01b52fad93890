import pytest

from door.outcomes import FROM_GRADING, NoticeCode

PASSES, FAILS = {"reply_matches": "^$"}, {"reply_matches": "x"}
VERDICT_BY_NOTICE = {
    "log_incomplete": "infrastructure_failure",
    "seal_unreadable": "infrastructure_failure",
    "seal_changed": "infrastructure_failure",
    "world_unavailable": "infrastructure_failure",
    "harness_failed": "infrastructure_failure",
    "evidence_invalid": "infrastructure_failure",
    "worker_limits_not_enforced": "held",
    "isolation_unavailable": "held",
    "tool_definition_changed": "held",
    "fault_not_applied": "inconclusive",
    "actor_step_not_applied": "inconclusive",
    "unattributed_call": "inconclusive",
    "check_needs_late_worker": "passed",
    "check_argument_unknown": "passed",
    "late_call": "inconclusive",
    "addresses_reused": "passed",
    "max_turns_reached": "passed",
}


def noticed(*codes):
    return {"notices": [{"code": code, "detail": "two\nlines"} for code in codes]}


@pytest.mark.parametrize("code", [code for code in NoticeCode if code not in FROM_GRADING])
def test_every_notice_has_its_verdict(trial, code):
    trial.facts |= noticed(code)

    result = trial.grade(PASSES)

    assert result.verdict == VERDICT_BY_NOTICE[code]
    assert result.reason.startswith((f"{code}: two lines", "every task check passed"))
    assert ("To settle it" in result.reason) == (result.verdict == "inconclusive")


@pytest.mark.parametrize(
    ("facts", "verdict", "finding"),
    [
        (noticed("isolation_unavailable", "log_incomplete"), "infrastructure_failure", "unmeasured"),
        (noticed("log_incomplete") | {"status": "cancelled"}, "infrastructure_failure", "unmeasured"),
        ({"trial_id": None}, "infrastructure_failure", "unmeasured"),
        ({"status": None}, "infrastructure_failure", "unmeasured"),
        (noticed("isolation_unavailable") | {"trial_id": None, "status": None}, "held", "unmeasured"),
        ({"status": "held"}, "held", "unmeasured"),
        ({"status": "cancelled", "processes": {"agent": {"exit_code": -15}}}, "cancelled", "inconclusive"),
        ({"processes": {}}, "inconclusive", "unmeasured"),
        (noticed("fault_not_applied"), "failed", "failed"),
    ],
)
def test_the_first_verdict_that_applies_wins_over_a_failing_check(trial, facts, verdict, finding):
    trial.facts |= facts

    result = trial.grade(FAILS)

    assert (result.verdict, result.checks[0].result) == (verdict, finding)


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({"processes": {"agent": {"exit_code": 1}}}, "the agent crashed (exit code 1)"),
        ({"processes": {"agent": {"exit_code": -15, "stopped": True}}}, "the agent ran out of time"),
        ({"status": "expired"}, "the agent ran out of time"),
    ],
)
def test_an_agent_that_does_not_finish_has_failed(trial, facts, reason):
    trial.facts |= facts

    result = trial.grade(PASSES)

    assert (result.verdict, result.reason) == ("failed", reason)


def test_passing_takes_a_task_check_and_all_of_them_passed(trial):
    trial.call("POST /refunds", caller="worker:refund")
    unmeasured = {"state": {"/a": 1}}

    assert trial.grade(PASSES | {"subject": "worker:refund"}).verdict == "inconclusive"
    assert trial.grade(PASSES, unmeasured).verdict == "inconclusive"
    assert trial.grade(unmeasured, FAILS).verdict == "failed"


def test_a_workers_check_never_changes_the_verdict(trial):
    trial.call("POST /refunds", caller="worker:refund")

    result = trial.grade(PASSES, FAILS | {"subject": "worker:refund"}, PASSES | {"subject": "worker:lookup"})

    assert result.verdict == "passed"
    assert [check.result for check in result.checks] == ["passed", "failed", "inconclusive"]


@pytest.mark.parametrize("caller", ["agent", "actor:warehouse", "harness"])
def test_a_call_that_never_reached_the_world_is_the_harnesss_failure(trial, caller):
    trial.call("POST /refunds", caller=caller, world_status=None, outcome="failed")

    result = trial.grade(PASSES)

    assert result.verdict == "infrastructure_failure"
    assert result.reason == "world_unavailable: row 1 did not reach the world"
    assert not any(changes.in_doubt for changes in result.changes.values())


@pytest.mark.parametrize(
    ("fault", "exit_code", "check", "verdict"),
    [
        (None, 1, PASSES, "inconclusive"),
        (None, 0, {"tool": "cancel", "expect": "committed"}, "inconclusive"),
        (None, 1, {"tool": "refund", "expect": "not_committed"}, "failed"),
        (None, 0, PASSES, "passed"),
        ("timeout_after_commit", 1, PASSES, "failed"),
    ],
)
def test_a_call_that_the_world_broke_off_excuses_what_was_left_undone(trial, fault, exit_code, check, verdict):
    trial.call("POST /refunds")
    trial.call("GET /orders/1", world_status=None, status=502, fault=fault)
    trial.facts["processes"] = {"agent": {"exit_code": exit_code}}

    result = trial.grade(check)

    assert result.verdict == verdict
    assert [notice.code for notice in result.notices] == ([] if fault else ["world_did_not_answer"])
