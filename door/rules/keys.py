"""Turns arguments into the keys of counters, so that the store finds like calls by index and reads no earlier row."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from hashlib import blake2b
from itertools import product
from typing import Any

from door.matching import equality, spelling
from door.matching.times import Time
from door.rules.reading import UnsureError

MOST_KEYS = 1000
LONGEST_VALUE = 1000


@dataclass(frozen=True, slots=True)
class Keys:
    looks: list[str]  # the counters that earlier calls like this one added to
    takes: list[str]  # those that this one adds to


def key(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=16).hexdigest()


def of_equal(scope: object, values: Sequence[Any]) -> Keys:
    """Two calls share a counter only if their values are surely equal."""
    own = [key(scope, json.dumps(_exact(list(values)), sort_keys=True))]
    return Keys(own, own)


def of_alike(scope: object, values: Sequence[Any]) -> Keys:
    """Two calls share a counter if their values may be equal. Raises UnsureError.

    That relation is not transitive: 7 may be "A-7" or "B-7", which differ. So a call adds to a counter for its own
    value and to one for each other reading of it, and looks at those of the opposite kind.
    """
    looks, takes = [], []
    for own, others in map(_readings, values):
        takes.append([("is", own), *(("may be", other) for other in others)])
        looks.append([("is", own), ("may be", own), *(("is", other) for other in others)])
    if math.prod(map(len, looks)) > MOST_KEYS:
        raise UnsureError("this call's values can be read in too many ways. Use plain ids")
    return Keys([key(scope, each) for each in product(*looks)], [key(scope, each) for each in product(*takes)])


def _exact(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _exact(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_exact, value))
    time = Time.parse(value)
    return f"\0{time.seconds.normalize()}" if time and time.has_zone else equality.text(value)


def _readings(value: Any) -> tuple[str, set[str]]:
    if isinstance(value, dict | list) or len(text := equality.text(value)) > LONGEST_VALUE:
        raise UnsureError("this call has a list, a table or a long text where one plain value belongs")
    if (time := Time.parse(value)) and time.has_time:
        others = [*map(spelling.normalise, time.dates), *time.timestamps]
        zoned = [] if time.has_zone else [f"at {_number(seconds)}" for seconds in time.in_any_zone]
        return f"{'at' if time.has_zone else 'local'} {_number(time.seconds)}", {*map(_reading, others), *zoned}
    own: spelling.Reading
    if text.isascii() and text.isdecimal():  # as most ids are
        own, found = Decimal(text), set[spelling.Reading]()
    else:
        own, found = spelling.normalise(text), {*spelling.readings(text), *spelling.numbers_in(text)}
    if decoded := spelling.from_base64(text):
        found |= {spelling.normalise(decoded), *spelling.numbers_in(decoded)}
    return _reading(own), set(map(_reading, found - {own}))


def _reading(reading: spelling.Reading) -> str:
    return f"text {reading}" if isinstance(reading, str) else _number(reading)


def _number(number: Decimal) -> str:
    return "{:x}/{:x}".format(*number.as_integer_ratio())
