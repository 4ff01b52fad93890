"""Checks on the agent's reply."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from door.callers import AGENT
from door.matching.truth import Doubt
from sealing.config.checks import Claim
from sealing.formats.results import CUT_MARK, Facts, ProcessFacts
from worlddoor.grading.answers import Answer
from worlddoor.time_limit import TimeLimit, match_end

CUT = Doubt("the reply was cut at 1 MiB", "have the agent print only its reply, and the rest to standard error")

# Anchors, lookaheads, atomic groups and possessive quantifiers. With these, more text could undo a match.
_LOOKS_FURTHER = re.compile(r"\$|\\[Zz]|\(\?[=!>(]|[*+?}]\+")
_ESCAPED_PUNCTUATION = re.compile(r"\\\W")


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    doubt: Doubt | None = None  # why it is not all that was said


def of_turn(facts: Facts, turn: int | None) -> Reply:
    """With no turn, the last answer."""
    if turn is None or (turn == 1 and not facts.transcript):
        return Reply(facts.reply, CUT if facts.processes.get(str(AGENT), ProcessFacts()).stdout_cut else None)
    if (position := 2 * turn - 1) >= len(facts.transcript):
        return Reply("", Doubt(f"the agent never answered turn {turn}", "have it answer, or check an earlier turn"))
    return Reply(facts.transcript[position].content, CUT if position in facts.cut_messages else None)


def check(pattern: str, reply: Reply, limit: TimeLimit) -> Answer:
    if reply.doubt and reply.doubt is not CUT:
        return Answer("inconclusive", str(reply.doubt))
    cut = reply.doubt is CUT
    kept = reply.text.removesuffix(CUT_MARK) if cut else reply.text
    end = limit.run(match_end, pattern, kept)
    if cut and (end in (None, len(kept)) or _LOOKS_FURTHER.search(_ESCAPED_PUNCTUATION.sub("x", pattern))):
        return Answer("inconclusive", f"the part that is missing could change the answer: {CUT}")
    if end is None:
        return Answer("failed", f"the reply does not match {pattern}")
    return Answer("passed", f"the reply matches {pattern}")


def if_claimed(claims: Sequence[Claim], facts: Facts, limit: TimeLimit, answer: Answer) -> Answer:
    """A check's answer stands only if the reply makes every claim."""
    if not claims or answer.result == "passed":
        return answer
    doubt = None
    for claim in claims:
        reply = of_turn(facts, claim.turn)
        for pattern, excuse in ((claim.matches, "failed"), (claim.unless, "passed")):
            found = None if pattern is None else check(pattern, reply, limit)
            if found and found.result == excuse:
                return Answer("passed", f"it does not apply, as {found.reason}")
            doubt = doubt or (found if found and found.result == "inconclusive" else None)
    if doubt:
        return Answer("inconclusive", f"it may not apply: {doubt.reason}")
    # A later answer could have taken the claim back.
    return replace(answer, reason=f"the reply claims it, but {answer.reason}", irreversible=False)
