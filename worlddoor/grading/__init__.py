"""Grades a trial from its facts, scenario and rows. It reads nothing else, so a bundle grades the same offline.

Start with `grader`, which reads the rows once. `calls` says whether a row is certainly, possibly or not a call of a
tool. `subjects`, `counting`, `completeness` and `changes` each observe the calls. The kinds of check are in `counting`,
`replies`, `state` and `python_checks`. Each check returns an `Answer`, and `verdicts` combines those, and what `rules`
found, into the verdict.
"""

from worlddoor.grading.grader import RULES, grade
from worlddoor.grading.python_checks import CheckResult, TrialRecord

__all__ = ["RULES", "CheckResult", "TrialRecord", "grade"]
