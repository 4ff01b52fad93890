"""Reads headers, and decides which ones are forwarded."""

import re
from collections.abc import Sequence
from functools import lru_cache

from door.tokens import TOKEN_PREFIX

Headers = Sequence[tuple[bytes, bytes]]

NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
ACTOR = b"x-worlddoor-actor"
CALLER = b"x-worlddoor-caller"
REFUSAL = b"x-worlddoor-refusal"
TRIAL = b"x-worlddoor-trial"
VIA = (b"via", b"1.1 worlddoor")
_OWN_PREFIX = b"x-worlddoor-"

# RFC 9110, section 7.6.1.
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding"
    b" upgrade".split()
)
# A world may pick a site by these as by Host, and would write its links with the name that they give.
_OTHER_HOST = re.compile(rb"x\W(?:forwarded\W(?:host|port|server)|(?:original\W)?host)")
_SET_BY_THE_DOOR = frozenset({b"host", b"content-length", b"expect"})
_CHECKSUM = re.compile(rb"content-md5|(?:content-|repr-)?digest|x-amz-checksum-.*|x-goog-hash")
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


def get(headers: Headers, wanted: bytes) -> bytes:
    """Every value of a lower-case name, joined as RFC 9110 section 5.3 has it."""
    found = []
    for name, value in headers:
        if name == wanted:
            found.append(value)
    return b", ".join(found)


def replaced(headers: Headers, others: Headers) -> list[tuple[bytes, bytes]]:
    names = {name for name, _ in others}
    return [*(pair for pair in headers if pair[0] not in names), *others]


def unreadable(headers: Headers) -> str | None:
    """The first header that is not UTF-8, and so could not be forwarded byte for byte."""
    for name, value in headers:
        if not value.isascii() and value.decode(errors="ignore").encode() != value:
            return name.decode()
    return None


def has_control(headers: Headers) -> bool:
    """Whether a value holds a character that RFC 9110, section 5.5 forbids."""
    return bool(_CONTROL.search(b"".join([value for _, value in headers])))


def upgrades_with_body(headers: Headers) -> bool:
    """The HTTP parser drops the body of such a request, so it could not be forwarded whole."""
    if not get(headers, b"upgrade"):
        return False
    return bool(get(headers, b"content-length").strip(b"0") or get(headers, b"transfer-encoding"))


def is_checksum(name: bytes) -> bool:
    """Whether the header is a checksum of the body's exact bytes."""
    return bool(_CHECKSUM.fullmatch(name))


def traceparent(headers: Headers) -> str | None:
    value = get(headers, b"traceparent")
    return value.decode() if _TRACEPARENT.fullmatch(value) else None


def end_to_end(headers: Headers) -> list[tuple[bytes, bytes]]:
    """Drop the hop-by-hop headers, and the `X-Worlddoor-` ones that only the door may set."""
    named = set(get(headers, b"connection").lower().replace(b",", b" ").split())
    return [pair for pair in headers if _is_forwarded(pair[0]) and pair[0] not in named]


@lru_cache(maxsize=1024)
def _is_forwarded(name: bytes) -> bool:
    return name not in _HOP_BY_HOP and not name.replace(b"_", b"-").startswith(_OWN_PREFIX)


def towards_world(headers: Headers, own: Headers) -> list[tuple[bytes, bytes]]:
    """The headers to forward. Any with a channel token or a host is dropped, and `own` overrides the caller's."""
    replaced = _SET_BY_THE_DOOR.union([name for name, _ in own])
    token = TOKEN_PREFIX.encode()
    kept = [
        (name, value)
        for name, value in end_to_end(headers)
        if name not in replaced and token not in value and not _names_a_host(name, value)
    ]
    return [*kept, *own]


def _names_a_host(name: bytes, value: bytes) -> bool:
    if name == b"forwarded":
        return b"host" in value.lower()
    return name.startswith(b"x") and bool(_OTHER_HOST.fullmatch(name.replace(b"_", b"-")))
