"""Which of a run's calls are worth breaking, and how to name each so that a fault finds it in the next run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from door.matching import conditions, matcher
from door.matching.truth import Truth
from door.outcomes import Outcome
from worlddoor.exploring.runs import Baseline, Run, spelt, tool_of
from worlddoor.grading.calls import Call

MOST_ALIKE = 3
_MOST_CONDITIONS = 3
_WORD = re.compile(r"\S{1,64}")


@dataclass(frozen=True)
class Target:
    """The `number`th call of a tool, by one caller, that has these arguments."""

    tool: str
    caller: str
    where: tuple[tuple[str, Any], ...]
    number: int
    writes: bool


@dataclass(frozen=True)
class Sighting:
    """A target, and the call that it was in one run."""

    target: Target
    call: Call
    likeness: tuple[object, ...]
    """Equal for calls that the agent probably makes from one place in its code."""


def sightings(run: Run, baseline: Baseline) -> list[Sighting]:
    """Every call that a fault could reach, in order."""
    names, written, found = _telling_names(run, baseline), frozenset[str](), []
    having: dict[tuple[str, str, str], set[int]] = defaultdict(set)  # the rows so far with each argument, or ""
    for call in (call for call in run.calls if call.row.outcome is not Outcome.REFUSED):
        tool, caller, identity = tool_of(call), call.row.caller or "", run.identity(call)
        for argument in ("", *map(spelt, identity.items())):
            having[tool, caller, argument].add(call.row.id)
        where = _where(call, {name: v for name, v in baseline.stable(identity).items() if name in names[tool]})
        first, *others = [having[tool, caller, spelt(argument)] for argument in where] or [having[tool, caller, ""]]
        number = len(first.intersection(*others) if others else first)
        target = Target(tool, caller, where, number, call.effect == "write")
        found.append(Sighting(target, call, (tool, caller, frozenset(identity), written)))
        if target.writes and call.carried_out:
            written |= {tool}
    return found


def unalike(seen: Iterable[Sighting]) -> Iterator[Sighting]:
    """Of many calls that are alike, the first ones and the last: a loop seldom treats its middle otherwise."""
    alike: dict[object, list[Sighting]] = defaultdict(list)
    for sighting in seen:
        alike[sighting.likeness].append(sighting)
    for each in alike.values():
        yield from each if len(each) <= MOST_ALIKE else [*each[: MOST_ALIKE - 1], each[-1]]


def _telling_names(run: Run, baseline: Baseline) -> dict[str, set[str]]:
    """For each tool, the arguments that say which thing a call is about. A mended agent may well change the others."""
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for each in (*baseline.runs, run):
        for call in each.calls:
            for name, value in each.identity(call).items():
                values[tool_of(call), name].add(spelt(value))
    names: dict[str, set[str]] = defaultdict(set)
    for (tool, name), spellings in values.items():
        facts = run.result.tools[tool]
        in_path = any(f"{{{name}{end}" in (facts.route or "") for end in ("}", "+}"))
        if len(spellings) > 1 or in_path or facts.identity is not None:
            names[tool].add(name)
    return names


def _where(call: Call, arguments: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    """A few of the arguments that are numbers or single words, if the door would surely find them in this call."""
    plain = [(name, v) for name, v in arguments.items() if isinstance(v, int | float | str) and _WORD.fullmatch(str(v))]
    where = tuple(plain[:_MOST_CONDITIONS])
    return where if matcher.match(call.arguments, conditions.equal_to(dict(where))).truth is Truth.YES else ()
