"""Words how what was found differs from what was wanted, within the length of a reason."""

import json
from collections.abc import Iterable
from os.path import commonprefix
from typing import Any

ABSENT: Any = object()

_VALUE_CHARACTERS, _LIST_CHARACTERS = 80, 330


def show(value: Any, start: int = 0) -> str:
    text = _text(value)
    end = start + _VALUE_CHARACTERS
    return f"{'…' if start else ''}{text[start:end]}{'…' if len(text) > end else ''}"


def beside(place: str, found: Any, wanted: Any) -> str:
    """Of two long values, it shows the part where they begin to differ."""
    alike = len(commonprefix([_text(found), _text(wanted)]))  # noqa: RUF071
    start = alike - _VALUE_CHARACTERS // 4 if alike > _VALUE_CHARACTERS * 3 // 4 else 0
    return f"{place} is {show(found, start)}; wanted {show(wanted, start)}"


def listed(differences: Iterable[object]) -> str:
    """The first few, and a count of the rest. Empty if there is none. Only those few are put into words."""
    text, rest = "", iter(differences)
    for difference in map(str, rest):
        if text and len(text) + len(difference) > _LIST_CHARACTERS:
            return f"{text}. And {1 + sum(1 for _ in rest):,} more"
        text += f". {difference}" if text else difference
    return text


def _text(value: Any) -> str:
    return "absent" if value is ABSENT else json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
