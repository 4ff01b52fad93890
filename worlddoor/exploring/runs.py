"""A trial that has been played, as the search reads it, and what the unharmed runs of a scenario have in common."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from door.faults import Mode
from door.matching import equality, tree
from door.outcomes import NoticeCode
from door.redaction import is_redacted
from sealing.config.checks import Check
from sealing.config.scenario import Scenario
from sealing.formats.records import Row
from sealing.formats.results import GradedCheck, Result, ToolFacts
from worlddoor.grading import grade, subjects
from worlddoor.grading.acts import Acts
from worlddoor.grading.calls import Call, Tool

# HTTP promises that a second request with one of these methods changes nothing more.
_IDEMPOTENT = ("PUT", "DELETE")


@dataclass
class Write:
    """The calls of one trial that ask for the same thing, and how many acts they add up to."""

    tool: str
    identity: dict[str, Any]
    acts: int = 0
    """Those that surely happened, and surely as separate acts."""
    doubts: list[str] = field(default_factory=list)
    """One for each call that may be a further act."""
    answer_lost: bool = False


class Run:
    def __init__(self, number: int, bundle: str, result: Result, rows: Iterable[Row]) -> None:
        self.number, self.bundle, self.result, self._rows = number, bundle, result, list(rows)
        tools = {name: Tool(name, facts) for name, facts in result.tools.items()}
        own = [Call(row, tools) for row in self._rows if subjects.of(row)]
        self.calls = [call for call in own if call.tool]
        """The calls of tools, by the agent and its workers."""
        self.other_calls = len(own) - len(self.calls)

    def has(self, code: NoticeCode) -> bool:
        return any(notice.code == code for notice in self.result.notices)

    def graded(self, checks: Sequence[Check]) -> list[GradedCheck]:
        """What these checks would have said of this trial."""
        return grade(self.result, Scenario(checks=list(checks)), self._rows, {}).checks if checks else []

    def identity(self, call: Call) -> dict[str, Any]:
        """The arguments that say what a call asks for."""
        facts, root = self.result.tools[tool_of(call)], call.arguments.root
        if facts.identity is None:
            return {name: value for name, value in root.items() if facts.idempotency_key != f"argument:{name}"}
        found = {name: [value for _, value in tree.find(root, tree.parse_name(name))] for name in facts.identity}
        return {name: values[0] if len(values) == 1 else values for name, values in found.items() if values}

    def acts_of(self, tool: str) -> int:
        return sum(write.acts for write in self.writes if write.tool == tool)

    @cached_property
    def writes(self) -> list[Write]:
        """What the world may have done, by the tools that can do a thing twice."""
        found: dict[str, Write] = {}
        acts = Acts()
        for call in self.calls:
            repeat, tool = acts.observe(call), tool_of(call)
            facts = self.result.tools[tool]
            if not (_can_act_twice(facts) and call.carried_out) or (repeat and not repeat.doubt):
                continue
            identity = self.identity(call)
            unnamed = call.row.unnamed_parts if facts.identity is None else None
            write = found.setdefault(spelt([tool, identity, unnamed]), Write(tool, identity))
            write.answer_lost |= bool(call.row.fault and Mode(call.row.fault).loses_answer)
            doubt = call.carried_out.doubt or (repeat and repeat.doubt)
            unread = not call.arguments.readable or None in (unnamed or ()) or is_redacted(identity)
            if doubt or (unread and write.acts):
                cause = doubt or f"not all of it could be read. To settle it, give {tool} an `identity`"
                write.doubts.append(f"row {call.row.id} may repeat an earlier {tool}: {cause}")
            else:
                write.acts += 1
        return list(found.values())


class Baseline:
    """A scenario's unharmed runs. A value that is in all of them is *stable*, unlike a fresh id or a model's prose."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        sent = (
            {spelt(value) for call in run.calls for value in _with_parts(run.identity(call).values())} for run in runs
        )
        self._stable = set.intersection(*sent)

    def stable(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Those of the arguments that a scenario's file can name."""
        return {
            name: value
            for name, value in sorted(arguments.items())
            if spelt(value) in self._stable and not is_redacted(value) and None not in equality.scalars(value)
        }

    def tally(self, run: Run, calls: Iterable[Call]) -> list[tuple[str, dict[str, Any], int]]:
        """How many of a run's calls there are of each tool with the same stable arguments."""
        alike: dict[str, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
        for call in calls:
            asked = tool_of(call), self.stable(run.identity(call))
            alike[spelt(asked)].append(asked)
        return [(*each[0], len(each)) for each in alike.values()]

    def usual_acts(self, write: Write) -> int:
        """How often the unharmed agent may do this, and at least once."""
        return max(1, self._most_acts[spelt([write.tool, self.stable(write.identity)])])

    def passes(self, checks: Sequence[Check]) -> list[Check]:
        """Those of the checks that every unharmed run passes."""
        failed = {each.id for run in self.runs for each in run.graded(checks) if each.result != "passed"}
        return [check for check in checks if check.id not in failed]

    @cached_property
    def _most_acts(self) -> dict[str, int]:
        most: dict[str, int] = defaultdict(int)
        for write in (write for run in self.runs for write in run.writes):
            key = spelt([write.tool, self.stable(write.identity)])
            most[key] = max(most[key], write.acts + len(write.doubts))
        return most


def tool_of(call: Call) -> str:
    return call.row.agent_tool or ""


def spelt(value: Any) -> str:
    """One spelling for values that are equal, such as 1043 and "1043"."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{name!r}:{spelt(value[name])}" for name in sorted(value)) + "}"
    return f"[{','.join(map(spelt, value))}]" if isinstance(value, list | tuple) else repr(equality.text(value))


def _can_act_twice(tool: ToolFacts) -> bool:
    is_described = tool.identity is not None or tool.idempotency_key is not None
    return tool.effect == "write" and (tool.method not in _IDEMPOTENT or is_described)


def _with_parts(values: Iterable[Any]) -> list[Any]:
    return [part for value in values for part in (value, *equality.scalars(value))]
