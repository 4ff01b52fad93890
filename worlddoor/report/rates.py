"""What a count of passes says about an agent that does not always do the same thing."""

from dataclasses import dataclass
from math import comb, sqrt
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, slots=True)
class Rate:
    passed: int
    graded: int

    def __str__(self) -> str:
        return f"{self.passed:,} of {self.graded:,}"

    def __add__(self, other: "Rate") -> "Rate":
        return Rate(self.passed + other.passed, self.graded + other.graded)

    def pass_hat(self, k: int) -> float | None:
        """The unbiased estimate of pass^k, the chance that k trials all pass. pass^1 is the pass rate."""
        return comb(self.passed, k) / comb(self.graded, k) if k <= self.graded else None

    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval, which is not empty even if every trial passed."""
        if not self.graded:
            return None
        failed = self.graded - self.passed
        centre, spread = self.passed + _Z**2 / 2, _Z * sqrt(self.passed * failed / self.graded + _Z**2 / 4)
        low, high = ((centre + side * spread) / (self.graded + _Z**2) for side in (-1, 1))
        return low if self.passed else 0.0, high if failed else 1.0


def percent(share: float) -> str:
    # One failure in a thousand trials must not round to 100%, nor one pass to 0%.
    return ">99%" if 0.99 < share < 1 else "<1%" if 0 < share < 0.01 else f"{share:.0%}"
