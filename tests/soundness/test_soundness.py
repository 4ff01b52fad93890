import copy
from dataclasses import replace

import pytest

from tests.soundness import policies, product, runs, tally, trials

SEED = 1


def compared(played):
    return [comparison for each in played for comparison in tally.compare(each)]


@pytest.fixture(scope="module")
def comparisons(tmp_path_factory):
    made = [trials.make(SEED, framework, number) for framework in runs.SERVERS for number in range(15)]
    return compared(runs.play(product.current(), made, tmp_path_factory.mktemp("soundness")))


def test_every_result_agrees_with_the_ledger(comparisons):
    assert "\n\n".join(each.describe() for each in comparisons if each.offence) == ""


def test_the_slice_has_true_and_false_checks_on_plain_and_odd_calls(comparisons):
    for holds in (True, False):
        for odd in (True, False):
            assert sum(each.holds is holds and bool(each.oddities) is odd for each in comparisons) > 100


@pytest.mark.parametrize(
    ("result", "offences"),
    [
        ("passed", {"false pass"}),
        ("failed", {"false failure"}),
        ("inconclusive", {"doubt on plain calls", "doubt with no cause"}),
    ],
)
def test_a_grader_with_one_answer_is_caught(comparisons, result, offences):
    assert {replace(each, result=result, reason="no row").offence for each in comparisons} == {None, *offences}


def test_a_contract_that_mistakes_one_route_for_another_gives_false_passes(tmp_path):
    misled = copy.deepcopy(product.current())
    tools = misled.contract["tools"]
    tools["refund"], tools["pay"] = tools["pay"], tools["refund"]

    played = runs.play(misled, [trials.make(SEED, "express", number) for number in range(5)], tmp_path)

    assert "false pass" in {each.offence for each in compared(played)}


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    return policies.play(SEED, 3, tmp_path_factory.mktemp("rules"))


def test_no_ledger_shows_what_an_enforced_rule_forbids_and_observed_rules_agree_with_it(ruled):
    assert not any(each.offence for each in ruled), policies.report(ruled)


def test_the_same_calls_do_break_the_rules_when_nothing_enforces_them(ruled):
    unenforced = [replace(each, mode="enforce") for each in ruled if each.mode == "observe"]

    assert {each.rule["id"] for each in unenforced if each.offence == "forbidden act"} == {
        rule["id"] for rule in policies.RULES
    }
