"""Turns what a trial left into a result, with no I/O, so that a bundle grades the same offline.

`grader` reads the rows once and shows each to the `subjects`, to a tally for each `counting` check, and to `changes`.
`doubt` and `spelling` say whether a row surely counts, maybe counts or does not. `state` and `python_checks` are the
other kinds of check. Each check gives one of the `answers`, and `verdicts` weighs them.
"""

from worlddoor.grading.grader import grade
from worlddoor.grading.python_checks import CheckResult, TrialRecord

__all__ = ["CheckResult", "TrialRecord", "grade"]
