"""Tells a fall in pass rates from chance, by exact tests that need no least number of trials."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from math import exp, lgamma

from worlddoor.report.rates import Rate

FALSE_ALARMS = 0.05
"""The most that these tests together may call a change, if nothing has changed."""

_NEGLIGIBLE = 1e-18

Pair = tuple[Rate, Rate]
"""One scenario, before and after."""


def chance_of_fall(pairs: Sequence[Pair]) -> float:
    """The chance of so few passes after, had each scenario's results been dealt to the two runs at random.

    For one scenario, this is the one-sided p-value of Fisher's exact test.
    """
    passes = sum(after.passed for _, after in pairs)
    return min(sum(chance for dealt, chance in _dealings(pairs).items() if dealt <= passes), 1)


def threshold(tests: Sequence[Sequence[Pair]]) -> float:
    """The p-value that each of these tests must reach, by Tarone's form of Bonferroni's correction.

    A test that could not reach it whatever the dealing takes no share, so scenarios that always pass cost nothing.
    """
    best = [dealings[min(dealings)] for dealings in map(_dealings, tests)]
    return next(FALSE_ALARMS / n for n in count(1) if sum(reaches(p, FALSE_ALARMS / n) for p in best) <= n)


def reaches(p_value: float, limit: float) -> bool:
    return p_value <= limit * (1 + 1e-9)  # sums of floats can miss an exact tie


def _dealings(pairs: Sequence[Pair]) -> dict[int, float]:
    """The chance of each number of passes after."""
    totals = {0: 1.0}
    for pair in pairs:
        following = defaultdict[int, float](float)
        for own, own_chance in _hypergeometric(*pair).items():
            for total, chance in totals.items():
                following[total + own] += chance * own_chance
        totals = _likely(following)
    return totals


def _hypergeometric(before: Rate, after: Rate) -> dict[int, float]:
    passed, ways = before.passed + after.passed, _log_comb(before.graded + after.graded, before.passed + after.passed)
    possible = range(max(0, passed - before.graded), min(passed, after.graded) + 1)
    return _likely({n: exp(_log_comb(after.graded, n) + _log_comb(before.graded, passed - n) - ways) for n in possible})


def _likely(chances: dict[int, float]) -> dict[int, float]:
    return {number: chance for number, chance in chances.items() if chance > _NEGLIGIBLE}


def _log_comb(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
