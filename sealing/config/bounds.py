"""Measures a file's text before it is parsed, since a parser may spend gigabytes on a few hostile kilobytes.

Every pattern here is possessive and takes an unclosed string to its end, so that no text is scanned twice.
"""

import re
from itertools import islice

from door.values import MAX_DEPTH

MAX_ITEMS = 1_000_000
TOO_MANY = f"has more than {MAX_ITEMS:,} items"

_QUOTED = r'"(?:[^"\\\n]++|\\.)*+"?'
_JSON_ITEM = re.compile(rf"(?:{_QUOTED}|[^\"\[{{,]++)*+[\[{{,]?")
_WORD = re.compile(rf"[\w-]++|{_QUOTED}|'[^'\n]*+'?")
_TOML_ITEM = re.compile(
    r'#.*+|"""(?:[^"\\]++|\\(?s:.)|"(?!""))*+"*+'
    r"|'''(?:[^']++|'(?!''))*+'*+"
    r"|[\[{]"
    rf"|(?:{_WORD.pattern})(?P<dotted>(?:[ \t]*+\.[ \t]*+(?:{_WORD.pattern})){{1,{MAX_DEPTH}}}+)?"
)


def json_problem(text: str) -> str | None:
    """An item is a member of a list or of an object."""
    if sum(map(text.count, "[{,")) <= MAX_ITEMS:  # even with those in strings
        return None
    return TOO_MANY if next(islice(_JSON_ITEM.finditer(text), MAX_ITEMS + 1, None), None) else None


def toml_problem(text: str) -> str | None:
    """An item is a value, a comment or a part of a key. A key costs `tomllib` the square of its parts."""
    items = 0
    for found in _TOML_ITEM.finditer(text):
        parts = 1 + len(_WORD.findall(found["dotted"])) if found["dotted"] else 1
        if parts > MAX_DEPTH:
            line = text.count("\n", 0, found.start()) + 1
            return f"line {line} has a key of more than {MAX_DEPTH} parts"
        if (items := items + parts) > MAX_ITEMS:
            return TOO_MANY
    return None
