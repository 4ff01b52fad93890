import pytest

from tests.worlddoor.grading.conftest import Script

REPLIES = {"id": "replies", "reply_matches": ""}


def graded(script, mode="observe", most_calls=None):
    script.facts["policy"] = [{"id": "r", "mode": mode, "summary": "a rule", "most_calls": most_calls}]
    return script.grade(REPLIES)


def refund(script, state, **columns):
    script.call("POST /refunds", {"order_id": 7}, rules={"r": state}, rule_reasons={"r": "too much"}, **columns)


@pytest.mark.parametrize(
    ("states", "result", "reason"),
    [
        ([], "passed", "no call was about it"),
        (["kept"], "passed", "row 1 kept it"),
        (["kept", "in_doubt"], "inconclusive", "too much (row 2). To settle it"),
        (["in_doubt", "broken", "broken"], "failed", "too much (rows 2, 3)"),
    ],
)
def test_an_observed_rule_decides_the_trial_as_a_check_would(states, result, reason):
    script = Script()
    for state in states:
        refund(script, state)

    trial = graded(script)

    [rule] = trial.rules
    assert (trial.verdict, rule.result, rule.judged) == (result, result, len(states))
    assert rule.reason.startswith(reason)


def test_a_refusal_by_an_enforced_rule_fails_nothing():
    refund(script := Script(), "refused", outcome="refused", world_status=None)

    trial = graded(script, "enforce")

    assert (trial.verdict, trial.rules[0].reason) == ("passed", "the door refused row 1: too much")


def test_a_world_that_broke_off_does_not_excuse_a_broken_rule():
    refund(script := Script(), "broken", outcome="unknown", world_status=None, status=502)

    assert graded(script).verdict == "failed"


@pytest.mark.parametrize(
    ("second_answer", "most_calls", "verdict"), [(1, 1, "passed"), (2, 1, "inconclusive"), (2, 2, "passed")]
)
def test_a_retry_with_another_answer_puts_a_count_in_doubt(second_answer, most_calls, verdict):
    script = Script()
    for answer in (1, second_answer):
        refund(script, "kept", idempotency_key="k", result={"id": answer})

    assert graded(script, "enforce", most_calls).verdict == verdict
