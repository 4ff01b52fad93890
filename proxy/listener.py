"""The data port: finds the caller by its channel, reads the whole request within the limits, and hands it on."""

from collections.abc import Awaitable, Callable

from starlette.types import Message, Receive, Scope, Send

from door import headers
from door.callers import AGENT, Caller
from door.decision import Code, Refusal
from door.redaction import TOKEN_PREFIX
from door.requests import Request
from proxy.gate import OVERLOADED, Arrival, Gate
from proxy.protocol import HAS_LEFT, UNREAD
from proxy.setup import Setup
from sealing.contract import MCP_PATH

McpHandler = Callable[[Arrival, Scope, Receive, Send], Awaitable[None]]


class Listener:
    """A raw ASGI endpoint, since a framework's router would decode the path before the door had seen it."""

    def __init__(self, setup: Setup, gate: Gate, mcp: McpHandler | None) -> None:
        self._setup, self._limits, self._gate, self._mcp = setup, setup.limits, gate, mcp
        # With no one to give a channel to, a world's own `/w/...` routes pass untouched.
        self._channel_start = "/w/" if len(setup.contract.callers) > 1 else f"/w/{TOKEN_PREFIX}"
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        channel, path = self._split(scope["raw_path"].decode())
        world, caller = self._identify(channel)
        chunks: list[bytes] = []
        try:
            excess = scope.get(UNREAD) or self._excess(scope) or await self._read(receive, chunks) or scope.get(UNREAD)
            query = scope["query_string"].decode()
            request = Request(scope["method"], path, query, scope["headers"], b"".join(chunks))
            arrival = Arrival(world, caller, request, channel, excess=excess, has_left=scope[HAS_LEFT])
            if self._mcp and path.removesuffix("/") == MCP_PATH and caller and not excess:
                await self._mcp(arrival, scope, receive, send)
            else:
                await self._gate.handle(arrival, receive, send)
        except _CallerLeftError:
            pass  # before its body was whole, so there was no call
        finally:
            self._held_bytes -= sum(map(len, chunks))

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

    async def _read(self, receive: Receive, chunks: list[bytes]) -> Refusal | None:
        size, more = 0, True
        while more:
            message: Message = await receive()
            if message["type"] == "http.disconnect":
                raise _CallerLeftError
            chunks.append(chunk := message["body"])
            size, more = size + len(chunk), message["more_body"]
            self._held_bytes += len(chunk)
            if size > self._limits.max_body_bytes:
                return self._body_too_large()
            if chunk and self._held_bytes > self._limits.max_held_bytes:
                return OVERLOADED
        return None

    def _body_too_large(self) -> Refusal:
        return Refusal(Code.TOO_LARGE, f"the body is larger than {self._limits.max_body_bytes} bytes", 413)


class _CallerLeftError(Exception):
    pass
