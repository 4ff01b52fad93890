"""The world's answer on its way to the caller. The log gets a copy of its start, as the world sent it."""

import asyncio
from contextlib import suppress
from typing import cast

import httpx

from door import headers, rewriting
from door.compression import CorruptError
from door.headers import Headers
from door.links import Links
from door.outcomes import Flag, Outcome
from door.requests import Request
from door.rewriting import BodyRewriter
from proxy.entries import Ending

# How long a body that may need rewriting has to arrive whole, before it is taken for a stream.
PATIENCE_SECONDS = 0.25

_BODILESS = (204, 304)
_PARTIAL = 206


class Answer:
    def __init__(self, response: httpx.Response, request: Request, keep_bytes: int) -> None:
        self.status, self._request = response.status_code, request
        self.headers: Headers = headers.end_to_end([(name.lower(), value) for name, value in response.headers.raw])
        if self.status in _BODILESS:
            self.headers = [pair for pair in self.headers if pair[0] != b"content-length"]
        length = headers.get(self.headers, b"content-length")
        self._left = 0 if request.method == "HEAD" or self.status in _BODILESS else int(length) if length else None
        self._type = headers.get(self.headers, b"content-type")
        self._coding = headers.get(self.headers, b"content-encoding")
        self._chunks = aiter(cast(httpx.AsyncByteStream, response.stream))
        self._kept: list[bytes] = []
        self._room = keep_bytes
        self._rewriter: BodyRewriter | None = None
        self._rewrites = False
        self.finished = self._left == 0

    def link_back(self, links: Links, *, in_body: bool) -> None:
        """Point the headers' links at the caller's channel. Those of the body too, or else only look for them."""
        self.headers = links.in_headers(self.headers, self._request.target)
        if self.status not in _BODILESS and rewriting.is_readable_text(self._type, self._coding):
            self._rewriter = BodyRewriter(links, self._type, self._coding)
            # A range is counted in the world's own bytes.
            self._rewrites = in_body and self.status != _PARTIAL

    async def read(self) -> bytes:
        return self._passed(await self._next())

    async def read_ahead(self, *, everything: bool) -> bytes:
        """The first part if the length is known, so that a short answer goes in one piece. Or all that a row keeps."""
        if not 200 <= self.status <= 599 or headers.has_control(self.headers):
            raise httpx.ReadError("its status or a header is not valid HTTP")
        chunks: list[bytes] = []
        events = b"text/event-stream" in self._type
        if everything and not events:
            await self._fill(chunks)
        elif self._left:
            chunks.append(await self._next())
        if self._rewrites and not (self.finished or events) and (self._left or self._coding):
            # Only a body that is seen whole can keep its length, and its compressed bytes.
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self._fill(chunks)
        return self._first(b"".join(chunks))

    def ending(self, served_by: str | None, seconds: float, *, early: bool) -> Ending:
        """`early` says that the caller may get more of the answer after this has been logged."""
        status, whole = self.status, self.finished and self._room >= 0
        kept = b"".join(self._kept)
        ending = Ending(Outcome.of(status), status, status, served_by, seconds, kept, self._coding, whole)
        if self._rewriter and (self._rewriter.found or (self._rewrites and early and not self.finished)):
            ending.flags = (Flag.CHANNEL_IN_BODY if self._rewrites else Flag.ADDRESS_EXPOSED,)
        return ending

    async def _next(self) -> bytes:
        chunk = await anext(self._chunks, b"")
        if self._room > 0:
            self._kept.append(chunk[: self._room])
        self._room -= len(chunk)
        if self._left is not None:
            self._left -= len(chunk)
        self.finished = not chunk or self._left == 0
        return chunk

    async def _fill(self, chunks: list[bytes]) -> None:
        while not self.finished and self._room > 0:
            chunks.append(await self._next())

    def _first(self, data: bytes) -> bytes:
        """What the caller gets for the body's start. The headers are made to fit the whole."""
        if not self._rewriter or not self._rewrites:
            return self._passed(data)
        head = self._request.method == "HEAD"
        if self.finished and not head and not self._rewriter.is_needed_for(data):
            return data
        self.headers = rewriting.without_size(self.headers)
        if head:
            return data
        data = self._passed(data)
        if self.finished:
            self.headers = [*self.headers, (b"content-length", b"%d" % len(data))]
        return data

    def _passed(self, chunk: bytes) -> bytes:
        if self._rewriter and self._rewrites:
            try:
                return self._rewriter.rewrite(chunk, self.finished)
            except CorruptError as error:
                raise httpx.ReadError("its answer cannot be decompressed") from error
        if self._rewriter:
            self._rewriter.look(chunk, self.finished)
        return chunk
