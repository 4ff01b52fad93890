"""JSON values as the log keeps them: what jsonb, RFC 8785 and JavaScript all read back unchanged (RFC 7493)."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

MAX_DEPTH = 64
LARGEST_NUMBER = 2**53 - 1

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class RepeatedKeyError(ValueError):
    """Parsers disagree about which of two values of one key counts."""


def clean_text(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def clean(value: Any, depth: int = 0) -> Any:
    """Replace what cannot be stored: characters by U+FFFD, and numbers by their text. Raises ValueError if too deep.

    A value that is clean already is returned itself, and not a copy.
    """
    return value if _is_clean(value, depth) else _cleaned(value, depth)


def parse(data: bytes, *, repeats: bool = False) -> Any:
    """Parse JSON into a clean value. Raises ValueError, and RepeatedKeyError unless `repeats` lets the last win."""
    # The quick parsers cannot keep a large number's text, and orjson cannot see a repeated key.
    try:
        if _is_clean(value := orjson.loads(data) if repeats else _QUICK.decode(data.decode())):
            return value
    except (ValueError, RecursionError):
        pass
    try:
        return clean((_LENIENT if repeats else _STRICT).decode(data.decode("utf-8-sig")))
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} deep") from None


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


def _is_clean(value: Any, depth: int = 0) -> bool:
    """Goes level by level, with no call and no copy for each item, since a snapshot has millions."""
    level, texts = [value], []
    while level:
        below: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is str:
                texts.append(item)
            elif kind is int or kind is float:
                if not abs(item) <= LARGEST_NUMBER:
                    return False
            elif kind is dict and depth < MAX_DEPTH:
                texts += item
                below += item.values()
            elif kind is list and depth < MAX_DEPTH:
                below += item
            elif kind is not bool and item is not None:
                return False
        level, depth = below, depth + 1
    text = "".join(texts)
    return "\x00" not in text if text.isascii() else not _UNSTORABLE.search(text)


def _cleaned(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, dict | list) and depth >= MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {clean_text(key): _cleaned(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, depth + 1) for item in value]
    if isinstance(value, int | float) and not abs(value) <= LARGEST_NUMBER:
        return str(value)
    return value


def _number(kind: Callable[[str], float]) -> Callable[[str], float | str]:
    return lambda text: kind(text) if abs(float(text)) <= LARGEST_NUMBER else text


_decoder = partial(json.JSONDecoder, parse_int=_number(int), parse_float=_number(float), parse_constant=str)
_LENIENT = _decoder()
_STRICT = _decoder(object_pairs_hook=unique_keys)
_QUICK = json.JSONDecoder(object_pairs_hook=unique_keys)
