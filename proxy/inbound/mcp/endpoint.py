"""Answers MCP at `<channel>/<service>`, by that server's names, and at `<channel>/mcp`, by the contract's ids.

A tool call becomes the request that stands for it, and goes through the pipeline. No other message reaches a server,
except that the door asks for its list of tools.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import yarl

from door import __version__
from door.decision import Code, Refusal
from door.messages import headers, requests
from door.messages.bodies import Body
from door.messages.mcp import INITIALIZE_VERSIONS, STATELESS_VERSION
from door.messages.requests import Request
from door.routing.actions import Action
from door.routing.routes import Tool, mcp_route
from proxy.inbound.mcp import messages, results
from proxy.inbound.mcp.listing import Lister
from proxy.inbound.mcp.messages import Json, Message, RpcError
from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.pipeline import Pipeline
from proxy.responses import Response, json_response
from proxy.setup import Setup
from sealing.config.contract import MCP_PATH
from sealing.errors import UnavailableError

# These describe the MCP message. Other headers, such as a credential, are meant for an HTTP world.
_OF_THE_MESSAGE = (b"accept", b"content-", b"mcp-", b"last-event-id", b"transfer-encoding")
# An MCP server gets none of the caller's headers. The decision and the row read these.
_FOR_THE_DOOR = (headers.ACTOR, b"traceparent")
_LOOPBACK_ORIGIN = re.compile(r"https?://(?:localhost|127\.0\.0\.1|\[::1\])(?::[0-9]+)?")
# The door has nothing to say unasked, so it offers no stream to hold open.
_ONLY_POST = {"error": "MCP is served by POST"}
_CAPABILITIES = {"tools": {"listChanged": False}}
_UNCACHED = {"cacheScope": "private", "ttlMs": 0}


class McpEndpoint:
    def __init__(self, setup: Setup, pipeline: Pipeline) -> None:
        self._contract, self._pipeline, self._limits = setup.contract, pipeline, setup.limits
        self._lister = Lister(setup, pipeline)
        self._ids = {service: setup.contract.mcp_names(service) for service in setup.contract.services}
        self._info = {"name": setup.contract.name, "version": __version__}
        self._signature = {"_meta": {"io.modelcontextprotocol/serverInfo": self._info}}
        # As a browser writes it: in lower case, and with no default port.
        self._own_origin = str(yarl.URL(url).origin()) if (url := setup.options.public_url) else None

    async def handle(self, incoming: IncomingRequest) -> Response:
        if not incoming.channel and (origin := self._foreign_origin(incoming.request)):
            flaw = f"a web page of {origin[:200]} cannot use MCP at the bare address; call through a channel"
            return await self._pipeline.handle(replace(incoming, caller=None, action=Action(flaw=flaw)))
        if incoming.request.method != "POST":
            return await self._turn_down(incoming, json_response(405, _ONLY_POST, [(b"allow", b"POST")]))
        try:
            message = messages.read(incoming.request)
        except RpcError as error:
            return await self._turn_down(incoming, messages.error_reply(incoming.request, error))
        if message is None:
            return await self._turn_down(incoming, Response(202, [(b"content-length", b"0")]))
        try:
            if message.method == "tools/call":
                return await self._answer_call(incoming, message)
            if await self._world_is_gone(incoming):
                return await self._pipeline.handle(incoming)
            return messages.reply(message, await self._result(incoming, message))
        except RpcError as error:
            return messages.error_reply(incoming.request, error)

    def _foreign_origin(self, request: Request) -> str | None:
        """A page can reach the bare address by DNS rebinding. Its `Host` is then its own, so that proves nothing."""
        for name, value in request.headers:
            origin = value.decode(errors="replace").strip().lower()
            if name == b"origin" and origin != self._own_origin and not _LOOPBACK_ORIGIN.fullmatch(origin):
                return origin or "no origin"
        return None

    async def _world_is_gone(self, incoming: IncomingRequest) -> bool:
        # In an outage the pipeline will refuse the calls, as tool results that the model can read.
        with suppress(UnavailableError):
            return not await self._pipeline.look_up(incoming.world)
        return False

    async def _answer_call(self, incoming: IncomingRequest, message: Message) -> Response:
        call = self._build(incoming, message.params["name"], message.params.get("arguments") or {})
        response, body = await self._send(call)
        # Asked only now, since a trip to the database would slow every call.
        refusal = headers.get(response.headers, headers.REFUSAL).decode(errors="replace")
        if refusal == Code.IDENTITY_CONFLICT and await self._world_is_gone(incoming):
            return response
        if self._contract.is_mcp(call.service):
            return messages.reply(message, results.of_mcp_tool(response, body))
        return messages.reply(message, results.as_text(response, body) | (self._signature if message.stateless else {}))

    async def _result(self, incoming: IncomingRequest, message: Message) -> Json:
        match message.method:
            case "tools/list":
                tools = await self._lister.tools(incoming)
                return {"tools": tools, **(_UNCACHED | self._signature if message.stateless else {})}
            case "server/discover":
                offer = {"supportedVersions": [STATELESS_VERSION], "capabilities": _CAPABILITIES}
                return offer | _UNCACHED | self._signature
            case "initialize":
                wanted = message.params["protocolVersion"]
                version = wanted if wanted in INITIALIZE_VERSIONS else INITIALIZE_VERSIONS[-1]
                return {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": self._info}
        return {}  # to a ping

    async def _turn_down(self, incoming: IncomingRequest, reply: Response) -> Response:
        """For a request that is not carried out, such as a malformed one or a notification."""
        if await self._world_is_gone(incoming):
            return await self._pipeline.handle(incoming)
        if incoming.request.method == "POST":
            await self._log_if_attempt(incoming)
        return reply

    async def _log_if_attempt(self, incoming: IncomingRequest) -> None:
        """A malformed call gets its row too, or a check could say that it was never attempted."""
        message = Body(incoming.request.body).json()
        if isinstance(message, dict) and message.get("method") != "tools/call":
            return
        params = _table(_table(message).get("params"))
        name = params.get("name")
        call = self._build(incoming, name if isinstance(name, str) else "", _table(params.get("arguments")))
        await self._send(replace(call, action=replace(call.action or Action(), flaw="the message is not valid MCP")))

    def _build(self, incoming: IncomingRequest, name: str, arguments: Json) -> IncomingRequest:
        id = self._ids[incoming.service].get(name, "") if incoming.service else name
        tool = self._contract.tools_by_name.get(id)
        service = tool.service if tool else incoming.service
        if self._contract.is_mcp(service):
            passed = [pair for pair in incoming.request.headers if pair[0] in _FOR_THE_DOOR]
        else:
            passed = [pair for pair in incoming.request.headers if not pair[0].startswith(_OF_THE_MESSAGE)]
        router = self._contract.routers[service]
        if tool:
            request, action = requests.build(router, tool, arguments, passed)
            if self._contract.is_python(service):
                action = Action(tool, flaw="it is a Python function, which only `worlddoor.bind_tools` can call")
        elif service and (undeclared := _undeclared(name)):
            request, _ = requests.build(router, undeclared, arguments, passed)
            action = router.resolve(request.method, request.path)
        else:
            request = Request("POST", "/" if service else MCP_PATH, "", passed, incoming.request.body)
            action = Action(flaw=f'no tool is named "{name[:200]}"')
        incoming = replace(incoming, request=request, action=action, service=service)
        if len(request.target) > (most := self._limits.max_target_bytes):
            cut = replace(request, path=request.path[:most], query=request.query[:most])
            excess = Refusal(Code.TOO_LARGE, f"the arguments make a path and query of over {most} bytes", 414)
            return replace(incoming, request=cut, action=Action(tool), excess=excess)
        return incoming

    async def _send(self, call: IncomingRequest) -> tuple[Response, Body | None]:
        # A call runs to its end, delays and all, even if the caller leaves.
        response = await self._pipeline.handle(replace(call, until_left=asyncio.Future))
        return response, await response.read(self._limits.max_body_bytes)


def _undeclared(name: str) -> Tool | None:
    """A tool that the server may have, though the contract does not. None if no route can stand for its name."""
    with suppress(ValueError):
        return Tool(name, mcp_route(name)) if name else None
    return None


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
