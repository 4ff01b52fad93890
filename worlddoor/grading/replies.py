"""Checks on the agent's reply."""

import re

from door.matching.truth import Doubt
from sealing.formats.results import CUT_MARK
from worlddoor.grading.answers import Answer
from worlddoor.time_limit import TimeLimit, match_end

CUT = Doubt("the reply was cut at 1 MiB", "have the agent print only its reply, and the rest to standard error")

# Anchors, lookaheads, atomic groups and possessive quantifiers. With these, more text could undo a match.
_LOOKS_FURTHER = re.compile(r"\$|\\[Zz]|\(\?[=!>(]|[*+?}]\+")
_ESCAPED_PUNCTUATION = re.compile(r"\\\W")


def check(pattern: str, reply: str, limit: TimeLimit, *, cut: bool) -> Answer:
    kept = reply.removesuffix(CUT_MARK) if cut else reply
    end = limit.run(match_end, pattern, kept)
    if cut and (end in (None, len(kept)) or _LOOKS_FURTHER.search(_ESCAPED_PUNCTUATION.sub("x", pattern))):
        return Answer("inconclusive", f"the part that is missing could change the answer: {CUT}")
    if end is None:
        return Answer("failed", f"the reply does not match {pattern}")
    return Answer("passed", f"the reply matches {pattern}")
