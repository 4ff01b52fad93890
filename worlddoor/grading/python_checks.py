"""Checks written in Python: what they are given, what they may return, and how they are run."""

import sys
import traceback
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from types import ModuleType
from typing import Any

from door.matching.truth import Doubt
from door.redaction import is_redacted
from sealing.config.checks import Check
from sealing.formats.records import Row
from sealing.formats.results import Message
from worlddoor.grading.answers import REDACTION_CURE, Answer


@dataclass(frozen=True, slots=True, kw_only=True)
class TrialRecord:
    """What a Python check is given. Each check has its own copy. Build one by keyword to test a check."""

    calls: list[Row] = field(default_factory=list)
    """The calls of the check's subject, refused ones too, in order of admission."""
    reply: str = ""
    """What the agent answered. If the check has a `turn`, this and `calls` are that turn's."""
    transcript: list[Message] = field(default_factory=list)
    """The whole conversation, each message with its `role` and `content`. Empty if there was none."""
    state_before: Any = None
    """The world's snapshot before the agent ran, or None if there is none."""
    state_after: Any = None
    """The world's snapshot after the agent ran, or None if there is none."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    """What a Python check may return in place of a bool. `passed=None` is inconclusive."""

    passed: bool | None
    reason: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.passed, bool | None):
            raise TypeError(f"passed must be True, False or None, not {type(self.passed).__name__}")
        if not isinstance(self.reason, str):
            raise TypeError(f"reason must be a str, not {type(self.reason).__name__}")

    def __bool__(self) -> bool:
        """True only for a pass, so that `first(record) and second(record)` cannot lose a failure."""
        return self.passed is True


def run(check: Check, sources: Mapping[str, bytes], record: TrialRecord, doubts: Mapping[str, str]) -> Answer:
    """Run the check's function, in the child of a `TimeLimit`, which has its own copy of the record.

    `doubts` says, by field of the record, why a check that reads it cannot be trusted.
    """
    read: set[str] = set()
    met: set[str] = set()
    answer = _call(check, sources, _watched(record, read, met))
    met |= {doubts[name] for name in read & doubts.keys()}
    if met and answer.result != "unmeasured":
        return Answer("inconclusive", f"{min(met)}. Otherwise {answer.result}: {answer.reason}")
    return replace(answer, read_calls="calls" in read)


def _watched(record: TrialRecord, read: set[str], met: set[str]) -> TrialRecord:
    """A record that adds to `read` each field that is read, and to `met` a doubt for each redacted row that is read."""

    class WatchedRecord(TrialRecord):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

    class WatchedRow(Row):
        def __getattribute__(self, name: str) -> Any:
            value = super().__getattribute__(name)
            # Code that prints or dumps the whole row reads its `__dict__`.
            if (name == "__dict__" or name in Row.model_fields) and is_redacted(value):
                met.add(str(Doubt(f"the check read redacted text in row {self.id}", REDACTION_CURE)))
            return value

    calls = [WatchedRow.model_construct(**dict(row)) if is_redacted(row) else row for row in record.calls]
    given: dict[str, Any] = {each.name: getattr(record, each.name) for each in fields(record)}
    given["calls"] = calls
    return WatchedRecord(**given)


def _call(check: Check, sources: Mapping[str, bytes], record: TrialRecord) -> Answer:
    file, _, function = (check.python or "").rpartition(":")
    if file not in sources:
        return Answer("unmeasured", f"{file} is not among the trial's check files")
    # Dataclasses look their module up by name.
    name = f"worlddoor_check_{uuid.uuid4().hex}"
    module = sys.modules[name] = ModuleType(name)
    problem = f"{file} did not load"
    try:
        exec(compile(sources[file], file, "exec", dont_inherit=True), vars(module))
        if not callable(own := vars(module).get(function)):
            return Answer("unmeasured", f"{file} has no function {function}")
        problem = f"{function} raised"
        return _answer(function, own(record, **check.params))
    except BaseException as error:  # noqa: BLE001 - sys.exit() and pytest.fail() raise no Exception
        return Answer("unmeasured", f"{problem}: {_describe(error, file)}".replace(f"{name}.", ""))
    finally:
        sys.modules.pop(name, None)


def _answer(function: str, returned: object) -> Answer:
    if isinstance(returned, bool):
        returned = CheckResult(returned)
    if not isinstance(returned, CheckResult):
        return Answer("unmeasured", f"{function} returned {type(returned).__name__}, not a bool or a CheckResult")
    reason = returned.reason or f"{function} returned {returned.passed}"
    return Answer("inconclusive" if returned.passed is None else "passed" if returned else "failed", reason)


def _describe(error: BaseException, file: str) -> str:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    place = f"line {lines[-1]}: " if lines else ""
    return place + "".join(traceback.format_exception_only(error))
