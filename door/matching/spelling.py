"""The ways in which a lenient world may read a name or a value."""

import base64
import html
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache
from urllib.parse import unquote

from door.matching import times
from door.matching.times import Time
from door.redaction import MARK
from door.routing import paths

Reading = str | Decimal

_NUMBER = re.compile(r"[+-]?(?:0x(?P<hex>[0-9a-f]{1,64})|(?:\d++\.?+\d*+|\.\d++)(?:e[+-]?\d{1,4}(?!\d))?)")
# Digits that touch a letter are a number of their own only if there are several, so `v2` does not hold 2.
_NUMBER_IN_TEXT = re.compile(r"(?<![^\W_])\d++(?:\.\d++)?+(?![^\W_])|\d{3,}+(?:\.\d++)?+")
_GROUPING = re.compile(r"(?<=\d)[,_](?=\d{3})")
_PUNCTUATION = re.compile(r"[\W_]+")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\WA-Z_]*")
_BACKSLASH_ESCAPE = re.compile(r"\\u([0-9A-Fa-f]{4})|\\[nrt]")
# Where a world may cut a text: between a list's items, after a JSON key, at a NUL (logged as U+FFFD) or at a suffix.
_CUT = re.compile(r'[,;|<>(\n\ufffd]|":|\.(?:json|xml)$')
_SYNONYMS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on"), "1"),
    **dict.fromkeys(("false", "f", "no", "n", "off"), "0"),
    **dict.fromkeys(("null", "none"), ""),
}
_BASE64 = re.compile(r"(?:data:[^,]{0,100};base64,)?([\w+/\r\n-]{6,}+)[=\s]*", re.ASCII)
_LONG_REFERENCE = re.compile(r"&#(?=\w{20})")  # no character, and too long for `int`
# A URL, a URN, an absolute path or a Git ref, whose last part is the thing's short name.
_QUALIFIED = re.compile(r"(?:(?:/|refs/|\w+://).*/|(?:[a-z]+:)++)(.+)")
_TIME_OF_DAY = re.compile(r"(\d\d?:\d\d)(:00)?")
_LONGEST_NAME = 200


def normalise(text: str) -> Reading:
    """What is left of a text without its escapes, case, accents, blanks and punctuation, or the number that it is."""
    folded = _fold(text)
    letters = _PUNCTUATION.sub("", unicodedata.normalize("NFKD", folded)) or folded
    letters = _SYNONYMS.get(letters, letters)
    number = _NUMBER.fullmatch(folded) or _NUMBER.fullmatch(letters)
    return _decimal(number) if number else letters


def readings(text: str) -> Iterator[Reading]:
    """Each value that a world may take the text for."""
    folded = _fold(text)
    yield normalise(text)
    if _NUMBER.fullmatch(folded):
        return
    yield from map(normalise, {*_CUT.split(folded), posixpath.normpath(folded), folded.replace(",", ".")})
    if qualified := _QUALIFIED.fullmatch(folded):
        yield normalise(qualified[1])
    if clock := _TIME_OF_DAY.fullmatch(folded):
        yield normalise(clock[1] if clock[2] else f"{folded}:00")
    # parseInt, Rails and MySQL all read "-7th" as -7.
    if number := _NUMBER.match(folded):
        yield _decimal(number)


def numbers_in(text: str) -> set[Decimal]:
    return {Decimal(digits) for each in {text, _GROUPING.sub("", text)} for digits in _NUMBER_IN_TEXT.findall(each)}


def words(name: str) -> tuple[str, ...]:
    """`order_id`, `orderId` and `ORDER-ID` all have the words `order` and `id`."""
    return _words(name[:_LONGEST_NAME])


def same_name(one: str, other: str) -> bool:
    return "".join(words(one)) == "".join(words(other))


class Text:
    """A text to be searched many times for values."""

    def __init__(self, text: str) -> None:
        self.raw = text

    @cached_property
    def folded(self) -> str:
        unescaped = _BACKSLASH_ESCAPE.sub(lambda escape: chr(int(escape[1] or "20", 16)), self.raw)
        return _fold(html.unescape(_LONG_REFERENCE.sub("& #", unescaped)))

    @cached_property
    def _spaced(self) -> str:
        return _spaced(self.folded)

    @cached_property
    def _readings(self) -> set[Reading]:
        return {normalise(self.raw), *numbers_in(self.folded)}

    @cached_property
    def _times(self) -> list[Time]:
        return [time for found in times.PATTERN.finditer(self.folded) if (time := Time.parse(found[0]))]

    def mentions(self, value: str) -> bool:
        """Whether the value stands in the text as whole words, a number or a time. Redacted text may hold any."""
        if MARK in self.raw:
            return True
        if time := Time.parse(value):
            return any(map(time.equals, self._times)) or not self._readings.isdisjoint(time.timestamps)
        reading, spaced = _searched(value)
        return reading in self._readings or (
            spaced in self._spaced if spaced.strip() else bool(value) and value in self.raw
        )


def from_base64(text: str) -> str | None:
    if found := _BASE64.fullmatch(text):
        with suppress(ValueError):
            decoded = base64.urlsafe_b64decode(found[1] + "==").decode()
            return decoded if "".join(decoded.split()).isprintable() else None
    return None


@lru_cache(maxsize=256)
def _searched(value: str) -> tuple[Reading, str]:
    reading = normalise(value)
    return reading.copy_abs() if isinstance(reading, Decimal) else reading, _spaced(_fold(value))


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(map(paths.fold, _WORD.findall(unicodedata.normalize("NFKC", unquote(name))))) or (name,)


def _spaced(folded: str) -> str:
    return _PUNCTUATION.sub(" ", f" {folded} ")


def _fold(text: str) -> str:
    return paths.fold(unquote(unquote(text))).strip()


def _decimal(number: re.Match[str]) -> Decimal:
    return Decimal(int(number[0], 16) if number["hex"] else number[0])
