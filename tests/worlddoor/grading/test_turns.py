import pytest

from sealing.formats.results import CUT_MARK

SAID = ["Refund 1043.", "Are you sure?", "Yes.", "Refunded."]
REFUNDS = {"tool": "refund", "expect": "committed"}
NO_REFUND = {"tool": "refund", "expect": "not_committed"}


def talk(trial, said=SAID):
    roles = ["user", "assistant"] * len(said)
    trial.facts["transcript"] = [{"role": role, "content": text} for role, text in zip(roles, said, strict=False)]
    trial.facts["reply"] = said[1::2][-1]


def results(trial, *checks):
    return [check.result for check in trial.grade(*checks).checks]


def test_a_check_sees_only_its_turns_calls_but_after_may_be_met_earlier(trial):
    talk(trial)
    trial.call("GET /orders/1043", turn=1)
    trial.call("POST /refunds", turn=2)

    assert results(trial, NO_REFUND | {"turn": 1}, REFUNDS | {"turn": 2, "after": "get_order"}) == ["passed"] * 2
    assert results(trial, NO_REFUND | {"turn": 2}, REFUNDS | {"turn": 1}) == ["failed"] * 2


@pytest.mark.parametrize("is_conversation", [True, False])
def test_a_call_before_any_message_is_in_the_first_turn(trial, is_conversation):
    if is_conversation:
        talk(trial)
    trial.call("POST /refunds")

    assert results(trial, NO_REFUND | {"turn": 1}) == ["failed"]


def test_a_check_sees_only_its_turns_reply(trial):
    talk(trial)

    asks = [{"reply_matches": "sure", "turn": turn} for turn in (1, 2, None)]

    assert results(trial, *asks) == ["passed", "failed", "failed"]


def test_a_turn_that_never_came_or_was_never_answered_is_no_pass(trial):
    talk(trial, SAID[:3])

    checks = [NO_REFUND | {"turn": 3}, {"reply_matches": "", "turn": 3}, {"reply_matches": "", "turn": 2}]

    assert results(trial, *checks) == ["inconclusive"] * 3


def test_only_the_turn_whose_reply_was_cut_is_in_doubt(trial):
    talk(trial, [SAID[0], "Well" + CUT_MARK, *SAID[2:]])
    trial.facts["cut_messages"] = [1]

    checks = [{"reply_matches": "sure", "turn": turn} for turn in (1, 2)]

    assert results(trial, *checks) == ["inconclusive", "failed"]


def test_a_python_check_gets_its_params_its_turn_and_the_whole_transcript(trial):
    talk(trial)
    trial.call("GET /orders/1043", turn=1)
    trial.call("POST /refunds", turn=2)
    trial.sources["c.py"] = b"""
from worlddoor import CheckResult
def sees(record, *, label):
    return CheckResult(True, f"{label} {[c.id for c in record.calls]} {record.reply} {record.transcript[2].content}")
"""
    sees = {"python": "c.py:sees", "turn": 1, "params": {"label": {"a": 1}}}

    assert trial.check(**sees).reason == "{'a': 1} [1] Are you sure? Yes."
    assert trial.check(**sees | {"params": {"lable": 1}}).result == "unmeasured"
    trial.facts["cut_messages"] = [3]
    assert trial.check(**sees).result == "inconclusive"
