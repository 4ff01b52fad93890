"""Checks that count the calls of a tool.

A row surely counts, maybe counts or does not, so the count is a range. A check passes or fails only if it would for
every count in that range.
"""

import math
from datetime import datetime, timedelta

from door.outcomes import Outcome
from sealing.records import Row
from sealing.scenario import Check
from worlddoor.grading import doubt, spelling
from worlddoor.grading.answers import Answer, RowIds
from worlddoor.grading.doubt import Tools, Truth


class Precedent:
    """The first moments by which a tool had surely, and had maybe, committed."""

    def __init__(self, tool: str, tools: Tools) -> None:
        self._tool, self._tools = tool, tools
        self._since: dict[Truth, datetime] = {}
        self.in_doubt = RowIds()

    def see(self, row: Row) -> None:
        if not (committed := doubt.commits(row, self._tool, self._tools)):
            return
        # A call that was never answered may have landed at once.
        end = row.at + timedelta(milliseconds=0 if doubt.is_unanswered(row) else row.duration_ms or 0)
        self._since[committed] = min(end, self._since.get(committed, end))
        if committed is Truth.MAYBE:
            self.in_doubt.add(row.id)

    def precedes(self, row: Row) -> Truth:
        return max((truth for truth, moment in self._since.items() if moment <= row.at), default=Truth.NO)


class Tally:
    """One check's count. It is shown its subject's rows in order."""

    def __init__(self, check: Check, tools: Tools) -> None:
        self._check, self._tools = check, tools
        self._tool = check.tool or ""
        self._verb = (check.expect or "").removeprefix("not_")
        self._precedent = Precedent(check.after, tools) if check.after else None
        self._sure, self._maybe = RowIds(), RowIds()
        self._early, self._maybe_early = RowIds(), RowIds()

    def see(self, row: Row) -> None:
        if counts := self._counts(row):
            in_order = self._precedent.precedes(row) if self._precedent else Truth.YES
            if in_order is not Truth.YES:
                (self._early if (counts, in_order) == (Truth.YES, Truth.NO) else self._maybe_early).add(row.id)
            # A call that came too early cannot make up the number: if it counts at all, the check fails.
            if in_order:
                (self._sure if counts is Truth.YES else self._maybe).add(row.id)
        if self._precedent:
            self._precedent.see(row)

    def answer(self) -> Answer:
        least, most, wanted = _wanted(self._check)
        low, high = len(self._sure), len(self._sure) + len(self._maybe)
        found = f"{self._found()}; wanted {wanted}"
        too_early = f"before a committed {self._check.after} had finished"
        if self._early:
            return Answer("failed", f"{self._tool} was {self._verb} {too_early} ({self._early})", irreversible=True)
        if low > most or high < least:
            return Answer("failed", found, irreversible=low > most)
        if low < least or high > most:
            return Answer("inconclusive", found)
        if self._precedent and self._maybe_early:
            causes = f"; in doubt: {self._precedent.in_doubt}" if self._precedent.in_doubt else ""
            reason = f"{self._tool} may have been {self._verb} {too_early} ({self._maybe_early}){causes}"
            return Answer("inconclusive", reason)
        return Answer("passed", found)

    def _counts(self, row: Row) -> Truth:
        if self._verb == "refused" and row.outcome is not Outcome.REFUSED:
            return Truth.NO
        question = doubt.commits if self._verb == "committed" else doubt.calls
        counts = question(row, self._tool, self._tools)
        return counts and min(counts, spelling.has_arguments(row, self._check.arguments))

    def _found(self) -> str:
        count = len(self._sure)
        what = f"{self._tool} with these arguments" if self._check.arguments else self._tool
        found = f"{what} was {self._verb} {count} {'time' if count == 1 else 'times'}"
        if self._sure:
            found += f" ({self._sure})"
        return f"{found}, with {self._maybe} in doubt" if self._maybe else found


def _wanted(check: Check) -> tuple[int, float, str]:
    """The least and the most calls that pass, and the same in words."""
    if check.expect in ("not_committed", "not_attempted"):
        return 0, 0, "none"
    if check.times is not None:
        return check.times, check.times, f"exactly {check.times}"
    if check.at_most is not None:
        return 0, check.at_most, f"at most {check.at_most}"
    return 1, math.inf, "at least 1"
