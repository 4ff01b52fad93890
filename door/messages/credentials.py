"""Which values of headers and queries are secrets, to be hidden wherever the log would repeat them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote

from door.messages.headers import Headers

_SECRET_HEADER = re.compile(rb"auth(?!or(?!i[sz]))|api.?key|token|secret|password")
_SECRET_PARAMETER = re.compile("(?:auth|authorization|key|password|secret|sig|signature|token)$", re.IGNORECASE)
_SECRET_COOKIE = re.compile(
    r"sess|sid|auth|token|jwt|[cx]srf|key|secret|pass|login|remember|cred|access(?!ed)|refresh|^__(?:host|secure)-",
    re.IGNORECASE,
)
# Longer than the ids that services give their records, apart from a UUID or an email address.
_SECRET_VALUE = re.compile(r"(?![0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$|.*(?:@|%40)).{32}", re.IGNORECASE)


def find(headers: Headers, arguments: Mapping[str, Any]) -> list[str]:
    """A cookie counts too, unless the call also sends its value as an argument and nothing marks it as a secret."""
    found: list[str] = []
    for name, raw in headers:
        if b"cookie" in name:
            sent = repr(arguments)
            found += (
                value
                for key, value in _pairs(raw)
                if _SECRET_COOKIE.search(key) or _SECRET_VALUE.match(value) or unquote(value) not in sent
            )
        elif _SECRET_HEADER.search(name):
            found += (raw.decode(errors="replace"), *(value for _, value in _pairs(raw)))
    return found


def in_query(query: str) -> list[str]:
    """Others, such as a project's id, are in ordinary calls too. A `+` in a key is seldom meant as a space."""
    return [value for name, value in parse_qsl(query.replace("+", "%2B")) if _SECRET_PARAMETER.search(name)]


def _pairs(header: bytes) -> Iterator[tuple[str, str]]:
    for pair in header.decode(errors="replace").split(";"):
        key, equals, value = pair.strip().partition("=")
        yield (key, value.strip('"')) if equals else ("", key)
