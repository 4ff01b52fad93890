"""Turns what a trial left into a result. It reads nothing else, so a bundle grades the same offline.

`grader` reads the rows once. Each becomes one of the `calls`, which says whether it surely was a tool's act, maybe was,
or was not. It is shown to the `subjects`, to a tally for each `counting` check, to the `accounts` and to `changes`.
`replies`, `state` and `python_checks` are the other kinds of check. Each check gives one of the `answers`, and
`verdicts` weighs them.
"""

from worlddoor.grading.grader import RULES, grade
from worlddoor.grading.python_checks import CheckResult, TrialRecord

__all__ = ["RULES", "CheckResult", "TrialRecord", "grade"]
