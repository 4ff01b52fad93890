import pytest

from worlddoor.report.rates import Rate


# As scipy.stats.binomtest(...).proportion_ci(method="wilson") gives them.
@pytest.mark.parametrize(
    ("passed", "graded", "interval"),
    [(0, 1, (0, 0.793451)), (8, 10, (0.490162, 0.943318)), (10, 10, (0.722467, 1)), (81, 263, (0.255289, 0.366210))],
)
def test_the_interval_is_wilsons(passed, graded, interval):
    assert Rate(passed, graded).interval() == pytest.approx(interval, abs=1e-6)
