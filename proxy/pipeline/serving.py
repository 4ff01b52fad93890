"""Step 4: the call goes to its upstream, and the answer is read as far as is needed to start passing it on."""

import asyncio
import json
import time
from contextlib import suppress

from door.faults import Fault
from door.links import rewriting
from door.links.rewriting import BodyRewriter
from door.messages import arguments, bodies, headers
from door.messages.compression import CorruptError
from door.messages.headers import Headers
from door.messages.requests import Request
from door.outcomes import Flag
from door.routing.routes import READ_METHODS
from proxy.pipeline.admitting import AdmittedCall
from proxy.responses import Response, UpstreamError
from proxy.setup import Setup

# How long a body that may need rewriting has to arrive whole, before it is taken for a stream.
PATIENCE_SECONDS = 0.25
# How long the door listens for the end of a write's streamed answer, when no caller is reading it.
LISTEN_SECONDS = 5.0

_BODILESS = (204, 304)
_PARTIAL = 206


async def serve(admitted: AdmittedCall, setup: Setup) -> "Answer":
    request, began = admitted.call.request, time.perf_counter()
    own = [(headers.CALLER, str(admitted.call.caller).encode()), *admitted.world.headers.get(admitted.call.service, ())]
    if admitted.row.trial_id:
        own.append((headers.TRIAL, admitted.row.trial_id.encode()))
    head = [*headers.towards_world(request.headers, own), headers.VIA]
    outgoing = Request(request.method, request.path, request.query, head, request.body)
    answer = None
    try:
        answer = Answer(await admitted.upstream.send(outgoing), admitted, setup, began)
        answer.first_part = await answer.read_ahead(everything=admitted.is_held)
    except UpstreamError as error:
        answer = answer or Answer(Response(0), admitted, setup, began)
        answer.error = error
    return answer


class Answer:
    """An upstream's response on its way to the caller. The log gets a copy of its start, as the upstream sent it."""

    def __init__(self, response: Response, admitted: AdmittedCall, setup: Setup, began: float) -> None:
        self._response, self._request, self.began = response, admitted.call.request, began
        self.status = response.status  # 0 if none came
        self.headers: Headers = headers.end_to_end(response.headers)
        self.first_part = b""
        self.error: UpstreamError | None = None
        if self.status in _BODILESS:
            self.headers = [pair for pair in self.headers if pair[0] != b"content-length"]
        length, bodiless = headers.get(self.headers, b"content-length"), self.status in _BODILESS
        self._left = 0 if self._request.method == "HEAD" or bodiless else int(length) if length else None
        self.finished = self._left == 0
        self._contract, self._tool = setup.contract, admitted.call.action.tool
        self.is_interrupted = False  # the door hung up on a write that the world may not have finished
        self.is_altered = False
        self._type = headers.get(self.headers, b"content-type")
        self.coding = headers.get(self.headers, b"content-encoding")
        self.kept: list[bytes] = []
        self._room = self.most_kept = max(setup.limits.log_body_bytes + bodies.CUT_MARGIN, arguments.MAX_BYTES)
        self._rewriter: BodyRewriter | None = None
        # A range is counted in the world's own bytes.
        relinks, secrets = setup.contract.rewrite_urls and self.status != _PARTIAL, admitted.world.withheld
        if admitted.links:
            self.headers = admitted.links.in_headers(self.headers, self._request.target)
            if secrets:
                self.headers = [(name, secrets.literals_in(value)) for name, value in self.headers]
            if not bodiless and rewriting.is_readable_text(self._type, self.coding):
                self._rewriter = BodyRewriter(admitted.links, self._type, self.coding, relinks=relinks, secrets=secrets)
        self._rewrites = bool(self._rewriter and (relinks or secrets)) and self.status != _PARTIAL

    @property
    def is_kept_whole(self) -> bool:
        return self.finished and self._room >= 0

    @property
    def writes(self) -> bool:
        tool = self._tool
        return self._contract.effect(tool.name) == "write" if tool else self._request.method not in READ_METHODS

    def link_flags(self, *, early: bool) -> list[Flag]:
        """`early` says that the caller may get more of the answer after these have been logged."""
        if (own := self._rewriter) and (own.found or (own.relinks and early and not self.finished)):
            return [Flag.CHANNEL_IN_BODY if own.relinks else Flag.ADDRESS_EXPOSED]
        return []

    def alter(self, fault: Fault) -> None:
        """Add the fault's headers, and put in its values if the whole answer is JSON with a place for each."""
        if fault.set and self.is_kept_whole:
            with suppress(ValueError, LookupError, RecursionError):
                body = bodies.decode(self.first_part, self.coding, self.most_kept)
                self.first_part = json.dumps(fault.altered(json.loads(body.data))).encode()
                plain = [pair for pair in rewriting.without_size(self.headers) if pair[0] != b"content-encoding"]
                self.headers, self.is_altered = [*plain, (b"content-length", b"%d" % len(self.first_part))], True
        if self.is_altered or not fault.set:
            self.headers = headers.replaced(self.headers, fault.headers)

    async def close(self) -> None:
        """A world that streams its answer may do the write last, or never if the door hangs up. So listen first."""
        if not self.finished and self._left is None and 200 <= self.status < 300 and self.writes:
            try:
                async with asyncio.timeout(LISTEN_SECONDS):
                    while not self.finished:
                        await self._next()
            except (TimeoutError, UpstreamError) as error:
                self.is_interrupted = isinstance(error, TimeoutError) or error.timed_out
        if self._response.rest:
            await self._response.rest.aclose()

    async def read(self) -> bytes:
        return self._passed(await self._next())

    async def read_ahead(self, *, everything: bool) -> bytes:
        """The first part if the length is known, so that a short answer goes in one piece. Or all that a row keeps."""
        if not 200 <= self.status <= 599 or headers.has_control(self.headers):
            raise UpstreamError("its status or a header is not valid HTTP")
        chunks: list[bytes] = []
        events = b"text/event-stream" in self._type
        if everything and not events:
            await self._fill(chunks)
        elif everything and self.writes:
            await self._fill(chunks, LISTEN_SECONDS)
        elif self._left:
            chunks.append(await self._next())
        if self._rewrites and not (self.finished or events) and (self._left or self.coding):
            # Only a body that is seen whole can keep its length, and its compressed bytes.
            await self._fill(chunks, PATIENCE_SECONDS)
        return self._first(b"".join(chunks))

    async def _next(self) -> bytes:
        response = self._response
        chunk, response.body = response.body or (await anext(response.rest, b"") if response.rest else b""), b""
        if self._room > 0:
            self.kept.append(chunk[: self._room])
        self._room -= len(chunk)
        if self._left is not None:
            self._left -= len(chunk)
        self.finished = not chunk or self._left == 0
        return chunk

    async def _fill(self, chunks: list[bytes], seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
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
                raise UpstreamError("its answer cannot be decompressed") from error
        if self._rewriter:
            self._rewriter.look(chunk, self.finished)
        return chunk
