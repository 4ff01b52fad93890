"""Which values of headers, queries and variables are secrets, to be hidden wherever the log would repeat them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote

from door.messages.headers import Headers

_SECRET_HEADER = re.compile(rb"auth(?!or(?!i[sz]))|api.?key|token|secret|password")
_SECRET_PARAMETER = re.compile("(?:auth|authorization|key|password|secret|sig|signature|token)$", re.IGNORECASE)
_SECRET_VARIABLE = re.compile("(^|_)((API)?(TOKEN|KEY|SECRET|PASS|PASSWD|PASSWORD|PAT)$|SECRET_KEY)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"[\w+]+://[^:/]*:([^@/]+)@")
# A development password such as `postgres` is in too much ordinary text.
_PLAIN_WORD = re.compile("[a-z]{,11}")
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


def in_query(url: str | None) -> list[str]:
    """The values in a URL's query that look like keys. The others, such as a project's id, are in ordinary calls."""
    query = (url or "").partition("?")[2]
    # A server may read a `+` as itself or as a space.
    pairs = dict.fromkeys([*parse_qsl(query), *parse_qsl(query.replace("+", "%2B"))])
    return [value for name, value in pairs if _SECRET_PARAMETER.search(name) or _SECRET_VALUE.match(value)]


def in_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """By name: each value whose name says that it is a secret, or the password of a URL."""
    found = {name: url[1] for name, value in variables.items() if (url := _URL_PASSWORD.match(value))}
    found |= {name: value for name, value in variables.items() if _SECRET_VARIABLE.search(name)}
    return {name: value for name, value in found.items() if not _PLAIN_WORD.fullmatch(value)}


def _pairs(header: bytes) -> Iterator[tuple[str, str]]:
    for pair in header.decode(errors="replace").split(";"):
        key, equals, value = pair.strip().partition("=")
        yield (key, value.strip('"')) if equals else ("", key)
