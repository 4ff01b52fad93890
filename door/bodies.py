"""Bounded readings of a body, for the log. The world and the caller always get the bytes as they were sent."""

import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from door import values
from door.redaction import Redactor

# Read this far past the cap, so that a secret which straddles the cut is still whole when it is redacted.
CUT_MARGIN = 4096

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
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
        if self.whole and self.data:
            with suppress(ValueError):
                return values.parse(self.data, repeats=True)
        return None


def decode(data: bytes, coding: bytes, limit: int) -> Body:
    coding = coding.lower()
    if not data or coding in (b"", b"identity"):
        return Body(data)
    if coding in (b"gzip", b"x-gzip", b"deflate"):
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        with suppress(zlib.error):
            return Body(inflater.decompress(data, limit), inflater.eof and not inflater.unused_data)
    return Body(data, whole=False, packed=bool(_COMPRESSION.search(coding)))
