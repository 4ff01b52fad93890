"""A rule, with its selectors expanded and its conditions parsed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from door.callers import Caller
from door.matching.conditions import Condition


@dataclass(frozen=True, slots=True)
class After:
    tool: str
    same: Sequence[str]
    answer: Sequence[Condition]
    once: bool


@dataclass(frozen=True, slots=True)
class AtMost:
    calls: int
    per: Sequence[str]


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    tools: Sequence[str]
    callers: frozenset[Caller]
    enforced: bool
    where: Sequence[Condition]
    require: Sequence[Condition]
    after: After | None
    at_most: AtMost | None
    demands: Mapping[str, str]  # a sentence for each of `require`, `after` and `at_most` that it has


@dataclass(frozen=True, slots=True)
class ToolTraits:
    """What the rules need to know of a tool, apart from its route."""

    writes: bool
    declared: frozenset[str] = frozenset()  # the arguments that its schema names
    idempotency_key: str | None = None
    success: Sequence[Condition] = ()
