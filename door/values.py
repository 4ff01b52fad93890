"""JSON values as the log keeps them: what jsonb, RFC 8785 and JavaScript all read back unchanged (RFC 7493)."""

import json
import re
from collections.abc import Callable
from typing import Any

MAX_DEPTH = 64
LARGEST_NUMBER = 2**53 - 1

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class RepeatedKeyError(ValueError):
    """Parsers disagree about which of two values of one key counts."""


def clean_text(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def clean(value: Any, depth: int = 0) -> Any:
    """Replace what cannot be stored: odd characters by U+FFFD, odd numbers by their text. Too deep is a ValueError."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, dict | list) and depth >= MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {clean_text(key): clean(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [clean(item, depth + 1) for item in value]
    if isinstance(value, int | float) and not abs(value) <= LARGEST_NUMBER:
        return str(value)
    return value


def parse(data: bytes, *, repeats: bool = False) -> Any:
    """Parse JSON into a clean value. Raises ValueError, and RepeatedKeyError unless `repeats` lets the last win."""
    text = data.decode("utf-8-sig" if data.startswith(b"\xef") else "utf-8")
    try:
        value = (_LENIENT if repeats else _STRICT).decode(text)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} deep") from None
    # Numbers are clean already, and only an escape can spell an odd character.
    plain = "\\u" not in text and text.count("[") + text.count("{") <= MAX_DEPTH
    return value if plain else clean(value)


def as_text(value: Any) -> str:
    """A value as it is written in a path, a query or a form."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that refuses a repeated key."""
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated = next(key for key, _ in pairs if members.pop(key, pairs) is pairs)
        raise RepeatedKeyError(f'the key "{repeated}" is repeated')
    return members


def _number(kind: Callable[[str], float]) -> Callable[[str], float | str]:
    return lambda text: kind(text) if abs(float(text)) <= LARGEST_NUMBER else text


_LENIENT = json.JSONDecoder(parse_int=_number(int), parse_float=_number(float), parse_constant=str)
_STRICT = json.JSONDecoder(
    parse_int=_number(int), parse_float=_number(float), parse_constant=str, object_pairs_hook=unique_keys
)
