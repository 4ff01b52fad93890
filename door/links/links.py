"""Rewrites links, so that a client which follows them still goes through the door.

In an answer the world's address becomes the caller's channel, and in a request that channel becomes the world's address
again. So the caller never needs the world's address, and the world never sees the channel.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from urllib.parse import urljoin, urlsplit, urlunsplit

from door.links import urls
from door.links.urls import OUTSIDE, SEGMENT_END, SLASH, BaseUrl, escaped
from door.messages import headers
from door.messages.bodies import Body
from door.messages.headers import Headers
from door.messages.requests import Request
from door.tokens import TOKEN_PREFIX

_WITH_LINKS = frozenset({b"location", b"content-location", b"link", b"refresh", b"set-cookie"})
_WITH_ORIGINS = (b"-allow-origin", b"security-policy", b"security-policy-report-only")  # these are not links
_LINK_TARGET = re.compile(r'"(?:[^"\\]|\\.)*+"|<([^<>]*)>')
_REFRESH_TARGET = re.compile(r"""(\A[\d.\s]*+[;,]?\s*+(?:url\s*=\s*)?+["']?)([^"']+)""", re.IGNORECASE)
_HOST = re.compile(rb"(?:[A-Za-z0-9_.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::[0-9]{1,5})?")
_BOUNDARY = re.compile(rb'multipart/.*?boundary="?([^";]+)', re.IGNORECASE)
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")


@lru_cache(maxsize=8192)
def channel_url(door: str, host: bytes, channel: str) -> BaseUrl:
    """A channel's URL. It uses `host` if that is valid, since a client sends credentials only to the name it used."""
    scheme, netloc, path, _, _ = urlsplit(door)
    if _HOST.fullmatch(host):
        with suppress(ValueError):
            urls.server_of(f"{scheme}://{host.decode()}")
            netloc = host.decode()
    return BaseUrl(f"{scheme}://{netloc}", path + channel)


@dataclass(slots=True)
class Links:
    world: BaseUrl
    channel: BaseUrl
    among_others: bool = False  # other services are behind the same door, and must not get its cookies

    def in_headers(self, head: Headers, target: str) -> Headers:
        """The headers of the answer to a request for `target`. Some APIs have their own, as `Operation-Location`."""
        return [
            (name, self._header(name, value.decode("latin-1"), target).encode("latin-1"))
            if name in _WITH_LINKS or ((b"//" in value or b"\\/" in value) and not name.endswith(_WITH_ORIGINS))
            else (name, value)
            for name, value in head
        ]

    def in_text(self, text: bytes, start: int, end: int) -> tuple[bytes, int]:
        """Rewrite each address that begins between two positions. Also returns the position where it stopped."""
        pieces = []
        for match in self.world.find(text, start) if self.world.may_be_in(text) else ():
            if match.start() >= end:
                break
            path = self.channel.path + (OUTSIDE if match["base"] is None else "")
            ours = self.world.is_meant_by(match)
            pieces += [
                text[start : match.start()],
                urls.written_like(match, self.channel.origin, path) if ours else match[0],
            ]
            start = match.end()
        return b"".join([*pieces, text[start:end]]), max(start, end)

    def in_request(self, request: Request, body: Body) -> Request:
        """The request with the world's address in place of the channel. A body that changes goes on uncompressed."""
        query = self._restore(request.query.encode()).decode()
        data = self._restore_body(body.data, headers.get(request.headers, b"content-type")) if body.whole else body.data
        if data == body.data:
            return replace(request, query=query)
        kept = [pair for pair in request.headers if pair[0] != b"content-encoding" and not headers.is_checksum(pair[0])]
        return replace(request, query=query, headers=kept, body=data)

    def _header(self, name: bytes, value: str, target: str) -> str:
        if name == b"set-cookie":
            return self._cookie(value)
        if name == b"link":
            return _LINK_TARGET.sub(lambda link: f"<{self._url(link[1], target)}>" if link[1] else link[0], value)
        if name == b"refresh":
            return _REFRESH_TARGET.sub(lambda found: found[1] + self._url(found[2], target), value)
        if name in _WITH_LINKS or value.startswith(self.world.origin + "/"):
            return self._url(value, target)
        return self.in_text(value.encode("latin-1"), 0, len(value))[0].decode("latin-1")

    def _url(self, reference: str, target: str) -> str:
        """Point a reference to the world at the channel, so that following it is checked again."""
        try:
            url = urljoin(self.world.origin + self.world.path + target, reference)
            if urls.server_of(url) != self.world.server:
                return reference
        except ValueError:
            return reference
        _, _, path, query, fragment = urlsplit(url)
        if _is_under(path, self.world.path):
            path = path.removeprefix(self.world.path)
        # urljoin leaves the dot segments of an absolute URL, and with them a client would climb out of the channel.
        path = urljoin("/", "/" + re.sub("%2[eE]", ".", path).replace("\\", "/").lstrip("/"))
        origin = self.channel.origin if urlsplit(reference).netloc else ""
        return origin + urlunsplit(("", "", f"{self.channel.path}/{path.lstrip('/')}", query, fragment))

    def _cookie(self, cookie: str) -> str:
        """The cookie, to be sent to the door whenever it would have been sent to the world (RFC 6265, section 5.4)."""
        pair, *attributes = cookie.split(";")
        kept = [pair]
        for attribute in attributes:
            name, _, value = (part.strip() for part in attribute.partition("="))
            if name.lower() == "path" and value.startswith("/") and (value != "/" or self.among_others):
                kept.append(f" {name}={self._cookie_path(value)}")
            elif not self._binds_to_world(name.lower(), value.lower()):
                kept.append(attribute)
        return ";".join(kept)

    def _cookie_path(self, path: str) -> str:
        if path != "/" and _is_under(path, self.world.path):
            return self.channel.path + path.removeprefix(self.world.path) or "/"
        if _is_under(self.world.path, path.rstrip("/")):
            return self.channel.path or "/"
        return self.channel.path + OUTSIDE + path

    def _binds_to_world(self, attribute: str, value: str) -> bool:
        if attribute == "domain":
            return f".{self.world.server[0]}".endswith("." + value.removeprefix("."))
        return attribute == "secure" and (self.world.scheme, self.channel.scheme) == ("https", "http")

    def _restore_body(self, data: bytes, content_type: bytes) -> bytes:
        """Only text is changed, since a binary format may store lengths that a change would break."""
        boundary = _BOUNDARY.match(content_type)
        delimiter = b"\r\n--" + boundary[1] if boundary else b""
        parts = data.split(delimiter) if delimiter else [data]
        return delimiter.join([part if _BINARY.search(part) else self._restore(part) for part in parts])

    def _restore(self, text: bytes) -> bytes:
        def restored(match: re.Match[bytes]) -> bytes:
            if match["colon"] and not match["scheme"]:
                return match[0]
            origin = self.world.origin if match["slash"] else ""
            return urls.written_like(match, origin, "" if match["outside"] else self.world.path)

        return _channel_pattern(self.channel).sub(restored, text)


def may_quote(channel: BaseUrl, query: str, body: bytes) -> bool:
    """Whether the request might contain the channel's URL. A quick test that rules out nearly every request."""
    if TOKEN_PREFIX in channel.path:
        return TOKEN_PREFIX in query or TOKEN_PREFIX.encode() in body
    return channel.may_be_in(query.encode()) or channel.may_be_in(body)


def _is_under(path: str, base: str) -> bool:
    return (path + "/").startswith(base + "/")


@lru_cache(maxsize=1024)
def _channel_pattern(channel: BaseUrl) -> re.Pattern[bytes]:
    if TOKEN_PREFIX in channel.path:
        # The token identifies the channel under any host name, or under none, as in a relative `Location`.
        start = f"(?:{urls.ANY_ORIGIN})?(?P<path_slash>{SLASH}){escaped(channel.path[1:])}"
    else:
        start = f"{channel.origin_pattern}{escaped(channel.path)}(?!{escaped('/w/' + TOKEN_PREFIX)})"
    return re.compile(f"{start}{SEGMENT_END}(?P<outside>{escaped(OUTSIDE)})?".encode(), re.IGNORECASE)
