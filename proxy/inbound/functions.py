"""The door's side of a call to a bound Python function. `door.messages.functions` describes the exchange."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from starlette.types import Receive, Send

from door.decision import Code, Refusal
from door.messages import arguments, bodies, functions
from door.messages.bodies import Body
from door.messages.functions import Word
from door.messages.requests import Request
from door.routing.actions import Action
from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.pipeline import Pipeline
from proxy.responses import Response, json_response
from proxy.setup import Setup
from proxy.upstream.function import FunctionUpstream

# Without the second, nginx would keep each line until the response had ended.
_HEAD = [(b"content-type", functions.MEDIA_TYPE.encode()), (b"x-accel-buffering", b"no")]
_EXITING = functions.line(Word.EXITING)
_JSON = [(b"content-type", b"application/json")]


class FunctionEndpoint:
    def __init__(self, setup: Setup, pipeline: Pipeline) -> None:
        self._setup, self._contract, self._pipeline = setup, setup.contract, pipeline
        self._names = [id for id, tool in self._contract.tools.items() if self._contract.is_python(tool.service)]
        # The process keeps its own value, so the door needs no more of a report than lets the log see that it is cut.
        self._report_bytes = max(setup.limits.log_body_bytes, arguments.MAX_BYTES) + 2 * bodies.CUT_MARGIN

    def listing(self) -> Response:
        return json_response(200, {"functions": self._names})

    async def handle(self, incoming: IncomingRequest, receive: Receive, send: Send, wait: Callable[[], None]) -> None:
        """`incoming` holds the first line. `wait` lifts the limit on the request's time until more of it comes."""
        wait()
        await send({"type": "http.response.start", "status": 200, "headers": _HEAD})
        process = FunctionUpstream(self._setup, str(incoming.caller), partial(_say, send))
        call = self._as_call(incoming)
        listening = asyncio.create_task(self._listen(receive, call, process, wait))
        call.process, call.until_left = process, partial(asyncio.wait, [listening])
        try:
            answer = await self._answer(await self._pipeline.handle(call), process)
            await _say(send, functions.line(Word.ANSWER, answer | {"held": bool(call.held)}))
            if call.held:
                await asyncio.wait([call.held])
                await _say(send, functions.line(Word.END))
            await send({"type": "http.response.body", "body": b""})
        finally:
            listening.cancel()

    def _as_call(self, incoming: IncomingRequest) -> IncomingRequest:
        name = unquote(incoming.request.path.removeprefix(f"{functions.PATH}/"))
        word, value = functions.split(incoming.request.body)
        tool, excess = self._contract.tools_by_name[name] if name in self._names else None, incoming.excess
        if word != Word.CALL and not excess:
            cause = Body(value).json() if word == Word.UNREADABLE else "it is no call of a function"
            excess = Refusal(Code.NOT_PERMITTED, f"{name[:200]} cannot be logged: {str(cause)[:500]}", 400)
        request = Request("POST", tool.route.template if tool else incoming.request.path, "", _JSON, value)
        action = Action(tool, flaw=None if tool else f'the contract has no Python tool named "{name[:200]}"')
        return replace(incoming, request=request, action=action, excess=excess, service=tool.service if tool else None)

    async def _listen(
        self, receive: Receive, call: IncomingRequest, process: FunctionUpstream, wait: Callable[[], None]
    ) -> None:
        """Pass on each line, until the caller leaves or the call is over."""
        line = b""
        try:
            while (message := await receive()).get("more_body"):
                for part in message["body"].splitlines(keepends=True):
                    line += part[: self._report_bytes - len(line)]
                    if part.endswith(b"\n"):
                        wait()
                        if line == _EXITING:
                            call.is_due = True
                        else:
                            process.hear(line)
                        line = b""
        finally:
            call.is_due = True
            process.hang_up()

    async def _answer(self, response: Response, process: FunctionUpstream) -> dict[str, object]:
        body = await response.read(max(self._setup.limits.max_body_bytes, self._report_bytes))
        if body is None or not body.whole:
            return {"status": 502, "headers": {}, "body": "the answer broke off, or is too large"}
        if (response.status, body.data) == process.own_answer:
            return {"own": True}
        head = {name.decode(): value.decode(errors="replace") for name, value in response.headers}
        return {"status": response.status, "headers": head, "body": body.data.decode(errors="replace")}


async def _say(send: Send, line: bytes) -> None:
    await send({"type": "http.response.body", "body": line, "more_body": True})
