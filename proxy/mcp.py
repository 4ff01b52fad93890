"""MCP at `<channel>/mcp`. A tool call becomes the HTTP request that it stands for, and passes the gate as any other."""

import asyncio
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

from door import __version__, bodies, headers, requests
from door.actions import Action
from door.requests import Request
from proxy import replies
from proxy.gate import Arrival, Gate
from proxy.setup import Setup
from sealing.contract import MCP_PATH
from sealing.errors import UnavailableError

Context = ServerRequestContext[Any, Any]

_ARRIVAL = "worlddoor.arrival"
# These describe the MCP message. Other headers, such as a credential, are meant for the world.
_OF_THE_MESSAGE = (b"accept", b"content-", b"mcp-", b"last-event-id", b"transfer-encoding")


class Mcp:
    def __init__(self, setup: Setup, gate: Gate) -> None:
        self._contract, self._gate, self._limit = setup.contract, gate, setup.limits.max_body_bytes
        server = Server(setup.contract.name, version=__version__, on_list_tools=self._list, on_call_tool=self._call)
        # Stateless, so that any replica can answer. No list of host names: the channel is what admits a caller.
        self._manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=self._limit
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    async def __call__(self, arrival: Arrival, scope: Scope, receive: Receive, send: Send) -> None:
        # In an outage the gate will refuse the calls, as tool results that the model can read.
        with suppress(UnavailableError):
            if not await self._gate.exists(arrival.world):
                return await self._gate.handle(arrival, receive, send)
        if arrival.request.method != "POST":
            # The door has nothing to say unasked, so it offers no stream to hold open.
            return await replies.reply(send, 405, {"error": "MCP is served by POST"}, [(b"allow", b"POST")])
        unread = [{"type": "http.request", "body": arrival.request.body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        scope = {**scope, _ARRIVAL: arrival, "path": MCP_PATH, "raw_path": MCP_PATH.encode()}
        await self._manager.handle_request(scope, receive_again, send)

    async def _list(self, context: Context, _: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        caller = _arrival(context).caller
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
        arrival = _arrival(context)
        passed = [pair for pair in arrival.request.headers if not pair[0].startswith(_OF_THE_MESSAGE)]
        if tool := self._contract.tools_by_name.get(params.name):
            request, action = requests.build(self._contract.router, tool, params.arguments or {}, passed)
        else:
            request = Request("POST", MCP_PATH, "", passed, arrival.request.body)
            action = Action(ambiguity=f'no tool is named "{params.name[:200]}"')
        # Shielded, so that the row is still settled if the caller leaves.
        answer = await asyncio.shield(self._gate.collect(replace(arrival, request=request, action=action), self._limit))

        body = bodies.decode(bytes(answer.body), headers.get(answer.headers, b"content-encoding"), self._limit)
        text, failed = body.data.decode(errors="replace"), not 200 <= answer.status < 300
        if not answer.complete:
            text, failed = "the answer broke off, or is too large for a tool result", True
        if failed or not text:
            text = f"HTTP {answer.status} {text}".strip()
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)


def _arrival(context: Context) -> Arrival:
    assert context.request, "the transport is always HTTP"
    arrival: Arrival = context.request.scope[_ARRIVAL]
    return arrival
