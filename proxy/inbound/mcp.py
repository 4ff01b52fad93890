"""MCP at `<channel>/mcp`. A tool call becomes the HTTP request that it stands for, and goes through the pipeline."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from email.message import Message as MediaType
from typing import Any

import mcp_types as types
import yarl
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

from door import __version__
from door.decision import Code, Refusal
from door.messages import bodies, headers, requests
from door.messages.bodies import Body
from door.messages.requests import Request
from door.routing.actions import Action
from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.pipeline import Pipeline
from proxy.responses import Response, json_response
from proxy.setup import Setup
from sealing.config.contract import MCP_PATH
from sealing.errors import UnavailableError

Context = ServerRequestContext[Any, Any]

_EXCHANGE = "worlddoor.exchange"
# These describe the MCP message. Other headers, such as a credential, are meant for the world.
_OF_THE_MESSAGE = (b"accept", b"content-", b"mcp-", b"last-event-id", b"transfer-encoding")
_LOOPBACK_ORIGIN = re.compile(r"https?://(?:localhost|127\.0\.0\.1|\[::1\])(?::[0-9]+)?")


@dataclass(slots=True)
class _Exchange:
    """One MCP message, and whether the pipeline has had it as a call."""

    incoming: IncomingRequest
    called: bool = False


class Mcp:
    def __init__(self, setup: Setup, pipeline: Pipeline) -> None:
        self._contract, self._pipeline, self._limits = setup.contract, pipeline, setup.limits
        # As a browser writes it: in lower case, and with no default port.
        self._own_origin = str(yarl.URL(url).origin()) if (url := setup.options.public_url) else None
        server = Server(
            setup.contract.name,
            version=__version__,
            on_list_tools=self._list,
            on_call_tool=self._call,
            # Or the SDK lists every tool before each call, to check headers that the door never reads.
            get_tool_input_schema=lambda _: None,
        )
        # Stateless, so that any replica can answer. No list of host names, since a container knows the door by any.
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=setup.limits.max_body_bytes
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # Closed as if all were well, or the SDK's task group would wrap the sidecar's error past its handlers.
        async with aclosing(AsyncExitStack()) as stack:
            await stack.enter_async_context(self._manager.run())
            yield

    async def __call__(self, incoming: IncomingRequest, scope: Scope, receive: Receive, send: Send) -> Response | None:
        if not incoming.channel and (origin := self._foreign_origin(incoming.request)):
            flaw = f"a web page of {origin[:200]} cannot use MCP at the bare address; call through a channel"
            return await self._pipeline.handle(replace(incoming, caller=None, action=Action(flaw=flaw)))
        # In an outage the pipeline will refuse the calls, as tool results that the model can read.
        with suppress(UnavailableError):
            if not await self._pipeline.look_up(incoming.world):
                return await self._pipeline.handle(incoming)
        if incoming.request.method != "POST":
            # The door has nothing to say unasked, so it offers no stream to hold open.
            return json_response(405, {"error": "MCP is served by POST"}, [(b"allow", b"POST")])
        exchange, unread = _Exchange(incoming), [{"type": "http.request", "body": incoming.request.body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_once_logged(message: Message) -> None:
            if message["type"] == "http.response.start" and not exchange.called:
                await self._log_if_attempt(incoming)
            await send(message)

        scope = {**scope, _EXCHANGE: exchange, "path": MCP_PATH, "raw_path": MCP_PATH.encode()}
        await self._manager.handle_request(scope, receive_again, send_once_logged)
        return None

    def _foreign_origin(self, request: Request) -> str | None:
        """A page can reach the bare address by DNS rebinding. Its `Host` is then its own, so that proves nothing."""
        for name, value in request.headers:
            origin = value.decode(errors="replace").strip().lower()
            if name == b"origin" and origin != self._own_origin and not _LOOPBACK_ORIGIN.fullmatch(origin):
                return origin or "no origin"
        return None

    async def _list(self, context: Context, _: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        caller = _exchange(context).incoming.caller
        shown = self._contract.allowed_to if self._contract.mcp_list == "allowed" else self._contract.held_by
        return types.ListToolsResult(
            tools=[self._describe(name) for name in dict.fromkeys(shown(caller) if caller else ())]
        )

    def _describe(self, name: str) -> types.Tool:
        entry, in_path = self._contract.tools[name], self._contract.tools_by_name[name].route.names
        schema: dict[str, Any] = {"type": "object", **(entry.parameters or {"additionalProperties": True})}
        schema["properties"] = {argument: {"type": "string"} for argument in in_path} | schema.get("properties", {})
        if in_path:
            schema["required"] = list(dict.fromkeys([*in_path, *schema.get("required", [])]))
        hints = types.ToolAnnotations(read_only_hint=self._contract.effect(name) == "read")
        return types.Tool(name=name, description=entry.description, input_schema=schema, annotations=hints)

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        exchange = _exchange(context)
        exchange.called = True
        answer, body = await self._call_tool(exchange.incoming, params.name, params.arguments or {})
        text = _text(answer, body) if body else "the answer broke off, or is too large for a tool result"
        failed = not body or not 200 <= answer.status < 300
        if failed or not text:
            text = f"HTTP {answer.status} {text}".strip()
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    async def _log_if_attempt(self, incoming: IncomingRequest) -> None:
        """A call that the SDK turned down gets its row too, or a check could say that it was never attempted."""
        message = bodies.Body(incoming.request.body).json()
        if isinstance(message, dict) and message.get("method") != "tools/call":
            return
        params = _table(_table(message).get("params"))
        name, arguments = str(params.get("name")), _table(params.get("arguments"))
        await self._call_tool(incoming, name, arguments, flaw="the message is not valid MCP")

    async def _call_tool(
        self, incoming: IncomingRequest, name: str, arguments: dict[str, Any], flaw: str | None = None
    ) -> tuple[Response, Body | None]:
        passed = [pair for pair in incoming.request.headers if not pair[0].startswith(_OF_THE_MESSAGE)]
        if tool := self._contract.tools_by_name.get(name):
            request, action = requests.build(self._contract.routers[tool.service], tool, arguments, passed)
            incoming = replace(incoming, service=tool.service)
        else:
            request = Request("POST", MCP_PATH, "", passed, incoming.request.body)
            action = Action(flaw=f'no tool is named "{name[:200]}"')
        incoming = replace(incoming, request=request, action=replace(action, flaw=flaw or action.flaw))
        if len(request.target) > (most := self._limits.max_target_bytes):
            cut = replace(request, path=request.path[:most], query=request.query[:most])
            excess = Refusal(Code.TOO_LARGE, f"the arguments make a path and query of over {most} bytes", 414)
            incoming = replace(incoming, request=cut, action=Action(tool), excess=excess)
        # Shielded, so that the row is still settled if the caller leaves.
        return await asyncio.shield(self._read_answer(replace(incoming, until_left=asyncio.Future)))

    async def _read_answer(self, incoming: IncomingRequest) -> tuple[Response, Body | None]:
        response = await self._pipeline.handle(incoming)
        return response, await response.read(self._limits.max_body_bytes)


def _text(answer: Response, body: Body) -> str:
    media = MediaType()
    media["content-type"] = headers.get(answer.headers, b"content-type").decode(errors="replace")
    kind = media.get_content_type()
    errors = "replace" if kind.startswith("text/") or kind.endswith("json") else "strict"
    if body.whole:
        with suppress(LookupError, ValueError):
            return body.data.decode(media.get_content_charset("utf-8"), errors)
    return f"({len(body.data)} bytes of {kind}, which the door cannot show as text)"


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _exchange(context: Context) -> _Exchange:
    assert context.request, "the transport is always HTTP"
    exchange: _Exchange = context.request.scope[_EXCHANGE]
    return exchange
