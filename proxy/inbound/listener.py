"""The data port: finds the caller by its channel, reads the whole request within the limits, and hands it on."""

import asyncio
from contextlib import suppress

from starlette.types import Message, Receive, Scope, Send

from door.callers import AGENT, Caller
from door.decision import Code, Refusal
from door.messages import functions, headers
from door.messages.requests import Request
from door.tokens import TOKEN_PREFIX
from proxy.inbound.functions import FunctionEndpoint
from proxy.inbound.protocol import HAS_LEFT, UNREAD, WAIT
from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.pipeline import OVERLOADED, Pipeline
from proxy.responses import Response, Stream, UpstreamError
from proxy.setup import Setup
from sealing.config.contract import MCP_PATH

_FUNCTION = f"{functions.PATH}/"
_MANY_CHUNKS = 8


class Listener:
    """A raw ASGI endpoint, since a framework's router would decode the path before the door had seen it."""

    def __init__(self, setup: Setup, pipeline: Pipeline) -> None:
        self._setup, self._limits, self._pipeline = setup, setup.limits, pipeline
        self._functions = FunctionEndpoint(setup, pipeline)
        if setup.contract.mcp or setup.contract.services:
            from proxy.inbound.mcp.endpoint import McpEndpoint  # only here, since a run waits for every import

            self._mcp = McpEndpoint(setup, pipeline)
        # With no one to give a channel to, a world's own `/w/...` routes pass untouched.
        self._channel_start = "/w/" if len(setup.contract.callers) > 1 else f"/w/{TOKEN_PREFIX}"
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        channel, path = self._split(scope["raw_path"].decode())
        world, caller = self._identify(channel)
        is_function = path.startswith(_FUNCTION) and scope["method"] == "POST"
        service, path = self._setup.contract.split_service(path)
        chunks: list[bytes] = []
        try:
            excess = scope.get(UNREAD) or self._excess(scope)
            excess = excess or await self._read(receive, chunks, one_line=is_function) or scope.get(UNREAD)
            # Joining a large body takes milliseconds, and lets go of the interpreter.
            body = b"".join(chunks) if len(chunks) < _MANY_CHUNKS else await asyncio.to_thread(b"".join, chunks)
            request = Request(scope["method"], path, scope["query_string"].decode(), scope["headers"], body)
            incoming = IncomingRequest(
                world,
                caller,
                request,
                channel,
                excess=excess,
                has_left=scope[HAS_LEFT],
                until_left=receive,
                service=service,
            )
            if is_function:
                return await self._functions.handle(incoming, receive, send, scope[WAIT])
            if path == functions.PATH and request.method == "GET" and caller and not service:
                response = self._functions.listing()
            elif self._is_mcp(service, path) and caller and not excess:
                response = await self._mcp.handle(incoming)
            else:
                response = await self._pipeline.handle(incoming)
            await _send(response, receive, send)
        except _CallerLeftError:
            pass  # before its body was whole, so there was no call
        finally:
            self._held_bytes -= sum(map(len, chunks))

    def _is_mcp(self, service: str | None, path: str) -> bool:
        contract = self._setup.contract
        return contract.is_mcp(service) if service else contract.mcp and path.removesuffix("/") == MCP_PATH

    def _split(self, path: str) -> tuple[str, str]:
        if not path.startswith(self._channel_start):
            return "", path
        token, _, rest = path.removeprefix("/w/").partition("/")
        return f"/w/{token}", f"/{rest}"

    def _identify(self, channel: str) -> tuple[str | None, Caller | None]:
        bare = self._setup.bare_world
        if not channel:
            return bare, AGENT if bare else None
        return self._setup.owner(channel[3:200]) or (bare, None)

    def _excess(self, scope: Scope) -> Refusal | None:
        limits = self._limits
        if len(scope["raw_path"]) + len(scope["query_string"]) > limits.max_target_bytes:
            return Refusal(Code.TOO_LARGE, f"the path and query are longer than {limits.max_target_bytes} bytes", 414)
        if sum([len(name) + len(value) for name, value in scope["headers"]]) > limits.max_header_bytes:
            return Refusal(Code.TOO_LARGE, f"the headers are larger than {limits.max_header_bytes} bytes", 431)
        if int(headers.get(scope["headers"], b"content-length") or 0) > limits.max_body_bytes:
            return self._body_too_large()
        return None

    async def _read(self, receive: Receive, chunks: list[bytes], *, one_line: bool) -> Refusal | None:
        size, more = 0, True
        while more:
            message: Message = await receive()
            if message["type"] == "http.disconnect":
                raise _CallerLeftError
            chunks.append(chunk := message["body"])
            size, more = size + len(chunk), message["more_body"] and not (one_line and chunk.endswith(b"\n"))
            self._held_bytes += len(chunk)
            if size > self._limits.max_body_bytes:
                return self._body_too_large()
            if chunk and self._held_bytes > self._limits.max_held_bytes:
                return OVERLOADED
        return None

    def _body_too_large(self) -> Refusal:
        return Refusal(Code.TOO_LARGE, f"the body is larger than {self._limits.max_body_bytes} bytes", 413)


async def _send(response: Response, receive: Receive, send: Send) -> None:
    await send({"type": "http.response.start", "status": response.status, "headers": response.headers})
    if response.rest is None:
        return await send({"type": "http.response.body", "body": response.body})
    passing, leaving = (
        asyncio.create_task(_pass_on(response.body, response.rest, send)),
        asyncio.ensure_future(receive()),
    )
    try:
        await asyncio.wait([passing, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        passing.cancel()
        leaving.cancel()
        with suppress(asyncio.CancelledError):
            await passing
        await response.rest.aclose()


async def _pass_on(part: bytes | None, rest: Stream, send: Send) -> None:
    # Returning with the answer unfinished makes the server cut the connection, which no caller takes for an end.
    with suppress(UpstreamError):
        while part is not None:
            await send({"type": "http.response.body", "body": part, "more_body": True})
            part = await anext(rest, None)
        await send({"type": "http.response.body", "body": b""})


class _CallerLeftError(Exception):
    pass
