import copy
from dataclasses import replace

import pytest

from tests.soundness import product, runs, tally, trials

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
