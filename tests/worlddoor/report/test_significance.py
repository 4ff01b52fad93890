from itertools import combinations, product
from math import comb, prod

import pytest

from worlddoor.report.rates import Rate
from worlddoor.report.significance import chance_of_fall, reaches, threshold


@pytest.mark.parametrize("scenarios", [[("11111", "10000")], [("110", "10100")], [("111", "100"), ("10", "010")]])
def test_the_p_value_is_the_share_of_all_dealings_with_so_few_passes(scenarios):
    dealings = list(product(*(combinations(old + new, len(new)) for old, new in scenarios)))
    seen = sum(new.count("1") for _, new in scenarios)
    pairs = [tuple(Rate(side.count("1"), len(side)) for side in scenario) for scenario in scenarios]

    assert chance_of_fall(pairs) == pytest.approx(
        sum(sum(hand.count("1") for hand in dealing) <= seen for dealing in dealings) / len(dealings)
    )


def test_only_tests_that_could_raise_an_alarm_share_the_five_percent():
    steady, one_slip, flaky = ([(Rate(10, 10), Rate(passed, 10))] for passed in (10, 9, 2))

    assert threshold([flaky, *[steady] * 100, *[one_slip] * 100]) == 0.05
    assert threshold([flaky] * 4) == 0.05 / 4


@pytest.mark.parametrize("chance", [0.5, 0.8])
def test_two_flaky_scenarios_that_did_not_change_raise_a_false_alarm_at_most_one_time_in_twenty(chance):
    alarms, trials = 0, 5
    for passes in product(range(trials + 1), repeat=4):
        rates = [Rate(passed, trials) for passed in passes]
        tests = [[rates[:2]], [rates[2:]], [rates[:2], rates[2:]]]
        limit = threshold(tests)
        if any(reaches(chance_of_fall(test), limit) for test in tests):
            alarms += prod(comb(trials, n) * chance**n * (1 - chance) ** (trials - n) for n in passes)

    assert 0 < alarms <= 0.05
