"""How the tools that an MCP server offers differ from the definitions that the contract pins."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from door.redaction import Redactor

_MOST_CHANGES = 20
_SHOWN_CHARACTERS = 200
_ABSENT = object()


def difference(pinned: Mapping[str, str], offered: Sequence[dict[str, Any]], redactor: Redactor) -> str | None:
    """The order of tools and of keys does not count."""
    names = {tool["name"] for tool in offered}
    changes = [f"{name} was added" for name in sorted(names - pinned.keys())]
    changes += [f"{name} was removed" for name in pinned if name not in names]
    for tool in offered:
        if (name := tool["name"]) in pinned:
            for place, old, new in _changed_values("", json.loads(pinned[name]), tool):
                before, after = _excerpts(*(redactor.text(_text(value)) for value in (old, new)))
                changes.append(f"{name} has changed: {place} was {before}, and is {after}")
    more = [f"and {len(changes) - _MOST_CHANGES} more"] if len(changes) > _MOST_CHANGES else []
    return "; ".join(changes[:_MOST_CHANGES] + more) or None


def _changed_values(place: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changed_values(f"{place}.{key}" if place else key, old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif _text(old) != _text(new):  # as text, since to Python `true` is 1
        yield place, old, new


def _text(value: Any) -> str:
    """In ASCII, so that a character which cannot be seen shows."""
    return "absent" if value is _ABSENT else json.dumps(value, sort_keys=True)


def _excerpts(*texts: str) -> list[str]:
    """Long texts are shown from just before the place where they part."""
    long = max(map(len, texts)) > _SHOWN_CHARACTERS
    alike = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*texts, strict=False))))
    start = max(alike - 40, 0) if long else 0
    end = start + _SHOWN_CHARACTERS
    return ["..." * bool(start) + text[start:end] + "..." * (len(text) > end) for text in texts]
