"""JSON values as the log keeps them: what jsonb, RFC 8785 and JavaScript all read back unchanged (RFC 7493)."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

MAX_DEPTH = 64
LARGEST_NUMBER = 2**53 - 1

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_NUMERALS = bytes.maketrans(b"123456789E", b"000000000e")


class RepeatedKeyError(ValueError):
    """Parsers disagree about which of two values of one key counts."""


def clean_text(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def clean(value: Any, depth: int = 0) -> Any:
    """Replace what cannot be stored: characters by U+FFFD, and numbers by their text. Raises ValueError if too deep."""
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
    try:
        value = _decode(data, repeats)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} deep") from None
    # Numbers are clean already, and only an escape can produce a character that cannot be stored.
    plain = b"\\u" not in data and data.count(b"[") + data.count(b"{") <= MAX_DEPTH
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


def _decode(data: bytes, repeats: bool) -> Any:
    """orjson is ten times as fast, but can neither see a repeated key nor keep a large number's text."""
    numerals = data.translate(_NUMERALS)
    if repeats and b"0" * 16 not in numerals and b"0e" not in numerals:
        with suppress(ValueError):
            return orjson.loads(data)
    text = data.decode("utf-8-sig" if data.startswith(b"\xef") else "utf-8")
    return (_LENIENT if repeats else _STRICT).decode(text)


def _number(kind: Callable[[str], float]) -> Callable[[str], float | str]:
    return lambda text: kind(text) if abs(float(text)) <= LARGEST_NUMBER else text


_decoder = partial(json.JSONDecoder, parse_int=_number(int), parse_float=_number(float), parse_constant=str)
_LENIENT = _decoder()
_STRICT = _decoder(object_pairs_hook=unique_keys)
