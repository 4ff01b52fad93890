"""Writes a first scenario from an observed trial. Each check is tried on that trial, and kept only if it passes."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from door.redaction import is_redacted
from sealing.config.checks import TASK
from sealing.config.scenario import Scenario
from sealing.errors import InputError
from sealing.formats.records import Row
from sealing.formats.results import Result, ToolFacts, Verdict
from worlddoor.bundle import Bundle
from worlddoor.grading import grade, subjects

MOST_ARGUMENTS, MOST_CALLS_OF_A_TOOL, MOST_TOOLS = 5, 5, 100
LONGEST_VALUE = 40

# Text that another run would hardly repeat: a sentence, a time of day, or a long random id.
_UNSTEADY = re.compile(r"\s.*\s|\d\d:\d\d|[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{24}", re.IGNORECASE | re.DOTALL)
# A shorter id, a date or a timestamp. The agent may have made it up, unless it read it first.
_ID = re.compile(r"(?=.*\d)\S{8,}|[0-9a-f]{8,}")
_PLAIN_NAME = re.compile(r"[\w-]+")

Check = dict[str, Any]


class _Sources:
    """Where the agent can have found a value, other than by making it up."""

    def __init__(self, setup: dict[str, Any], result: Result, calls: Sequence[Row]) -> None:
        self._given = "\0".join(_leaves([setup.get(key) for key in ("input", "turns", "fixture")]))
        reads = {tool for tool, facts in result.tools.items() if facts.effect == "read"}
        # An id that a write's answer told first may be new in every trial.
        first = {value: row for row in reversed(calls) for value in _leaves(row.result)}
        self._read_at = {value: row.id for value, row in first.items() if row.agent_tool in reads}

    def would_repeat(self, value: str, row: Row) -> bool:
        was_read = self._read_at.get(value, row.id) < row.id
        return (not _UNSTEADY.search(value) and (was_read or not _ID.fullmatch(value))) or value in self._given


def scenario(bundle: Bundle, name: str) -> dict[str, Any]:
    """The trial's own input and set-up, with checks that ask for what it did. Raises InputError if none would pass."""
    result, rows = bundle.result(), list(bundle.rows())
    calls = [row for row in rows if TASK in subjects.of(row)]
    setup = _setup(bundle, result, name)

    def graded(checks: Sequence[Check]) -> Result:
        facts = result.model_copy(update={"obscured_checks": []})
        return grade(facts, Scenario.model_validate(setup | {"checks": list(checks)}), rows, {})

    wanted = list(_numbered(_candidates(result, calls, _Sources(setup, result, calls))))
    findings = zip(wanted, graded(wanted).checks, strict=True)
    checks = [check for check, finding in findings if finding.result == "passed"]
    if not calls:
        raise InputError(f"{bundle.folder}: no call came through the door in this trial, so there is nothing to check")
    if (final := graded(checks)).verdict is not Verdict.PASSED:
        cause = final.reason if checks or result.verdict is Verdict.FAILED else _cause(graded(wanted))
        raise InputError(f"{bundle.folder}: this trial would pass no scenario that checks its calls: {cause}")
    return setup | {"checks": checks}


def _setup(bundle: Bundle, result: Result, name: str) -> dict[str, Any]:
    own = {key: value for key, value in bundle.scenario().document().items() if key not in ("name", "checks")}
    # What a simulated user said is replayed, so that no command is taken from a bundle.
    if own.pop("user_command", None):
        own = {key: value for key, value in own.items() if key not in ("input", "max_turns")}
        own["turns"] = [message.content for message in result.transcript if message.role == "user"]
    return {"name": name} | ({} if "turns" in own else {"input": ""}) | own


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


def _cause(result: Result) -> str:
    return result.reason if result.checks else "none of them is a tool of the contract"


def _candidates(result: Result, calls: Sequence[Row], sources: _Sources) -> Iterator[Check]:
    committed, attempted = defaultdict[str, list[Row]](list), {row.agent_tool for row in calls}
    for row in calls:
        if row.agent_tool in result.tools and row.outcome == "committed":
            committed[row.agent_tool or ""].append(row)
    for tool, rows in list(committed.items())[:MOST_TOOLS]:
        if result.tools[tool].effect == "write":
            yield from _writes(tool, result.tools[tool], rows, sources)
        else:
            yield _check(f"calls_{tool}", tool, "committed", _steady(rows[0], result.tools[tool], sources))
    unused = [tool for tool, facts in result.tools.items() if facts.effect == "write" and tool not in committed]
    for tool in unused[:MOST_TOOLS]:
        yield _check(f"never_{tool}", tool, "not_committed" if tool in attempted else "not_attempted")


def _writes(tool: str, facts: ToolFacts, rows: Sequence[Row], sources: _Sources) -> Iterator[Check]:
    """Calls that share an idempotency key are one act."""
    acts = list({row.idempotency_key or row.id: row for row in rows}.values())
    alike = Counter(json.dumps(_steady(row, facts, sources), sort_keys=True) for row in acts)
    for arguments, times in alike.items() if len(alike) <= MOST_CALLS_OF_A_TOOL else ():
        if arguments != "{}":
            yield _check(f"calls_{tool}", tool, "committed", json.loads(arguments)) | {"times": times}
    yield _check(f"count_of_{tool}", tool, "committed") | {"times": len(acts)}


def _check(id: str, tool: str, expect: str, arguments: dict[str, Any] | None = None) -> Check:
    return {"id": id[:190], "tool": tool, "expect": expect} | ({"arguments": arguments} if arguments else {})


def _steady(row: Row, tool: ToolFacts, sources: _Sources) -> dict[str, Any]:
    """The arguments that the same task should give again."""
    steady = [
        (name, value)
        for name, value in row.arguments.items()
        if isinstance(value, str | int | float)
        and _PLAIN_NAME.fullmatch(name)
        and tool.idempotency_key != f"argument:{name}"
        and len(str(value)) <= LONGEST_VALUE
        and str(value).isprintable()
        and not is_redacted(value)
        and sources.would_repeat(str(value), row)
    ]
    return dict(steady[:MOST_ARGUMENTS])


def _numbered(checks: Iterator[Check]) -> Iterator[Check]:
    seen = Counter[str]()
    for check in checks:
        seen[id := check["id"]] += 1
        yield check | {"id": id if seen[id] == 1 else f"{id}.{seen[id]}"}
