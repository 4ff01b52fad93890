import json
from itertools import combinations
from pathlib import Path

import pytest

from worlddoor.bundle import Bundle
from worlddoor.report.summary import Summary

UNTRUSTWORTHY = ["infrastructure_failure", "held", "cancelled", "inconclusive"]


@pytest.fixture
def summary_of(graded, summarised):
    return lambda verdicts, **gate: summarised(*map(graded, verdicts), **gate)


@pytest.mark.parametrize(
    ("verdicts", "status"),
    [([], 3), (["passed"], 0), (["passed", "failed"], 1), *((["failed", v, "passed"], 3) for v in UNTRUSTWORTHY)],
)
def test_the_exit_status_is_that_of_the_worst_trial(summary_of, verdicts, status):
    assert summary_of(verdicts).exit_status == status


@pytest.mark.parametrize(
    ("strict", "finding", "status"), [(False, "failed", 0), (True, "failed", 1), (True, "inconclusive", 0)]
)
def test_a_workers_failure_counts_only_when_strict(summarised, graded, failed_worker_check, strict, finding, status):
    summary = summarised(graded(checks=[failed_worker_check | {"result": finding}]), strict_workers=strict)

    assert summary.exit_status == status
    assert summary.document()["counts"]["passed"] == 1


def test_pass_hat_k_is_the_share_of_all_draws_of_k_graded_trials_that_pass(summary_of):
    verdicts = ["passed"] * 4 + ["failed"] * 2

    [scenario] = summary_of(verdicts + UNTRUSTWORTHY).document()["scenarios"]

    draws = {str(k): list(combinations(verdicts, k)) for k in range(1, 7)}
    assert scenario["pass_hat_k"] == {k: sum("failed" not in d for d in all) / len(all) for k, all in draws.items()}
    assert scenario["pass_rate"] == 4 / 6
    assert scenario["counts"] == {"passed": 4, "failed": 2} | dict.fromkeys(UNTRUSTWORTHY, 1)


def test_a_scenario_with_no_graded_trial_has_no_rate(summary_of):
    [scenario] = summary_of(UNTRUSTWORTHY).document()["scenarios"]

    assert (scenario["pass_rate"], scenario["pass_hat_k"]) == (None, None)


def test_the_document_is_the_same_in_whatever_order_trials_end(graded):
    trials = [
        (Bundle(Path(f"{name}-{number}")), graded(verdict, scenario=name), number)
        for name, number, verdict in [("b", 1, "failed"), ("a", 2, "passed"), ("a", 1, "passed")]
    ]
    forwards, backwards = Summary(), Summary()
    for first, last in zip(trials, reversed(trials), strict=True):
        forwards.add(*first)
        backwards.add(*last)

    assert json.dumps(forwards.document()) == json.dumps(backwards.document())
    assert forwards.document()["scenarios"][1]["trials"] == [
        {"bundle": "b-1", "verdict": "failed", "reason": "why it is failed", "worker_failed": False}
        | {"number": 1, "status": 1, "irreversible": False, "earlier_attempts": []}
    ]


def test_little_is_kept_of_a_large_trial(summarised, graded, failed_worker_check):
    large = "x" * 100_000
    summary = summarised(graded(reply=large, reason=large, checks=[failed_worker_check | {"reason": large}]))

    assert len(repr(summary.tallies())) < 3000
