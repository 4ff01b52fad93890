"""Checks on the world's last snapshot, and the differences between the first snapshot and the last."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jsonpointer import JsonPointer, escape

from door.matching.times import Time
from door.matching.truth import Doubt, Truth
from door.redaction import MARK, is_redacted
from sealing.formats.results import StateChange
from worlddoor.grading.answers import REDACTION_CURE, Answer
from worlddoor.grading.size_limit import SizeLimit

_ABSENT = object()


def check(wanted: Mapping[str, Any], snapshot: Any) -> Answer:
    answer = Answer("passed", "the snapshot holds every wanted value")
    for pointer, value in sorted(wanted.items()):
        found, place = _resolve(snapshot, pointer), pointer or "the snapshot"
        if is_redacted([pointer, found]):
            cause = f"{place} holds redacted text, or may lie under a redacted key"
            answer = Answer("inconclusive", str(Doubt(cause, REDACTION_CURE)))
        elif not all(map(_is_same_moment, _differences(found, value))):
            seen = "absent" if found is _ABSENT else _show(found)
            return Answer("failed", f"{place} is {seen}; wanted {_show(value)}")
    return answer


def changes(before: Any, after: Any, ignored: Iterable[str]) -> tuple[list[StateChange], int]:
    """As many differences as fit in a result, and how many more there are. Without both snapshots, none is known."""
    listed: list[StateChange] = []
    if before is None or after is None:
        return listed, 0
    limit, skipped = SizeLimit(), [JsonPointer(pointer).parts for pointer in ignored]
    return listed, sum(not limit.add(listed, change) for change in _differences(before, after, skipped))


def _is_same_moment(change: StateChange) -> bool:
    one, other = Time.parse(change.before), Time.parse(change.after)
    return bool(one and other and one.equals(other) is Truth.YES)


def _resolve(value: Any, pointer: str) -> Any:
    # The library's own walk would index into a string.
    for part in JsonPointer(pointer).parts:
        members = _members(value)
        if part not in members and is_redacted(list(members)):
            return MARK
        value = members.get(part, _ABSENT)
    return value


def _differences(
    before: Any, after: Any, ignored: Sequence[list[str]] = (), pointer: str = ""
) -> Iterator[StateChange]:
    """`ignored` holds the pointers to skip, each as its parts below `pointer`."""
    if [] in ignored:
        return
    if before is _ABSENT:
        yield StateChange(pointer=pointer, change="added", after=after)
    elif after is _ABSENT:
        yield StateChange(pointer=pointer, change="removed", before=before)
    elif isinstance(before, dict | list) and type(before) is type(after):
        old, new = _members(before), _members(after)
        for key in old | new:
            below = [parts[1:] for parts in ignored if parts[0] in (key, "*")]
            yield from _differences(old.get(key, _ABSENT), new.get(key, _ABSENT), below, f"{pointer}/{escape(key)}")
    elif before != after or isinstance(before, bool) != isinstance(after, bool):  # to Python, True is 1
        yield StateChange(pointer=pointer, change="changed", before=before, after=after)


def _members(value: Any) -> dict[str, Any]:
    """What a pointer can name in a value, in an order that does not depend on how the value was stored."""
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return dict(sorted(value.items())) if isinstance(value, dict) else {}


def _show(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
