"""The contract's `[[rules]]`, as people write them."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from door.callers import Caller
from door.matching import conditions
from door.rules import wording
from door.rules.rule import After, AtMost, Rule
from sealing.config.documents import Conditions, Document, Selectors

Names = Annotated[list[Annotated[str, Field(min_length=1)]], Field(max_length=8)]
RuleMode = Literal["enforce", "observe"]


class AfterEntry(Document):
    tool: str
    """A call of this tool must have committed, and its caller must have had the answer."""
    same: Names = Field(default=[])
    """Arguments that the two calls must have in common."""
    answer: Conditions | None = None
    """Conditions on that answer, such as `{ approved = true }`."""
    once: bool = False
    """Each such call allows only one."""


class AtMostEntry(Document):
    calls: Annotated[int, Field(ge=0, lt=2**31)]
    per: Names = Field(default=[])
    """Count separately for each value of these arguments."""


class RuleEntry(Document):
    id: str
    tools: Selectors
    callers: Annotated[list[str], Field(min_length=1)] | None = None
    """`agent`, `worker:<id>` or `actor:<id>`. Absent: the agent and its workers."""
    where: Conditions | None = None
    """Which calls the rule is about. Absent: all of them."""
    require: Conditions | None = None
    """Conditions that the call's arguments must meet."""
    after: AfterEntry | None = None
    at_most: AtMostEntry | None = None
    mode: RuleMode = "enforce"
    """`observe` lets a call that breaks the rule through, and fails the trial."""

    @property
    def most_calls(self) -> int | None:
        if self.after and self.after.once:
            return 1
        return self.at_most.calls if self.at_most else None

    def covered(self, callers: Sequence[Caller]) -> list[Caller]:
        return [each for each in callers if (str(each) in self.callers if self.callers else each.under_test)]

    def build(self, tools: Sequence[str], callers: Sequence[Caller]) -> Rule:
        after, limit, subject = self.after, self.at_most, wording.subject(self.where or {})
        return Rule(
            id=self.id,
            tools=tools,
            callers=frozenset(self.covered(callers)),
            enforced=self.mode == "enforce",
            where=conditions.parse(self.where or {}),
            require=conditions.parse(self.require or {}),
            after=After(after.tool, after.same, conditions.parse(after.answer or {}), after.once) if after else None,
            at_most=AtMost(limit.calls, limit.per) if limit else None,
            demands={part: f"{subject} {demand}" for part, demand in self._demands().items()},
        )

    def summary(self) -> str:
        return f"{wording.subject(self.where or {}, self.tools)} {'; it '.join(self._demands().values())}"

    def _demands(self) -> dict[str, str]:
        after, limit = self.after, self.at_most
        demands = {
            "require": self.require and wording.require(self.require),
            "after": after and wording.after(after.tool, after.same, after.answer or {}, once=after.once),
            "at_most": limit and wording.at_most(limit.calls, limit.per),
        }
        return {part: demand for part, demand in demands.items() if isinstance(demand, str)}
