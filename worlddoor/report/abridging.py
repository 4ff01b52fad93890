"""JSON for a reader. Long values give way first, so that the keys after one stay in view."""

import json
from collections.abc import Iterable
from itertools import accumulate, islice, takewhile
from typing import Any

from worlddoor.report.text import cut

_LEAST_FOR_A_VALUE = 100
_LEAST_FOR_AN_ITEM = 1000


def as_json(value: Any, room: int) -> str:
    """About `room` characters of the value. Indents and marks come on top, up to four times that."""
    return cut(json.dumps(_fitted(value, room), indent=2, ensure_ascii=False), 4 * room)


def _fitted(value: Any, room: int) -> Any:
    if isinstance(value, str):
        return cut(value, room)
    if not isinstance(value, dict | list) or _size(value) <= room:
        return value
    if isinstance(value, list):
        kept = _how_many((min(_size(item), _LEAST_FOR_AN_ITEM, room) + 2 for item in value), room + 2)
        items = _sharing(value[:kept], room)
        return [*items, f"… [cut: {len(value) - kept:,} more items]"] if kept < len(value) else items
    needs = (len(key) + min(_size(item), _LEAST_FOR_A_VALUE) for key, item in value.items())
    keys = list(islice(value, _how_many(needs, room)))
    items = _sharing([value[key] for key in keys], room)
    more = {"…": f"[cut: {len(value) - len(keys):,} more keys]"} if len(keys) < len(value) else {}
    return dict(zip(keys, items, strict=True)) | more


def _how_many(needs: Iterable[int], room: int) -> int:
    return len(list(takewhile(lambda total: total <= room, accumulate(needs))))


def _sharing(values: list[Any], room: int) -> list[Any]:
    """The short ones take what they need, and the others share the rest."""
    by_size = sorted((_size(value), index) for index, value in enumerate(values))
    for done, (size, index) in enumerate(by_size):
        share = room // (len(values) - done)
        values[index] = _fitted(values[index], share)
        room -= min(size, share)
    return values


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False))
