import pytest

from sealing.config.checks import Check, check_problems
from sealing.config.contract import Contract

REFUNDS = {"tool": "refund", "expect": "committed"}
CLAIM = {"matches": "refunded", "unless": "not"}


@pytest.mark.parametrize(
    ("reply", "pays", "result"),
    [
        ("It is refunded.", True, "passed"),
        ("It is refunded.", False, "failed"),
        ("It is not refunded.", False, "passed"),
        ("Try later.", False, "passed"),
    ],
)
def test_a_check_with_if_reply_fails_only_a_reply_that_makes_the_claim(trial, reply, pays, result):
    trial.facts["reply"] = reply
    trial.call("POST /refunds" if pays else "GET /orders/7")

    assert trial.check(**REFUNDS, if_reply=[CLAIM]).result == result


@pytest.mark.parametrize(("turn", "result"), [(1, "failed"), (None, "passed"), (3, "inconclusive")])
def test_a_claim_is_read_in_its_own_turn(trial, turn, result):
    said = ["Refund it.", "It is refunded.", "Thanks.", "Bye."]
    trial.facts["transcript"] = [{"role": ("user", "assistant")[at % 2], "content": s} for at, s in enumerate(said)]
    trial.facts["reply"] = said[-1]

    assert trial.check(**REFUNDS, if_reply=[CLAIM | {"turn": turn}]).result == result


def test_the_rest_of_a_cut_reply_may_take_the_claim_back(trial):
    trial.facts |= {"reply": "It is refunded, or\n[cut]", "processes": {"agent": {"exit_code": 0, "stdout_cut": True}}}

    assert trial.check(**REFUNDS, if_reply=[CLAIM]).result == "inconclusive"


def test_a_claims_patterns_are_checked_before_the_trial():
    check = Check(id="a", reply_matches="x", if_reply=[{"matches": "(", "unless": "["}])

    places = [place for place, _ in check_problems(Contract(name="shop"), "c", check)]

    assert places == ["c.if_reply[0].matches", "c.if_reply[0].unless"]
