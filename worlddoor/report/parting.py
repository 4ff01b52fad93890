"""Finds the first call at which two trials of a scenario part."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sealing.config.checks import TASK
from sealing.formats.records import Row
from sealing.formats.results import Result
from worlddoor.bundle import Bundle
from worlddoor.grading import subjects
from worlddoor.report.text import cut

MAX_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Step:
    """A call, less what differs in every trial: its time, its idempotency key and the body of its answer."""

    caller: str
    tool: str
    arguments: Mapping[str, str]
    """Each value as JSON."""
    ending: str
    id: int = field(compare=False)
    shown: str = field(compare=False)

    def __str__(self) -> str:
        return f"{self.caller} {self.tool} {cut(self.shown, MAX_CHARACTERS)}: {self.ending} (row {self.id})"


@dataclass(frozen=True, slots=True)
class Parting:
    shared: int
    """How many calls both trials had made by then."""
    old: Step | None
    new: Step | None


def steps(bundle: Bundle) -> list[Step]:
    """The calls of the agent and its workers."""
    result = bundle.result()
    return [_step(row, result) for row in bundle.rows() if TASK in subjects.of(row)]


def made_anew(trials: Sequence[Sequence[Step]]) -> set[tuple[str, str]]:
    """Each tool and argument that several of these trials gave, and no two alike, such as a request's id."""
    given = [{(step.tool, name, value) for step in trial for name, value in step.arguments.items()} for trial in trials]
    names = Counter(name for own in given for name in {each[:2] for each in own})
    shared = {each[:2] for each, times in Counter(each for own in given for each in own).items() if times > 1}
    return {name for name, times in names.items() if times > 1} - shared


def first(old: Sequence[Step], new: Sequence[Step], ignored: Collection[tuple[str, str]] = ()) -> Parting | None:
    """Each caller's calls are compared in their own order, since workers that run at once interleave by chance.

    The `ignored` arguments count only if nothing else differs.
    """
    if ignored and (found := first(_without(ignored, old), _without(ignored, new))):
        return found
    (old_at, old_step), (new_at, new_step) = _unmatched(old, new), _unmatched(new, old)
    return Parting(min(old_at, new_at), old_step, new_step) if old_step or new_step else None


def _without(ignored: Collection[tuple[str, str]], trial: Sequence[Step]) -> list[Step]:
    return [
        replace(step, arguments={name: v for name, v in step.arguments.items() if (step.tool, name) not in ignored})
        for step in trial
    ]


def _unmatched(own: Sequence[Step], other: Sequence[Step]) -> tuple[int, Step | None]:
    theirs = defaultdict[str, deque[Step]](deque)
    for step in other:
        theirs[step.caller].append(step)
    for position, step in enumerate(own):
        if not theirs[step.caller] or theirs[step.caller].popleft() != step:
            return position, step
    return len(own), None


def _step(row: Row, result: Result) -> Step:
    key = tool.idempotency_key if (tool := result.tools.get(row.agent_tool or "")) else None
    arguments = {name: value for name, value in row.arguments.items() if key != f"argument:{name}"}
    ending = ", ".join(str(part) for part in (row.outcome, row.status, row.refusal_code, row.fault) if part)
    values = {name: json.dumps(value, sort_keys=True) for name, value in arguments.items()}
    shown = json.dumps(arguments, ensure_ascii=False, sort_keys=True)
    return Step(row.caller or "", row.agent_tool or f"{row.method} {row.path}", values, ending, row.id, shown)
