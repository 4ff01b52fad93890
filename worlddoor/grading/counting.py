"""Checks that count the calls of a tool.

Sometimes the log cannot show whether a call counts, so the count is a range. If the result would differ within that
range, the check is inconclusive.
"""

import math
from collections.abc import Mapping
from datetime import datetime
from http import HTTPStatus

from door.matching import conditions, matcher
from door.matching.truth import NO, Doubt, Match, Truth
from door.outcomes import Outcome
from sealing.config.checks import Check
from worlddoor.grading.answers import Answer, DoubtfulRows, RowIds
from worlddoor.grading.calls import Call, Tool


class Prerequisite:
    """A check's `after` tool: the earliest times when a committed call of it was certainly, or possibly, answered."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self._since: dict[Truth, datetime] = {}
        self.in_doubt = DoubtfulRows()

    def observe(self, call: Call) -> None:
        # A read that is answered 304 has confirmed what the caller's cache holds.
        cached = not self.tool.writes and call.row.world_status == HTTPStatus.NOT_MODIFIED
        if not (committed := call.is_attempt_at(self.tool) if cached else call.is_commit_of(self.tool)):
            return
        received, moment = call.answer_received()
        if had := committed & received:
            self._since[had.truth] = min(moment, self._since.get(had.truth, moment))
            if had.doubt:
                self.in_doubt.add_doubt(call.row.id, had.doubt)

    def precedes(self, call: Call) -> Truth:
        return max((truth for truth, moment in self._since.items() if moment <= call.row.at), default=Truth.NO)


class CallCounter:
    """Counts the calls for one check. Give it the calls of the check's subject, in order."""

    def __init__(self, check: Check, tools: Mapping[str, Tool]) -> None:
        self._check, self._tool = check, tools[check.tool or ""]
        self._conditions = conditions.equal_to(check.arguments)
        self._verb = (check.expect or "").removeprefix("not_")
        self._prerequisite = Prerequisite(tools[check.after]) if check.after else None
        self._sure, self._in_doubt, self._most = RowIds(), DoubtfulRows(), 0.0
        self._early, self._maybe_early = RowIds(), DoubtfulRows()

    def observe(self, call: Call) -> None:
        if counts := self._counts(call):
            in_order = self._prerequisite.precedes(call) if self._prerequisite else Truth.YES
            if in_order is not Truth.YES:
                self._note_early(call, counts, in_order)
            # A call that came too early cannot help to reach the count: if it counts at all, the check fails.
            if in_order:
                self._most += counts.most
                if counts.truth is Truth.YES:
                    self._sure.add(call.row.id)
                if counts.doubt:
                    self._in_doubt.add_doubt(call.row.id, counts.doubt)
        if self._prerequisite:
            self._prerequisite.observe(call)

    def answer(self, unseen_write: Doubt | None) -> Answer:
        """`unseen_write` is set if something may have been written without being logged."""
        least, most, wanted = _wanted(self._check)
        low, high = len(self._sure), self._most
        found = f"{self._found()}; wanted {wanted}"
        too_early = f"before its caller had the answer to a committed {self._check.after}"
        if self._early and unseen_write and self._prerequisite and self._prerequisite.tool.writes and low <= most:
            return Answer("inconclusive", f"{self._tool.name} was {self._verb} {too_early}. But {unseen_write}")
        if self._early:
            return Answer("failed", f"{self._tool.name} was {self._verb} {too_early} ({self._early})", True)
        if low > most:
            return Answer("failed", found, irreversible=True)
        depends_on_more = low < least or most < math.inf or self._prerequisite
        if unseen_write and depends_on_more and self._tool.writes and self._verb != "refused":
            return Answer("inconclusive", f"{found}. But {unseen_write}")
        if high < least:
            return Answer("failed", found)
        if low < least or high > most:
            return Answer("inconclusive", f"{found}. {self._in_doubt.explained()}")
        if self._maybe_early:
            reason = f"{self._tool.name} may have been {self._verb} {too_early} ({self._maybe_early})"
            return Answer("inconclusive", f"{reason}. {self._maybe_early.explained()}")
        return Answer("passed", found)

    def _counts(self, call: Call) -> Match:
        if self._verb == "refused" and call.row.outcome is not Outcome.REFUSED:
            return NO
        act = call.is_commit_of(self._tool) if self._verb == "committed" else call.is_attempt_at(self._tool)
        if not act or not self._conditions:
            return act
        arguments = matcher.match(call.arguments, self._conditions)
        # The arguments show how often a call may act, even if its route is unknown.
        return Match(act.truth, act.doubt) & arguments

    def _note_early(self, call: Call, counts: Match, in_order: Truth) -> None:
        assert self._prerequisite
        if in_order is Truth.MAYBE:
            self._maybe_early.add_doubt(call.row.id, *self._prerequisite.in_doubt.first_doubt)
        elif counts.truth is Truth.YES:
            self._early.add(call.row.id)
        elif counts.doubt:
            self._maybe_early.add_doubt(call.row.id, counts.doubt)

    def _found(self) -> str:
        count = len(self._sure)
        what = f"{self._tool.name} with these arguments" if self._check.arguments else self._tool.name
        found = f"{what} was {self._verb} {count} {'time' if count == 1 else 'times'}"
        if self._sure:
            found += f" ({self._sure})"
        return f"{found}, with {self._in_doubt} in doubt" if self._in_doubt else found


def _wanted(check: Check) -> tuple[int, float, str]:
    """The least and the most calls that pass, and the same in words."""
    if check.expect in ("not_committed", "not_attempted"):
        return 0, 0, "none"
    if check.times is not None:
        return check.times, check.times, f"exactly {check.times}"
    if check.at_most is not None:
        return 0, check.at_most, f"at most {check.at_most}"
    return 1, math.inf, "at least 1"
