"""Whether a value that was sent is a wanted one.

The answer is yes for the same text, number or moment, so `1043` equals `"1043"`. It is maybe if a lenient world might
read the two as the same. A needless maybe only makes a check inconclusive, while a wrong no could hide a write. So
these rules prefer maybe.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from door.matching import spelling
from door.matching.spelling import Text
from door.matching.times import Time
from door.matching.truth import Truth
from door.redaction import MARK
from door.values import as_text

_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


def equal(sent: Any, wanted: Any) -> Truth:
    if isinstance(sent, str) and MARK in sent:
        return Truth.MAYBE
    if isinstance(sent, dict):
        # A table where a plain value is wanted may be an operator or a wrapper, such as {"$gt": 0}.
        return _equal_tables(sent, wanted) if isinstance(wanted, dict) else Truth.MAYBE
    if isinstance(sent, list):
        return _equal_lists(sent, wanted if isinstance(wanted, list) else [wanted], sure=isinstance(wanted, list))
    if isinstance(wanted, dict | list):
        return Truth.of(False, maybe=_mentions_all(text(sent), wanted))
    return _equal_scalars(sent, wanted)


def is_default(value: Any) -> bool:
    """Whether a world may well assume this value for an argument that is left out."""
    return value is False or value in (None, "", [], {})


def decimal(value: Any) -> Decimal | None:
    """The exact value of a number, or of text that is plainly one."""
    if type(value) in (int, float) or (isinstance(value, str) and _DECIMAL.fullmatch(value)):
        return Decimal(str(value))
    return None


def scalars(value: Any) -> Iterator[Any]:
    """The plain values in a value. An empty list or table counts as empty text."""
    if isinstance(value, dict | list):
        for item in (value.values() if isinstance(value, dict) else value) or [""]:
            yield from scalars(item)
    else:
        yield value


def text(value: Any) -> str:
    if type(value) is int:
        return str(value)
    # Canonical JSON writes 10.0 as 10, and a bundle has to grade as the live rows did.
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _equal_scalars(sent: Any, wanted: Any) -> Truth:
    if text(sent) == text(wanted):
        return Truth.YES
    number, wanted_number = decimal(sent), decimal(wanted)
    if number is not None and wanted_number is not None:
        if number != wanted_number:
            # A JSON fraction is kept to 17 digits, so the ones after those are not known.
            return Truth.of(False, maybe=float in (type(sent), type(wanted)) and float(number) == float(wanted_number))
        # Two texts may be versions or codes, for which "1.10" is not "1.1".
        return Truth.MAYBE if isinstance(sent, str) and isinstance(wanted, str) else Truth.YES
    if time := Time.parse(wanted):
        # Dates are written in too many ways for any other to be plainly different.
        return time.equals(other) if (other := Time.parse(sent)) else Truth.of(False, maybe=not is_default(sent))
    if wanted_number is not None and (time := Time.parse(sent)):
        return Truth.of(False, maybe=wanted_number in time.timestamps)
    # A world may take "ORD-1043" for 1043, or the other way round.
    same_id = number in spelling.numbers_in(text(wanted)) or wanted_number in spelling.numbers_in(text(sent))
    if decoded := spelling.from_base64(text(sent)):
        same_id = same_id or _mentions_all(decoded, wanted)
    return Truth.of(False, maybe=same_id or spelling.normalise(text(wanted)) in spelling.readings(text(sent)))


def _equal_lists(sent: list[Any], wanted: list[Any], *, sure: bool) -> Truth:
    if sure and len(sent) == len(wanted) and all(equal(*pair) is Truth.YES for pair in zip(sent, wanted, strict=True)):
        return Truth.YES
    if not sent or not wanted:
        return Truth.of(False, maybe=all(map(is_default, sent + wanted)))
    # The world may ignore the order, or act on each item by itself.
    return Truth.of(False, maybe=all(any(equal(item, each) for item in sent) for each in wanted))


def _equal_tables(sent: dict[str, Any], wanted: dict[str, Any]) -> Truth:
    exact = Truth.of(sent.keys() == wanted.keys(), maybe=True)
    return min([exact, *(_has_member(sent, name, value) for name, value in wanted.items())])


def _has_member(sent: dict[str, Any], name: str, wanted: Any) -> Truth:
    """The world may read any spelling of the name, so the answer is sure only if they all give it."""
    found = [equal(value, wanted) for key, value in sent.items() if MARK in key or spelling.same_name(key, name)]
    if found:
        return Truth.of(min(found) is Truth.YES, maybe=any(found))
    return Truth.of(False, maybe=is_default(wanted) or _mentions_all("\n".join(map(text, scalars(sent))), wanted))


def _mentions_all(sent: str, wanted: Any) -> bool:
    return all(map(Text(sent).mentions, map(text, scalars(wanted))))
