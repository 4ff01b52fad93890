"""Checks on the world's last snapshot, and the differences between the first snapshot and the last."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import orjson
from jsonpointer import JsonPointer, escape

from door.matching.times import Time
from door.matching.truth import Doubt, Truth
from door.redaction import MARK, is_redacted
from sealing.formats.results import Reference, StateChange
from worlddoor.grading import differences
from worlddoor.grading.answers import REDACTION_CURE, Answer
from worlddoor.grading.differences import ABSENT
from worlddoor.grading.size_limit import SizeLimit

Pointers = Sequence[list[str]]
"""JSON Pointers, each as its parts below some place."""

_INDEX = re.compile("0|[1-9][0-9]{0,17}")


class _Difference(NamedTuple):
    """Either value may be ABSENT. There can be millions, so one is worded or recorded only when it is shown."""

    pointer: str
    before: Any
    after: Any

    def __str__(self) -> str:
        """For a change from what was wanted to what was found."""
        return differences.beside(_place(self.pointer), self.after, self.before)

    def as_change(self) -> StateChange:
        if self.before is ABSENT:
            return StateChange(pointer=self.pointer, change="added", after=self.after)
        if self.after is ABSENT:
            return StateChange(pointer=self.pointer, change="removed", before=self.before)
        return StateChange(pointer=self.pointer, change="changed", before=self.before, after=self.after)


def check(wanted: Mapping[str, Any], snapshot: Any) -> Answer:
    answer = Answer("passed", "the snapshot holds every wanted value")
    wrong: list[Iterable[_Difference]] = []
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
    if reason := differences.listed(changed):
        return Answer("failed", f"the state changed elsewhere: {reason}")
    return _unless_redacted(Answer("passed", "nothing else changed"), after, skipped)


def like(reference: Reference, snapshot: Any, ignored: Iterable[str]) -> Answer:
    # If the reference's writes outlived its world, an agent that did nothing would end like it.
    if (pointer := reference.start_differs_at) is not None:
        cause = f"the reference's world and the agent's differed at {_place(pointer[:100])} before any call"
        cure = f'have a `reset` hook restore it, or add "{general(pointer)}" to `hooks.ignore` if it changes by itself'
        return Answer("inconclusive", str(Doubt(cause, cure)))
    skipped = _parts(ignored)
    if reason := differences.listed(_unlike(snapshot, reference.state, skipped)):
        return Answer("failed", f"the state is unlike the reference's: {reason}")
    return _unless_redacted(Answer("passed", "the state is like the reference's"), snapshot, skipped)


def first_change(before: Any, after: Any, ignored: Iterable[str]) -> str | None:
    """Its pointer. Without both snapshots, none is known."""
    if before is None or after is None:
        return None
    return next((difference.pointer for difference in _differences(before, after, _parts(ignored))), None)


def general(pointer: str) -> str:
    """What to suggest for `hooks.ignore`: the same place in every item."""
    return re.sub(r"/[0-9]+(?=/|$)", "/*", pointer[:100])


def changes(before: Any, after: Any, ignored: Iterable[str]) -> tuple[list[StateChange], int]:
    """As many differences as fit in a result, and how many more there are. Without both snapshots, none is known."""
    listed: list[StateChange] = []
    if before is None or after is None:
        return listed, 0
    limit, found = SizeLimit(), _differences(before, after, _parts(ignored))
    for difference in found:
        if not limit.add(listed, difference.as_change()):
            return listed, 1 + sum(1 for _ in found)
    return listed, 0


def _unlike(found: Any, wanted: Any, ignored: Pointers = (), pointer: str = "") -> Iterator[_Difference]:
    for difference in _differences(wanted, found, ignored, pointer):
        one, other = Time.parse(difference.before), Time.parse(difference.after)
        if not (one and other and one.equals(other) is Truth.YES):
            yield difference


def _only_holds(allowed: Pointers, difference: _Difference) -> bool:
    """Whether a list or table came or went with nothing in it but allowed parts. Many worlds leave out an empty one."""
    pointer, before, after = difference
    holder = after if before in (None, ABSENT) else before if after in (None, ABSENT) else None
    if not isinstance(holder, dict | list) or not (below := reduce(_below, JsonPointer(pointer).parts, allowed)):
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
        if isinstance(value, dict) and part not in value and is_redacted(list(value)):
            return MARK
        if isinstance(value, list) and _INDEX.fullmatch(part) and int(part) < len(value):
            value = value[int(part)]
        else:
            value = value.get(part, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def _differences(before: Any, after: Any, ignored: Pointers = (), pointer: str = "") -> Iterator[_Difference]:
    if [] in ignored:
        return
    if isinstance(before, dict | list) and type(before) is type(after):
        old, new = _members(before), _members(after)
        for key in old | new:
            if not _is_surely_same(one := old.get(key, ABSENT), other := new.get(key, ABSENT)):
                yield from _differences(one, other, _below(ignored, key), f"{pointer}/{escape(key)}")
    elif before != after or isinstance(before, bool) != isinstance(after, bool):  # to Python, True is 1
        yield _Difference(pointer, before, after)


def _is_surely_same(one: Any, other: Any) -> bool:
    """Spares the walk through most of a snapshot. Equal values are compared as text too, since True is 1."""
    return bool(one == other) and orjson.dumps(one) == orjson.dumps(other)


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
