"""Takes an admitted call to the world, and its answer back. The caller never has all of it before the row settles."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

import httpx
import orjson
from starlette.types import Receive, Send

from door import headers
from door.faults import Fault, Mode
from door.headers import Headers
from door.outcomes import Outcome
from door.requests import Request
from proxy import replies
from proxy.entries import Ending
from proxy.views import Destination
from sealing.manifest import Operation

_BODILESS = (204, 304)
_UNSETTLED = {"error": "log_incomplete", "detail": "the call went to the world, but its end could not be logged"}


@dataclass(slots=True)
class Relay:
    request: Request
    own_headers: Headers
    channel: str  # the start of a path that leads back through the caller's channel
    fault: Fault | None
    hold: bool  # the caller gets no byte before the row is settled
    keep_bytes: int
    settle: Callable[[Ending], Awaitable[bool]]
    mark_answered: Callable[[], Awaitable[None]]  # for an answer that goes out after its row has settled
    has_left: Callable[[], bool]
    receive: Receive
    send: Send

    async def run(self, transport: httpx.AsyncBaseTransport, destination: Destination | Operation | None) -> None:
        served_by = destination.served_by if isinstance(destination, Destination) else "fake" if destination else None
        began = time.perf_counter()
        try:
            response = await self._ask(transport, destination)
        except httpx.TransportError as error:
            outcome = Outcome.FAILED if isinstance(error, httpx.ConnectError) else Outcome.UNKNOWN
            ending = Ending(outcome, served_by=served_by, seconds=time.perf_counter() - began)
            ending.abandoned = isinstance(error, httpx.TimeoutException)
            return await self._fail(ending, error)
        answer = _Answer(response, self.request.method, self.keep_bytes)
        stream = cast(httpx.AsyncByteStream, response.stream)
        try:
            if isinstance(destination, Destination) and (location := headers.get(answer.headers, b"location")):
                answer.headers = self._relocated(answer.headers, location, destination)
            await self._deliver(answer, lambda: answer.ending(served_by, time.perf_counter() - began))
        finally:
            await stream.aclose()

    async def _ask(self, transport: httpx.AsyncBaseTransport, to: Destination | Operation | None) -> httpx.Response:
        if to is None:
            raise httpx.ConnectError("it was registered for a sidecar with another manifest")
        if isinstance(to, Operation):
            body = b"" if to.body is None else orjson.dumps(to.body)
            head = [replies.JSON, (b"content-length", b"%d" % len(body))] if body else []
            return httpx.Response(to.status or 200, headers=head, stream=httpx.ByteStream(body))
        request = httpx.Request(
            self.request.method,
            to.url,
            headers=headers.towards_world(self.request.headers, self.own_headers),
            stream=httpx.ByteStream(self.request.body),
            extensions={"target": (to.address.base_path + self.request.target).encode(), "socket": to.address.socket},
        )
        return await transport.handle_async_request(request)

    async def _deliver(self, answer: "_Answer", ending: Callable[[], Ending]) -> None:
        try:
            ahead = await answer.read_ahead(everything=self.hold)
        except httpx.TransportError as error:
            return await self._fail(ending(), error)
        if self.fault and self.fault.mode is Mode.TIMEOUT_AFTER_COMMIT:
            return await self._fail(ending(), None)
        settled = self.hold or answer.finished
        if settled and not await self._settle(ending(), answered=not self.hold):
            return await replies.reply(self.send, 502, _UNSETTLED)
        if self.fault:
            await replies.hold_back(self.receive, self.fault.delay_seconds)
        # A caller may act as soon as it has the status, so the mark comes first where nothing is left to stream.
        marked = self.hold and answer.finished
        if marked:
            await self._mark_answered()
        await self.send({"type": "http.response.start", "status": answer.status, "headers": answer.headers})
        last = ahead if answer.finished else await self._stream(answer, ahead)
        # Returning with the answer unfinished makes the server cut the connection, which no caller takes for an end.
        if (settled or await self._settle(ending(), answered=last is not None)) and last is not None:
            if self.hold and not marked:
                await self._mark_answered()
            await self.send({"type": "http.response.body", "body": last})

    async def _mark_answered(self) -> None:
        if not self.has_left():
            await self.mark_answered()

    def _settle(self, ending: Ending, *, answered: bool) -> Awaitable[bool]:
        ending.answered = answered and not self.has_left()
        return self.settle(ending)

    async def _stream(self, answer: "_Answer", chunk: bytes) -> bytes | None:
        """Pass on all but the last part, and return that. None if the world or the caller broke off."""

        async def pass_on(chunk: bytes) -> bytes | None:
            with suppress(httpx.TransportError):
                while not answer.finished:
                    await self.send({"type": "http.response.body", "body": chunk, "more_body": True})
                    chunk = await answer.read()
                return chunk
            return None

        passing, leaving = asyncio.ensure_future(pass_on(chunk)), asyncio.ensure_future(self.receive())
        try:
            await asyncio.wait([passing, leaving], return_when=asyncio.FIRST_COMPLETED)
            return passing.result() if passing.done() else None
        finally:
            passing.cancel()
            leaving.cancel()
            await asyncio.wait([passing])

    async def _fail(self, ending: Ending, error: httpx.TransportError | None) -> None:
        """Answer in the world's place: for its failure, or for the fault that loses its answer."""
        if self.fault and self.fault.mode is Mode.TIMEOUT_AFTER_COMMIT:
            ending.status, body = int(self.fault.status), self.fault.body
        else:
            ending.status = 504 if isinstance(error, httpx.TimeoutException) else 502
            body = {"error": "world_unavailable", "detail": f"the world failed: {error}"}
        await self.settle(ending)
        if self.fault:
            await replies.hold_back(self.receive, self.fault.delay_seconds)
        await replies.reply(self.send, ending.status, body)

    def _relocated(self, head: Headers, location: bytes, destination: Destination) -> Headers:
        base = destination.address.base_path
        requested = destination.address.origin + base + self.request.target
        moved = headers.relocate(location.decode("latin-1"), requested=requested, base_path=base, channel=self.channel)
        return [(name, moved.encode("latin-1") if name == b"location" else value) for name, value in head]


class _Answer:
    """The world's answer as it comes, and a copy of its start."""

    def __init__(self, response: httpx.Response, method: str, keep_bytes: int) -> None:
        self.status = response.status_code
        self.headers: Headers = headers.end_to_end([(name.lower(), value) for name, value in response.headers.raw])
        if self.status in _BODILESS:
            self.headers = [pair for pair in self.headers if pair[0] != b"content-length"]
        length = headers.get(self.headers, b"content-length")
        self._left = 0 if method == "HEAD" or self.status in _BODILESS else int(length) if length else None
        self._chunks = aiter(cast(httpx.AsyncByteStream, response.stream))
        self._kept: list[bytes] = []
        self._room = keep_bytes
        self.finished = self._left == 0

    async def read(self) -> bytes:
        chunk = await anext(self._chunks, b"")
        if self._room > 0:
            self._kept.append(chunk[: self._room])
        self._room -= len(chunk)
        if self._left is not None:
            self._left -= len(chunk)
        self.finished = not chunk or self._left == 0
        return chunk

    async def read_ahead(self, *, everything: bool) -> bytes:
        """The first part if the length is known, so that a short answer goes in one piece. Or all that a row keeps."""
        if not 200 <= self.status <= 599 or headers.has_control(self.headers):
            raise httpx.ReadError("its status or a header is not valid HTTP")
        chunks = []
        if everything and b"text/event-stream" not in headers.get(self.headers, b"content-type"):
            while not self.finished and self._room > 0:
                chunks.append(await self.read())
        elif self._left:
            chunks.append(await self.read())
        return b"".join(chunks)

    def ending(self, served_by: str | None, seconds: float) -> Ending:
        status, coding = self.status, headers.get(self.headers, b"content-encoding")
        whole = self.finished and self._room >= 0
        return Ending(Outcome.of(status), status, status, served_by, seconds, b"".join(self._kept), coding, whole)
