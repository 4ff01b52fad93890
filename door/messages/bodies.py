"""Decompresses and truncates a body within size limits, for the decision and the log."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from door import values
from door.messages import compression
from door.redaction import Redactor

# Read this far past the cap, so that a secret which straddles the cut is still whole when it is redacted.
CUT_MARGIN = 4096

_COMPRESSION = re.compile(rb"gzip|deflate|br|zstd|compress")


@dataclass(frozen=True, slots=True)
class Body:
    """A body with its content coding undone. `whole` is false if that failed, or stopped at a limit."""

    data: bytes
    whole: bool = True
    packed: bool = False  # still compressed, so that no secret in it could be found

    def stored(self, cap: int, redactor: Redactor) -> bytes:
        if self.packed:
            return b""
        redacted = redactor.data(self.data[: cap + CUT_MARGIN])
        # The margin may end in half a secret, and redacting may have moved it up.
        return (redacted[:-CUT_MARGIN] if len(self.data) >= cap + CUT_MARGIN else redacted)[:cap]

    def json(self) -> Any:
        """The body's value if it is JSON, else None."""
        try:
            return values.parse(self.data, repeats=True) if self.whole and self.data else None
        except ValueError:
            return None


def decode(data: bytes, coding: bytes, limit: int) -> Body:
    coding = coding.lower()
    if not data or coding in (b"", b"identity"):
        return Body(data)
    if coding in compression.CODINGS:
        decompressor, plain = compression.Decompressor(coding), bytearray()
        with suppress(compression.CorruptError):
            # Servers disagree about whether a second member counts.
            for piece in decompressor.feed(data, one_member=True):
                plain += piece
                if len(plain) > limit:
                    break
            if plain or decompressor.finished:
                return Body(bytes(plain[:limit]), decompressor.finished and len(plain) <= limit)
    return Body(data, whole=False, packed=bool(_COMPRESSION.search(coding)))
