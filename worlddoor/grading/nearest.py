"""Says why a check on tools failed: what the call that came nearest lacks, or what a forbidden call had."""

from typing import Any

from door.matching import conditions, matcher, tree
from door.outcomes import Outcome
from sealing.config.checks import Check
from worlddoor.grading import differences
from worlddoor.grading.calls import Call, turn_of


class NearestCall:
    """Of the calls of a check's tools that did not count, the first with the fewest fields that differ."""

    def __init__(self, check: Check) -> None:
        self._check = check
        self._fields = [
            (name, wanted, parse({name: wanted}))
            for parse, table in ((conditions.equal_to, check.arguments), (conditions.parse, check.where or {}))
            for name, wanted in sorted(table.items())
        ]
        self._distance = (len(self._fields) + 1, True)
        self.rows: list[int] = []
        self.reason = ""

    def observe(self, call: Call) -> None:
        differing = [
            differences.beside(name, _found(call, name), wanted)
            for name, wanted, own in self._fields
            if not matcher.match(call.arguments, own)
        ]
        if (distance := (len(differing), not call.carried_out)) < self._distance:
            self._distance, self.rows = distance, [call.row.id]
            why = differences.listed(differing) or self._why_else(call)
            self.reason = f". The nearest call is row {call.row.id}{self._tool_of(call)}: {why}"

    def fields_of(self, call: Call) -> str:
        """What a call that counted had, where the check alone does not say."""
        found = ", ".join(f"{name} {differences.show(_found(call, name))}" for name in sorted(self._check.where or ()))
        if not self._check.tools:
            return found and f". Row {call.row.id} has {found}"
        return f". Row {call.row.id} is {call.row.agent_tool}" + (found and f", with {found}")

    def _tool_of(self, call: Call) -> str:
        return f", {call.row.agent_tool}" if self._check.tools else ""

    def _why_else(self, call: Call) -> str:
        row = call.row
        if not matcher.match(call.arguments, [condition for *_, own in self._fields for condition in own]):
            return "no one item of it has all the wanted values"
        if self._check.turn not in (None, turn_of(row)):
            return f"it came in turn {turn_of(row)}"
        if self._check.expect == "refused":
            return "the door did not refuse it"
        if row.outcome is Outcome.REFUSED:
            return f"the door refused it ({row.refusal_code})"
        if row.outcome is Outcome.FAULTED:
            return f"a fault answered it ({row.fault})"
        if row.outcome is Outcome.COMMITTED:
            return "its answer does not meet the tool's `success`"
        return f"the world answered {row.world_status or 'nothing'}"


def _found(call: Call, name: str) -> Any:
    path = tree.parse_name(name)
    values = [value for _, value in tree.find(call.arguments.root, path)]
    return (values if tree.ANY_ITEM in path else values[0]) if values else differences.ABSENT
