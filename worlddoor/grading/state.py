"""Checks on the world's last snapshot, and the differences between the first snapshot and the last."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain
from typing import Any

from jsonpointer import JsonPointer, escape

from door.matching.times import Time
from door.matching.truth import Doubt, Truth
from door.redaction import MARK, is_redacted
from sealing.formats.results import StateChange
from worlddoor.grading import differences
from worlddoor.grading.answers import REDACTION_CURE, Answer
from worlddoor.grading.differences import ABSENT
from worlddoor.grading.size_limit import SizeLimit

Pointers = Sequence[list[str]]
"""JSON Pointers, each as its parts below some place."""


def check(wanted: Mapping[str, Any], snapshot: Any) -> Answer:
    answer = Answer("passed", "the snapshot holds every wanted value")
    wrong: list[Iterable[str]] = []
    for pointer, value in sorted(wanted.items()):
        if is_redacted([pointer, found := _resolve(snapshot, pointer)]):
            cause = f"{_place(pointer)} holds redacted text, or may lie under a redacted key"
            answer = Answer("inconclusive", str(Doubt(cause, REDACTION_CURE)))
        else:
            wrong.append(_unlike(found, value, pointer=pointer))
    return Answer("failed", reason) if (reason := differences.listed(chain(*wrong))) else answer


def changes_only(allowed: Iterable[str], before: Any, after: Any, ignored: Iterable[str]) -> Answer:
    parts = _parts(allowed)
    skipped = parts + _parts(ignored)
    changed = (change for change in _differences(before, after, skipped) if not _only_holds(parts, change))
    if reason := differences.listed(map(_beside, changed)):
        return Answer("failed", f"the state changed elsewhere: {reason}")
    return _unless_redacted(Answer("passed", "nothing else changed"), after, skipped)


def changes(before: Any, after: Any, ignored: Iterable[str]) -> tuple[list[StateChange], int]:
    """As many differences as fit in a result, and how many more there are. Without both snapshots, none is known."""
    listed: list[StateChange] = []
    if before is None or after is None:
        return listed, 0
    limit, skipped = SizeLimit(), _parts(ignored)
    return listed, sum(not limit.add(listed, change) for change in _differences(before, after, skipped))


def _unlike(found: Any, wanted: Any, ignored: Pointers = (), pointer: str = "") -> Iterator[str]:
    for change in _differences(wanted, found, ignored, pointer):
        one, other = Time.parse(change.before), Time.parse(change.after)
        if not (one and other and one.equals(other) is Truth.YES):
            yield _beside(change)


def _beside(change: StateChange) -> str:
    """For a change from what was wanted to what was found."""
    found = ABSENT if change.change == "removed" else change.after
    return differences.beside(_place(change.pointer), found, ABSENT if change.change == "added" else change.before)


def _only_holds(allowed: Pointers, change: StateChange) -> bool:
    """Whether a list or table came or went with nothing in it but allowed parts. Many worlds leave out an empty one."""
    holder = change.after if change.before is None else change.before if change.after is None else None
    below = reduce(_below, JsonPointer(change.pointer).parts, allowed)
    if not below or not isinstance(holder, dict | list):
        return False
    return all(_only_holds(below, inner) for inner in _differences(type(holder)(), holder, below))


def _unless_redacted(passed: Answer, snapshot: Any, ignored: Pointers) -> Answer:
    """Two texts that differ look the same once they are redacted."""
    if (pointer := next(_redacted(snapshot, ignored), None)) is None:
        return passed
    cure = "add it to `hooks.ignore`, or leave it out of the snapshot"
    return Answer("inconclusive", str(Doubt(f"{_place(pointer)} holds redacted text, which may differ", cure)))


def _redacted(value: Any, ignored: Pointers, pointer: str = "") -> Iterator[str]:
    if [] in ignored:
        return
    if MARK in pointer or (isinstance(value, str) and MARK in value):
        yield pointer
    elif is_redacted(value):
        for key, member in _members(value).items():
            yield from _redacted(member, _below(ignored, key), f"{pointer}/{escape(key)}")


def _resolve(value: Any, pointer: str) -> Any:
    # The library's own walk would index into a string.
    for part in JsonPointer(pointer).parts:
        members = _members(value)
        if part not in members and is_redacted(list(members)):
            return MARK
        value = members.get(part, ABSENT)
    return value


def _differences(before: Any, after: Any, ignored: Pointers = (), pointer: str = "") -> Iterator[StateChange]:
    if [] in ignored:
        return
    if before is ABSENT:
        yield StateChange(pointer=pointer, change="added", after=after)
    elif after is ABSENT:
        yield StateChange(pointer=pointer, change="removed", before=before)
    elif isinstance(before, dict | list) and type(before) is type(after):
        old, new = _members(before), _members(after)
        for key in old | new:
            below = _below(ignored, key)
            yield from _differences(old.get(key, ABSENT), new.get(key, ABSENT), below, f"{pointer}/{escape(key)}")
    elif before != after or isinstance(before, bool) != isinstance(after, bool):  # to Python, True is 1
        yield StateChange(pointer=pointer, change="changed", before=before, after=after)


def _members(value: Any) -> dict[str, Any]:
    """What a pointer can name in a value, in an order that does not depend on how the value was stored."""
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return dict(sorted(value.items())) if isinstance(value, dict) else {}


def _parts(pointers: Iterable[str]) -> list[list[str]]:
    return [JsonPointer(pointer).parts for pointer in pointers]


def _below(pointers: Pointers, key: str) -> Pointers:
    return [parts[1:] for parts in pointers if parts and parts[0] in (key, "*")]


def _place(pointer: str) -> str:
    return pointer or "the snapshot"
