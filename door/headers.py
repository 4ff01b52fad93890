"""Which headers cross the door, and how."""

import re
from collections.abc import Sequence
from urllib.parse import urljoin, urlsplit, urlunsplit

from door.redaction import TOKEN_PREFIX

Headers = Sequence[tuple[bytes, bytes]]

ACTOR = b"x-worlddoor-actor"
CALLER = b"x-worlddoor-caller"
REFUSAL = b"x-worlddoor-refusal"
TRIAL = b"x-worlddoor-trial"
_OWN_PREFIX = b"x-worlddoor-"

# RFC 9110, section 7.6.1.
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding"
    b" upgrade".split()
)
_SET_BY_THE_DOOR = frozenset({b"host", b"content-length", b"expect"})
_OVERRIDES = frozenset(
    b"x-http-method-override x-http-method x-method-override x-original-method x-forwarded-method"
    b" x-original-url x-original-uri x-rewrite-url x-forwarded-uri".split()
)
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def get(headers: Headers, wanted: bytes) -> bytes:
    """Every value of a lower-case name, joined as RFC 9110 section 5.3 has it."""
    found = []
    for name, value in headers:
        if name == wanted:
            found.append(value)
    return b", ".join(found)


def override(headers: Headers) -> str | None:
    """The first header that asks the world to route by something other than the request line."""
    # CGI and WSGI servers read `_` in a name as `-`.
    for name, _ in headers:
        if name.replace(b"_", b"-") in _OVERRIDES:
            return name.decode()
    return None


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


def traceparent(headers: Headers) -> str | None:
    value = get(headers, b"traceparent")
    return value.decode() if _TRACEPARENT.fullmatch(value) else None


def end_to_end(headers: Headers) -> list[tuple[bytes, bytes]]:
    """Drop what belongs to one connection, and what only the door may say."""
    dropped = _HOP_BY_HOP.union(get(headers, b"connection").lower().replace(b",", b" ").split())
    return [
        (name, value)
        for name, value in headers
        if name not in dropped and not name.replace(b"_", b"-").startswith(_OWN_PREFIX)
    ]


def towards_world(headers: Headers, own: Headers) -> list[tuple[bytes, bytes]]:
    """The caller's headers less any that quotes a channel, with the door's `own` in place of those that they name."""
    replaced = _SET_BY_THE_DOOR.union([name for name, _ in own])
    token = TOKEN_PREFIX.encode()
    return [*(pair for pair in end_to_end(headers) if pair[0] not in replaced and token not in pair[1]), *own]


def relocate(location: str, *, requested: str, base_path: str, channel: str) -> str:
    """Point a redirect within the world back at the caller's channel, so that following it is checked again."""
    try:
        target = urljoin(requested, location)
        if _origin(target) != _origin(requested):
            return location
    except ValueError:
        return location
    _, _, path, query, fragment = urlsplit(target)
    if (path + "/").startswith(base_path + "/"):
        path = path.removeprefix(base_path)
    # urljoin leaves the dot segments of an absolute URL, and with them a client would climb out of the channel.
    path = urljoin("/", "/" + re.sub("%2[eE]", ".", path).replace("\\", "/").lstrip("/"))
    return urlunsplit(("", "", f"{channel}/{path.lstrip('/')}", query, fragment))


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)
