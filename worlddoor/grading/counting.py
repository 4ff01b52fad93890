"""Checks that count the calls of some tools.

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
from worlddoor.grading.acts import Acts
from worlddoor.grading.answers import Answer, DoubtfulRows, RowIds
from worlddoor.grading.calls import Call, Tool, turn_of
from worlddoor.grading.nearest import NearestCall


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
        self._check, self._name = check, " or ".join(check.selectors)
        self._tools = {name: tool for name, tool in tools.items() if tool.is_among(check.selectors)}
        self._conditions = [*conditions.equal_to(check.arguments), *conditions.parse(check.where or {})]
        self._verb = (check.expect or "").removeprefix("not_")
        self._least, self._limit, self._wanted = _wanted(check)
        self._prerequisite = Prerequisite(tools[check.after]) if check.after else None
        self._sure, self._in_doubt, self._most = RowIds(), DoubtfulRows(), 0.0
        self._early, self._maybe_early = RowIds(), DoubtfulRows()
        self._acts, self._keyed_acts, self._repeats = Acts(), set[int](), RowIds()
        self._nearest, self._excess = NearestCall(check), ""

    def observe(self, call: Call) -> None:
        is_own = call.row.agent_tool in self._tools
        repeat = self._acts.observe(call) if is_own and self._verb == "committed" else None
        if not (counts := self._counts(call)):
            if is_own and len(self._sure) < self._least:
                self._nearest.observe(call)
        elif repeat and repeat.doubt:
            self._count(call, counts & Match(Truth.MAYBE, repeat.doubt), call.row.id)
        elif repeat and repeat.of in self._keyed_acts:
            self._repeats.add(call.row.id)
        else:
            self._count(call, counts, repeat.of if repeat else call.row.id)
        if self._prerequisite:
            self._prerequisite.observe(call)

    def answer(self, unseen_write: Doubt | None) -> Answer:
        """`unseen_write` is set if something may have been written without being logged."""
        least, most, low, high = self._least, self._limit, len(self._sure), self._most
        found, rows = f"{self._found()}; wanted {self._wanted}", [*self._sure.first, *self._repeats.first]
        rows += self._in_doubt.first
        too_early = f"{self._verb} before its caller had the answer to a committed {self._check.after}"
        if self._early and unseen_write and self._prerequisite and self._prerequisite.tool.writes and low <= most:
            return Answer("inconclusive", f"{self._name} was {too_early}. But {unseen_write}")
        if self._early:
            reason = f"{self._name} was {too_early} ({self._early})"
            return Answer("failed", reason, irreversible=True, rows=self._early.first)
        if low > most:
            return Answer("failed", found + self._excess, irreversible=True, rows=rows)
        depends_on_more = low < least or most < math.inf or self._prerequisite
        if unseen_write and depends_on_more and self._verb != "refused" and any(t.writes for t in self._tools.values()):
            return Answer("inconclusive", f"{found}. But {unseen_write}", rows=rows)
        if high < least:
            return Answer("failed", found + self._nearest.reason, rows=rows + self._nearest.rows)
        if low < least or high > most:
            return Answer("inconclusive", f"{found}. {self._in_doubt.explained()}", rows=rows)
        if self._maybe_early:
            reason = f"{self._name} may have been {too_early} ({self._maybe_early}). {self._maybe_early.explained()}"
            return Answer("inconclusive", reason, rows=[*self._maybe_early.first, self._maybe_early.first_doubt[1]])
        return Answer("passed", found, rows=rows)

    def _counts(self, call: Call) -> Match:
        if self._check.turn not in (None, turn_of(call.row)):
            return NO
        if self._verb == "refused" and call.row.outcome is not Outcome.REFUSED:
            return NO
        if not (act := self._is_act(call)) or not self._conditions:
            return act
        arguments = matcher.match(call.arguments, self._conditions)
        # The arguments show how often a call may act, even if its route is unknown.
        return Match(act.truth, act.doubt) & arguments

    def _is_act(self, call: Call) -> Match:
        """A call counts once, however many of the tools it might be."""
        is_act_of = call.is_commit_of if self._verb == "committed" else call.is_attempt_at
        if call.tool and call.tool_is_certain:
            return is_act_of(call.tool) if call.tool.name in self._tools else NO
        return max(map(is_act_of, self._tools.values()), key=lambda act: (act.truth, act.most), default=NO)

    def _count(self, call: Call, counts: Match, act: int) -> None:
        """An `act` goes by the id of its first row."""
        in_order = self._prerequisite.precedes(call) if self._prerequisite else Truth.YES
        if in_order is not Truth.YES:
            self._note_early(call, counts, in_order)
        # A call that came too early cannot help to reach the count: if it counts at all, the check fails.
        if not in_order:
            return
        self._most += counts.most
        if call.row.idempotency_key:
            self._keyed_acts.add(act)
        if counts.doubt:
            self._in_doubt.add_doubt(call.row.id, counts.doubt)
        if counts.truth is Truth.YES:
            self._sure.add(call.row.id)
            if len(self._sure) == self._limit + 1:
                self._excess = self._nearest.fields_of(call)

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
        what = f"{self._name} with these arguments" if self._conditions else self._name
        found = f"{what} was {self._verb} {count} {'time' if count == 1 else 'times'}"
        if self._check.turn:
            found += f" in turn {self._check.turn}"
        if self._sure:
            found += f" ({self._sure})"
        if self._repeats:
            found += f", and safely repeated with the same idempotency key ({self._repeats})"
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
