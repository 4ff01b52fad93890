"""Streaming decompression and compression, so that memory does not grow with what a body expands to."""

import sys
import zlib
from collections.abc import Callable, Generator, Iterator
from importlib import import_module
from typing import Any

CODINGS = frozenset({b"gzip", b"x-gzip", b"deflate", b"br", b"zstd"})

_PIECE_BYTES = 256 * 1024
_GZIP_OR_ZLIB, _GZIP, _HEADERLESS = zlib.MAX_WBITS | 32, zlib.MAX_WBITS | 16, -zlib.MAX_WBITS

Compress = Callable[[bytes, bool], bytes]
"""Takes a part, and whether it is the last. What it returns can be decompressed at once, so a stream never stalls."""


class CorruptError(ValueError):
    """The bytes are not in the coding that they were said to be in."""


class Decompressor:
    def __init__(self, coding: bytes) -> None:
        self._coding = coding
        self._member: Any = None
        self.finished = False
        """Whether the bytes so far end where a member does. gzip and zstd may have several, one after another."""

    def feed(self, data: bytes, *, one_member: bool = False) -> Iterator[bytes]:
        """Yield what the bytes expand to, in pieces of a bounded size. Raises CorruptError."""
        while data:
            if self._member is None or self.finished:
                self._member, self.finished = self._start(data), False
            data = yield from self._brotli(data) if self._coding == b"br" else self._zlib_or_zstd(data)
            if data and one_member:
                self.finished = False
                return

    def _start(self, data: bytes) -> Any:
        if self._coding == b"br":
            return _brotli().Decompressor()
        if self._coding == b"zstd":
            return _zstd().ZstdDecompressor()
        # Some servers leave zlib's header out of `deflate` (RFC 9110, section 8.4.1.2).
        headerless = self._coding == b"deflate" and data[0] & 0x0F != zlib.DEFLATED and data[0] != 0x1F
        return zlib.decompressobj(_HEADERLESS if headerless else _GZIP_OR_ZLIB)

    def _zlib_or_zstd(self, data: bytes) -> Generator[bytes, None, bytes]:
        is_zstd = self._coding == b"zstd"
        failure = _zstd().ZstdError if is_zstd else zlib.error
        try:
            while not self._member.eof and (piece := self._member.decompress(data, _PIECE_BYTES)):
                # zstd keeps the input that it has not used yet, and zlib hands it back.
                data = b"" if is_zstd else self._member.unconsumed_tail
                yield piece
        except failure as error:
            raise CorruptError(str(error)) from error
        self.finished = self._member.eof
        return bytes(self._member.unused_data)

    def _brotli(self, data: bytes) -> Generator[bytes, None, bytes]:
        try:
            while piece := self._member.process(data, output_buffer_limit=_PIECE_BYTES):
                data = b""
                yield piece
        except _brotli().error as error:
            raise CorruptError(str(error)) from error
        self.finished = self._member.is_finished()
        return b""


def compressor(coding: bytes) -> Compress:
    """At a fast level, since it runs on the event loop."""
    if coding == b"br":
        br = _brotli().Compressor(quality=1)
        return lambda data, last: bytes(br.process(data) + (br.finish() if last else br.flush()))
    if coding == b"zstd":
        zstd = _zstd().ZstdCompressor(1)
        return lambda data, last: bytes(zstd.compress(data, zstd.FLUSH_FRAME if last else zstd.FLUSH_BLOCK))
    deflate = zlib.compressobj(1, wbits=zlib.MAX_WBITS if coding == b"deflate" else _GZIP)
    return lambda data, last: deflate.compress(data) + deflate.flush(zlib.Z_FINISH if last else zlib.Z_SYNC_FLUSH)


# Imported on first use, since most commands never meet either coding.
def _brotli() -> Any:
    return import_module("brotli")


def _zstd() -> Any:
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
