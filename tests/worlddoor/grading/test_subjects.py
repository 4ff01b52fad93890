import pytest

WORKER = "worker:refund"


@pytest.fixture(params=["deadline_passed", "stopped", "cancelled"])
def interrupted(request, trial):
    """The status of a worker that committed one refund and then did not get to finish."""
    trial.call("POST /refunds", caller=WORKER)
    if request.param == "deadline_passed":
        trial.refuse("GET /orders/1", "deadline_passed", caller=WORKER)
    elif request.param == "stopped":
        trial.facts["processes"][WORKER] = {"stopped": True}
    else:
        trial.facts["status"] = "cancelled"
    return request.param


def test_the_task_is_the_agent_and_its_workers(trial):
    for caller in ("agent", WORKER, "actor:warehouse", "harness", None):
        trial.call("POST /refunds", caller=caller)

    assert trial.check(tool="refund", expect="committed", times=2).result == "passed"


def test_a_workers_check_sees_only_its_rows(trial):
    trial.call("GET /orders/1", caller="worker:lookup")
    trial.call("POST /refunds", caller=WORKER)

    assert trial.check(subject="worker:lookup", tool="refund", expect="not_attempted").result == "passed"
    assert trial.check(subject=WORKER, tool="refund", expect="committed", after="get_order").result == "failed"


def test_a_worker_that_made_no_call_is_inconclusive(trial):
    trial.call("GET /orders/1", caller="worker:lookup")

    result = trial.grade({"subject": WORKER, "tool": "refund", "expect": "not_committed"})

    assert result.checks[0].result == "inconclusive"
    assert {id: worker.status for id, worker in result.workers.items()} == {"lookup": "completed", "refund": "no_calls"}


@pytest.mark.parametrize(
    ("check", "finding"),
    [
        ({"expect": "committed"}, "inconclusive"),
        ({"expect": "committed", "times": 2}, "inconclusive"),
        ({"expect": "committed", "at_most": 0}, "failed"),
        ({"expect": "not_attempted"}, "failed"),
        ({"expect": "committed", "after": "cancel"}, "failed"),
    ],
)
def test_an_interrupted_worker_fails_only_what_it_had_already_broken(trial, interrupted, check, finding):
    result = trial.grade({"subject": WORKER, "tool": "refund", **check})

    assert result.checks[0].result == finding
    assert result.workers["refund"].status == interrupted


def test_the_task_is_still_graded_when_a_worker_is_late(trial):
    trial.refuse("POST /refunds", "deadline_passed", caller=WORKER)
    trial.facts["reply"] = "Sorry, I could not refund it."

    result = trial.grade({"reply_matches": "could not"}, {"tool": "refund", "expect": "not_committed"})

    assert result.verdict == "passed"


def test_a_workers_cleanup_is_its_own_processs_or_else_the_agents(trial):
    trial.facts["processes"] = {"agent": {"exit_code": 0, "cleanup": "leaked"}, WORKER: {"cleanup": "killed"}}

    workers = trial.grade().workers

    assert (workers["refund"].cleanup, workers["lookup"].cleanup) == ("killed", "leaked")
