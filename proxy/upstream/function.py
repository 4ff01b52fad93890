"""The caller's own process as the upstream: the door tells it to run a function, and it reports how that ended."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from door.links.urls import BaseUrl
from door.messages import functions, headers
from door.messages.functions import Word
from door.messages.requests import Request
from proxy.responses import Response, UpstreamError, json_response
from proxy.setup import Setup

_GAVE_UP = {"error": "caller_left", "detail": "the caller left before the function began"}


class FunctionUpstream:
    """Serves one call, and the actors' steps that it sets off."""

    served_by: str | None = "function"
    base_url: BaseUrl | None = None

    def __init__(self, setup: Setup, caller: str, say: Callable[[bytes], Awaitable[None]]) -> None:
        self._tools, self._seconds = setup.contract.tools, setup.limits.world_seconds
        self._caller, self._say = caller.encode(), say
        self._reports: asyncio.Queue[bytes] = asyncio.Queue(maxsize=1)
        self._has_left = False
        self.own_answer: tuple[int, bytes] | None = None
        """The status and the body that stand for how the caller's own function ended."""

    def hear(self, report: bytes) -> None:
        if self._reports.empty():
            self._reports.put_nowait(report)

    def hang_up(self) -> None:
        self._has_left = True
        self.hear(b"")

    async def send(self, request: Request) -> Response:
        name = request.path.removeprefix("/tools/")
        is_own = headers.get(request.headers, headers.CALLER) == self._caller
        if self._has_left:
            return json_response(499, _GAVE_UP)
        order = {"name": name} if is_own else {"name": name, "arguments": json.loads(request.body)}
        await self._say(functions.line(Word.RUN, order))
        word, body = functions.split(await self._report())
        if word == Word.MISSING:
            raise UpstreamError(f"{name} was not bound together with the function that set off the step", sent=False)
        if word not in (Word.RETURNED, Word.RAISED):
            raise UpstreamError("the process left before the function had ended")
        status = 200 if word == Word.RETURNED else 422 if self._tools[name].errors_change_nothing else 500
        if is_own:
            self.own_answer = status, body
        return Response(status, [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))], body)

    async def _report(self) -> bytes:
        try:
            return await asyncio.wait_for(self._reports.get(), self._seconds)
        except TimeoutError:
            self.hang_up()  # or its late report would pass for that of the next function
            raise UpstreamError(f"the function had not ended after {self._seconds:g} s", timed_out=True) from None
