"""Finds the first call at which two trials of a scenario part."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from door.callers import AGENT
from sealing.formats.records import Row
from sealing.formats.results import Result
from worlddoor.bundle import Bundle
from worlddoor.grading.subjects import WORKER
from worlddoor.report.text import cut

MAX_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Step:
    """A call, less what differs in every trial: its time, its idempotency key and the body of its answer."""

    tool: str
    arguments: str
    ending: str
    id: int = field(compare=False)
    order: int = field(compare=False)
    """How many calls of any caller came before it."""

    def __str__(self) -> str:
        return f"{self.tool} {cut(self.arguments, MAX_CHARACTERS)}: {self.ending} (row {self.id})"


@dataclass(frozen=True, slots=True)
class Parting:
    caller: str
    number: int
    """Among that caller's calls, from 1."""
    old: Step | None
    new: Step | None

    @property
    def order(self) -> int:
        return min(step.order for step in (self.old, self.new) if step)


Steps = dict[str, list[Step]]


def steps(bundle: Bundle) -> Steps:
    """By caller, since workers that run at once interleave by chance."""
    result, found = bundle.result(), defaultdict[str, list[Step]](list)
    rows = (row for row in bundle.rows() if row.caller == str(AGENT) or (row.caller or "").startswith(WORKER))
    for order, row in enumerate(rows):
        found[row.caller or ""].append(_step(row, result, order))
    return found


def first(old: Steps, new: Steps) -> Parting | None:
    callers = sorted(old.keys() | new.keys())
    partings = (parting for c in callers for parting in _of_caller(c, old.get(c, ()), new.get(c, ())))
    return min(partings, key=lambda parting: parting.order, default=None)


def _of_caller(caller: str, old: Sequence[Step], new: Sequence[Step]) -> Iterator[Parting]:
    for number, (before, after) in enumerate(zip_longest(old, new), 1):
        if before != after:
            yield Parting(caller, number, before, after)
            return


def _step(row: Row, result: Result, order: int) -> Step:
    tool = result.tools.get(row.agent_tool or "")
    key = tool and tool.idempotency_key
    arguments = {name: value for name, value in row.arguments.items() if key != f"argument:{name}"}
    ending = ", ".join(str(part) for part in (row.outcome, row.status, row.refusal_code, row.fault) if part)
    text = json.dumps(arguments, ensure_ascii=False, sort_keys=True)
    return Step(row.agent_tool or f"{row.method} {row.path}", text, ending, row.id, order)
