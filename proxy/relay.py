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
from door.links import Links
from door.outcomes import Outcome
from door.requests import Request
from proxy import replies
from proxy.answers import Answer
from proxy.entries import Ending
from proxy.views import Destination
from sealing.manifest import Operation

_UNSETTLED = {"error": "log_incomplete", "detail": "the call went to the world, but its end could not be logged"}


@dataclass(slots=True)
class Relay:
    request: Request
    own_headers: Headers
    links: Links | None  # None for the door's own calls, whose answers stay as they are
    rewrite_urls: bool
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
        answer = Answer(response, self.request, self.keep_bytes)
        stream = cast(httpx.AsyncByteStream, response.stream)
        try:
            if self.links:
                answer.link_back(self.links, in_body=self.rewrite_urls)
            await self._deliver(answer, lambda: answer.ending(served_by, time.perf_counter() - began, early=self.hold))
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
            headers=[*headers.towards_world(self.request.headers, self.own_headers), headers.VIA],
            stream=httpx.ByteStream(self.request.body),
            extensions={"target": (to.address.base_path + self.request.target).encode(), "socket": to.address.socket},
        )
        return await transport.handle_async_request(request)

    async def _deliver(self, answer: Answer, ending: Callable[[], Ending]) -> None:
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

    async def _stream(self, answer: Answer, chunk: bytes) -> bytes | None:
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
        ending.flags = ()
        if self.fault and self.fault.mode is Mode.TIMEOUT_AFTER_COMMIT:
            ending.status, body = int(self.fault.status), self.fault.body
        else:
            ending.status = 504 if isinstance(error, httpx.TimeoutException) else 502
            body = {"error": "world_unavailable", "detail": f"the world failed: {error}"}
        await self.settle(ending)
        if self.fault:
            await replies.hold_back(self.receive, self.fault.delay_seconds)
        await replies.reply(self.send, ending.status, body)
