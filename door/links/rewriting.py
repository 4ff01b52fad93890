"""Changes an answer's body as it passes: hides the world's secrets, and with `rewrite_urls` its address too."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from door.links import urls
from door.links.links import Links
from door.messages import compression, headers
from door.messages.headers import Headers
from door.redaction import Redactor

_TEXT = re.compile(
    rb"\s*(?:text/[^;]*|[^;]*[/+.-](?:(?:nd|geo)?json[l5]?|json-seq|jsonlines|xml|yaml|toml|csv|graphql|javascript"
    rb"|ecmascript|mpegurl|urlencoded)|application/x-amz-json[^;]*|)\s*(?:;|$)",
    re.IGNORECASE,
)
_LONGEST_ESCAPE = 12  # of one character


@lru_cache(maxsize=256)
def is_readable_text(content_type: bytes, coding: bytes) -> bool:
    """An answer with no type may be text too."""
    known = coding.lower() in compression.CODINGS or coding.lower() in (b"", b"identity")
    return known and bool(_TEXT.match(content_type))


def without_size(head: Headers) -> list[tuple[bytes, bytes]]:
    """Drop the headers that rewriting makes wrong. `ETag` stays: it names a version, and `If-Match` needs it."""
    dropped = (b"content-length", b"accept-ranges")
    return [pair for pair in head if pair[0] not in dropped and not headers.is_checksum(pair[0])]


class BodyRewriter:
    """Takes one body in parts. It holds back only a part's last bytes, which could begin the address or a secret."""

    def __init__(
        self, links: Links, content_type: bytes, coding: bytes, *, relinks: bool = True, secrets: Redactor | None = None
    ) -> None:
        self._links, self._type, self._coding = links, content_type, coding.lower()
        self.relinks, self._secrets, self._unsent = relinks, secrets, b""
        self._decompressor = compression.Decompressor(self._coding) if self._coding in compression.CODINGS else None
        self._compress: compression.Compress | None = None
        self._before = self._held = b""
        self._opaque = False
        self.found = self._hid = False

    def is_needed_for(self, whole_body: bytes) -> bool:
        if not (self._decompressor or self._secrets or self._links.world.may_be_in(whole_body)):
            return False
        probe = BodyRewriter(self._links, self._type, self._coding, secrets=self._secrets)
        with suppress(compression.CorruptError):
            for piece in probe._pieces(whole_body):
                probe._text(piece, last=False)
            probe._text(b"", last=True)
        self.found = probe.found
        return probe._hid or (probe.found and self.relinks)

    def look(self, part: bytes, last: bool) -> None:
        """Set `found` if the body holds the address, without rewriting it."""
        if self.found or self._opaque:
            return
        if last and not (self._decompressor or self._held or self._links.world.may_be_in(part)):
            return
        try:
            for piece in self._pieces(part):
                self._text(piece, last=False)
                if self.found:
                    return
            self._text(b"", last)
        except compression.CorruptError:
            self._opaque = True

    def rewrite(self, part: bytes, last: bool) -> bytes:
        """What the caller gets for this part, in the coding that it came in. Raises CorruptError."""
        if not self._decompressor:
            return self._text(part, last)
        compress = self._compress = self._compress or compression.compressor(self._coding)
        output = [compress(self._text(piece, last=False), False) for piece in self._pieces(part)]
        if last and not self._decompressor.finished:
            raise compression.CorruptError("the compressed body ends early")
        return b"".join([*output, compress(self._text(b"", last), True) if last else b""])

    def _pieces(self, part: bytes) -> Iterable[bytes]:
        return self._decompressor.feed(part) if self._decompressor else (part,)

    def _text(self, piece: bytes, last: bool) -> bytes:
        text = self._relinked(piece, last)
        if not self._secrets:
            return text
        text = self._unsent + text
        hidden = text if self._opaque else self._secrets.literals_in(text)
        self._hid = self._hid or hidden != text
        # What ends a line is sent at once, so that a stream of events keeps its pace.
        longest = _LONGEST_ESCAPE * max(map(len, self._secrets.literals))
        end = len(hidden) if last else max(hidden.rfind(b"\n") + 1, len(hidden) - longest)
        self._unsent = hidden[end:]
        return hidden[:end]

    def _relinked(self, piece: bytes, last: bool) -> bytes:
        self._opaque = self._opaque or (not self._type and b"\0" in piece)
        # The last byte already sent is kept, since what comes before `//host` decides whether it is a URL.
        text, start = self._before + self._held + piece, len(self._before)
        if self._opaque:
            self._before = self._held = b""
            return text[start:]
        end = len(text) if last else max(start, urls.undecided_from(text, self._links.world))
        rewritten, end = self._links.in_text(text, start, end)
        self.found = self.found or rewritten != text[start:end]
        self._before, self._held = text[max(end - 1, 0) : end], text[end:]
        return rewritten if self.relinks else text[start:end]
