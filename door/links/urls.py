"""Finds a base URL in text, however it is escaped, and puts another in its place, escaped in the same way."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from string import ascii_letters, digits
from urllib.parse import quote, urlsplit

OUTSIDE = "/_outside_base_path"
"""After a channel, it marks a URL of the world's server that is not under its base path. The door refuses a call of it.

Left as it was, such a URL would lead round the door. Put straight under the channel, it would name another resource.
"""

_DEFAULT_PORTS = {"http": 80, "https": 443}
_LONGEST_ESCAPE = 9
_LONGEST_SCHEME = len("https") + len("://") * _LONGEST_ESCAPE
_URL_BYTES = (ascii_letters + digits + "-._~:/[]@!$&'()*+,;=%\\#").encode()
_COULD_START = re.compile(rb"h(?:t(?:t(?:ps?)?)?)?\Z|(?:https?)?[:/%\\&]", re.IGNORECASE)


@dataclass(frozen=True)
class BaseUrl:
    """A world's address, or a caller's channel."""

    origin: str
    path: str = ""

    @cached_property
    def scheme(self) -> str:
        return self.origin.partition(":")[0].lower()

    @cached_property
    def server(self) -> tuple[str, int | None]:
        return server_of(self.origin)

    @cached_property
    def _host_fragment(self) -> bytes:
        """A part of the host that no encoder escapes. Text without it needs no closer look."""
        return max(re.findall(r"[\w.-]+", self.server[0]), key=len, default="").encode()

    def may_be_in(self, text: bytes) -> bool:
        return self._host_fragment in (text.lower() if self._host_fragment.islower() else text)

    @cached_property
    def origin_pattern(self) -> str:
        host, port = self.server
        name = escaped(f"[{host}]" if ":" in host else host)
        return _origin_pattern(name, str(port), port_optional=port == _DEFAULT_PORTS[self.scheme])

    @property
    def longest(self) -> int:
        """The most bytes that the URL can take when escaped, with enough after it to see that it has ended."""
        return _LONGEST_ESCAPE * (len(self.origin) + len(self.path) + 8)

    def find(self, text: bytes, start: int) -> Iterator[re.Match[bytes]]:
        """Each URL of this server in the text. The full pattern is slow, so it is tried only near the host's name."""
        for host in self._host.finditer(text.lower(), start):
            match = self._url.search(text, max(start, host.start() - _LONGEST_SCHEME), host.start() + self.longest)
            if match and match.start() < host.start():
                start = match.end()
                yield match

    @cached_property
    def _url(self) -> re.Pattern[bytes]:
        base = f"(?P<base>(?-i:{escaped(self.path)}){SEGMENT_END})?" if self.path else "(?P<base>)"
        return re.compile((self.origin_pattern + base).encode(), re.IGNORECASE)

    @cached_property
    def _host(self) -> re.Pattern[bytes]:
        """In lower case. A pattern that starts with fixed text is searched for many times as fast."""
        name = self.server[0]
        if ":" in name:
            return re.compile(escaped(f"[{name}]").encode())
        after_slashes = "|".join(f"(?<={re.escape(end + name)})" for end in ("//", "\\/", "2f", ";"))
        return re.compile(f"{re.escape(name)}(?:{after_slashes})".encode())

    def is_meant_by(self, match: re.Match[bytes]) -> bool:
        """One port has one listener, so with the port written out, either scheme is this server."""
        scheme = (match["scheme"] or b"").decode().lower()
        return not match["colon"] or scheme == self.scheme or bool(scheme and match["port_colon"])


def server_of(url: str) -> tuple[str, int | None]:
    """The host and port of an HTTP URL. Raises ValueError if it is malformed."""
    parts = urlsplit(url)
    default = _DEFAULT_PORTS.get(parts.scheme)
    return parts.hostname or "", default and (parts.port or default)


def escaped(text: str) -> str:
    """A pattern for the text as it is, or escaped for JSON, a URL or HTML, once or one inside another."""
    return "".join(re.escape(each) if each.isalnum() or each in "._-" else _escapes(each) for each in text)


def _escapes(character: str) -> str:
    plain, code = r"\\{0,7}/" if character == "/" else re.escape(character), ord(character)
    return rf"(?i:{plain}|%(?:25){{0,2}}{code:02x}|\\{{1,4}}u{code:04x}|&#x{code:x};|&#0?{code};)"


def _origin_pattern(host: str, port: str, *, port_optional: bool) -> str:
    """The colon of any scheme matches, or `ws://host` would be taken for `//host`. See `BaseUrl.is_meant_by`."""
    return (
        rf"(?:(?P<scheme>https?)?(?P<colon>{_COLON})|(?<![\w/]))(?P<slash>{SLASH})(?P=slash){host}"
        rf"(?:(?P<port_colon>{_COLON}){port}){'?' if port_optional else ''}(?![\w@-]|\.\w|{_COLON}\d)"
    )


SLASH, _COLON = _escapes("/"), _escapes(":")
_ANY_HOST = rf"(?:[\w.-]{{1,253}}+|{_escapes('[')}(?:[0-9a-f.]|{_COLON}){{2,45}}+{_escapes(']')})"
ANY_ORIGIN = _origin_pattern(_ANY_HOST, r"\d{1,5}", port_optional=True)
SEGMENT_END = r"(?![\w~-]|\.\w)"


def written_like(match: re.Match[bytes], origin: str, path: str) -> bytes:
    """Write a URL with the same escapes as the matched one, and with a scheme only if that had one."""
    slash = match["slash"] or match["path_slash"]
    colon = match["colon"] or match["port_colon"] or b":"
    url = (origin if match["colon"] else origin.partition(":")[2]) + path
    if b"%" in slash + colon:
        url = quote(url, safe="/:")
    return url.encode().replace(b":", colon).replace(b"/", slash)


def undecided_from(text: bytes, url: BaseUrl) -> int:
    """The position from which to hold the text back, since the next chunk may decide whether it is this URL."""
    window = text[-url.longest :]
    start = _COULD_START.search(text, len(text) - len(window) + len(window.rstrip(_URL_BYTES)))
    return start.start() if start else len(text)
