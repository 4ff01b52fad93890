"""Whether a call has the arguments that a check names.

The same text is a match, so `1043` is `"1043"`. Whatever a lenient world might read as the same is a maybe. Too wide a
maybe costs a verdict, while too narrow a one lets a write through, so these rules lean wide.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from door import paths
from door.outcomes import Flag
from door.redaction import MARK
from door.values import as_text
from sealing.records import Row
from worlddoor.grading.doubt import Truth, is_ambiguous

_NUMBER = re.compile(r"[+-]?(?:0x(?P<hex>[0-9a-f]{1,64})|(?:\d++\.?+\d*+|\.\d++)(?:e[+-]?\d++)?)")
_PUNCTUATION = re.compile(r"[\W_]+")
# Where a world may cut a text: between a list's items, after a JSON key, at a NUL (logged as U+FFFD) or at a suffix.
_CUT = re.compile(r'[,;|\ufffd]|":|\.(?:json|xml)$')
_SYNONYMS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "off"), "0"),
    **dict.fromkeys(("null", "none"), ""),
}


def has_arguments(row: Row, wanted: Mapping[str, Any]) -> Truth:
    if not wanted:
        return Truth.YES
    # An ambiguous path leaves its values as open as its tool.
    if Flag.ARGUMENTS_INCOMPLETE in row.flags or is_ambiguous(row):
        return Truth.MAYBE
    return min(
        Truth.MAYBE if _spellings(name, row.argument_conflicts) else _has_member(row.arguments, name, value)
        for name, value in wanted.items()
    )


def _has_member(members: dict[str, Any], name: str, wanted: Any) -> Truth:
    """The world may read any spelling of the name, so the answer is sure only if they all give it."""
    found = [_matches(members[key], wanted) for key in _spellings(name, members)]
    if not found:
        # A world may default to null, or look inside an envelope such as {"data": {...}}.
        wrapped = (_has_member(inner, name, wanted) for inner in _objects(members.values()))
        return Truth.of(False, maybe=wanted is None or any(wrapped))
    return Truth.of(name in members and min(found) is Truth.YES, maybe=any(found))


def _objects(items: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for item in items:
        if isinstance(item, dict):
            yield item
        elif isinstance(item, list):
            yield from _objects(item)


def _spellings(name: str, keys: Iterable[str]) -> list[str]:
    """The keys that may stand for a name: for `order_id`, also `orderId`, `order_id[0]` and `data[order_id]`."""
    essence = _essence(name)
    return [key for key in keys if MARK in key or essence in map(_essence, {key, *key.split("[")})]


def _matches(sent: Any, wanted: Any) -> Truth:
    if isinstance(sent, str) and MARK in sent:
        return Truth.MAYBE
    if isinstance(sent, dict) and isinstance(wanted, dict):
        exact = Truth.of(len(sent) == len(wanted), maybe=True)
        return min([exact, *(_has_member(sent, name, value) for name, value in wanted.items())])
    if isinstance(sent, list) and isinstance(wanted, list) and len(sent) == len(wanted):
        sure = all(_matches(*pair) is Truth.YES for pair in zip(sent, wanted, strict=True))
    else:
        scalars = not isinstance(sent, dict | list) and not isinstance(wanted, dict | list)
        sure = scalars and _text(sent) in (_text(wanted), as_text(wanted))
    return Truth.YES if sure else Truth.of(False, maybe=_holds(sent, wanted))


def _holds(sent: Any, wanted: Any) -> bool:
    """Whether each part of the wanted value is somewhere in the sent one, however it is spelled."""
    texts = list(_scalars(sent))
    readings = {reading for text in texts for reading in _readings(text)}
    return any(MARK in text for text in texts) or all(_essence(text) in readings for text in _scalars(wanted))


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in (value.values() if isinstance(value, dict) else value) or [""]:
            yield from _scalars(item)
    else:
        yield _text(value)


def _text(value: Any) -> str:
    # Canonical JSON writes 10.0 as 10, and a bundle has to grade as the live rows did.
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _readings(text: str) -> Iterator[str | float]:
    folded = _fold(text)
    yield _essence(text)
    yield from map(_essence, set(_CUT.split(folded)))
    # parseInt, Rails and MySQL all read "1043-a" as 1043.
    if number := _NUMBER.match(folded):
        yield _value(number)


def _essence(text: str) -> str | float:
    """What is left of a text without its escapes, case, accents, blanks and punctuation, or the number that it is."""
    folded = _fold(text)
    letters = _PUNCTUATION.sub("", unicodedata.normalize("NFKD", folded)) or folded
    letters = _SYNONYMS.get(letters, letters)
    number = _NUMBER.fullmatch(folded) or _NUMBER.fullmatch(letters)
    return _value(number) if number else letters


def _fold(text: str) -> str:
    return paths.fold(unquote(unquote(text))).strip()


def _value(number: re.Match[str]) -> float:
    return float.fromhex(number[0]) if number["hex"] else float(number[0])
