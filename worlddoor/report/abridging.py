"""JSON for a reader. Long values give way first, so that the keys after one stay in view."""

import json
from itertools import islice
from typing import Any

from worlddoor.report.text import cut

_ROOM_FOR_A_KEY = 12
_SHORTEST_TEXT = 60


def as_json(value: Any, room: int) -> str:
    """About `room` characters of the value. Indents and marks come on top, up to four times that."""
    return cut(json.dumps(_fitted(value, room), indent=2, ensure_ascii=False), 4 * room)


def _fitted(value: Any, room: int) -> Any:
    if isinstance(value, str):
        return cut(value, max(room, _SHORTEST_TEXT))
    if not isinstance(value, dict | list) or (size := _size(value)) <= max(room, _SHORTEST_TEXT):
        return value
    if isinstance(value, list):
        kept = max(len(value) * room // size, 1)
        items = _sharing(value[:kept], room)
        return [*items, f"… [cut: {len(value) - kept:,} more items]"] if kept < len(value) else items
    keys = list(islice(value, room // _ROOM_FOR_A_KEY))
    items = _sharing([value[key] for key in keys], room)
    more = {"…": f"[cut: {len(value) - len(keys):,} more keys]"} if len(keys) < len(value) else {}
    return {cut(key, room): item for key, item in zip(keys, items, strict=True)} | more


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
