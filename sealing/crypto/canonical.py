"""Canonical JSON (RFC 8785) and digests.

The `rfc8785` package defines the bytes, but is pure Python. So orjson writes what the two are sure to write alike:
strings, safe integers and punctuation. Keys are ordered here, and every other value is left to `rfc8785`.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import orjson
import rfc8785
from orjson import Fragment

_ALIKE = frozenset({str, int, bool, type(None)})


class Canonical(bytes):
    """A value's canonical bytes. It stands in for the value, so that a large one is written only once."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def canonical(value: Any) -> bytes:
    """The canonical bytes of a value that `door.values` has cleaned. Raises ValueError if it has none."""
    try:
        return orjson.dumps(_arranged(value), option=orjson.OPT_STRICT_INTEGER)
    except TypeError:
        # It is too deep for orjson, or else this says what is wrong.
        return rfc8785.dumps(value)


def joined(members: Mapping[str, bytes]) -> bytes:
    """The canonical bytes of an object, from those of its members."""
    return orjson.dumps({key: Fragment(bytes(members[key])) for key in sorted(members, key=_utf16)})


def digest(value: Any) -> str:
    return sha256(canonical(value))


def _arranged(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        keys = sorted(value) if "".join(value).isascii() else sorted(value, key=_utf16)
        return {key: item if type(item := value[key]) in _ALIKE else _arranged(item) for key in keys}
    if kind is list:
        return [item if type(item) in _ALIKE else _arranged(item) for item in value]
    if kind is float and 1e-4 <= abs(value) < 1e15:  # where Python writes no exponent
        return int(value) if value.is_integer() else Fragment(repr(value))
    return value if kind in _ALIKE else Fragment(rfc8785.dumps(value))


def _utf16(key: str) -> bytes:
    return key.encode("utf-16-be")
