"""A session with one MCP server: which revision it speaks, and which tools it has."""

from collections.abc import Mapping
from typing import Any

from door.messages import mcp
from door.messages.headers import Headers
from door.messages.mcp import Message
from proxy.limits import Limits
from proxy.responses import UpstreamError
from proxy.upstream.mcp_transport import McpTransport

MOST_PAGES = 1000


class McpSession:
    def __init__(self, url: str, own_headers: Mapping[str, str], limits: Limits) -> None:
        self._transport = McpTransport(url, own_headers, limits)
        self._has_tools, self._is_stateless = True, False
        self._input_schemas: dict[str, Any] = {}

    @property
    def is_lost(self) -> bool:
        return self._transport.is_lost

    async def open(self) -> None:
        try:
            await self._negotiate()
        except UpstreamError as error:
            raise UpstreamError(str(error), sent=False, timed_out=False) from error

    async def request(self, method: str, params: Message, call_headers: Headers = ()) -> Message:
        """The server's answer, which has `result` or `error`. It is sent once. Raises UpstreamError."""
        if not self._is_stateless:
            return await self._transport.request(method, params, call_headers)
        repeated = mcp.stateless_headers(method, params, self._input_schemas.get(params.get("name", "")))
        return mcp.finished(await self._transport.request(method, params | mcp.STATELESS, [*call_headers, *repeated]))

    async def list_tools(self) -> list[Message]:
        tools: list[Message] = []
        params: Message = {}
        for _ in range(MOST_PAGES):
            answer = await self.request("tools/list", params)
            if "error" in answer and not self._has_tools:
                return []
            result = _result("tools/list", answer)
            page = result.get("tools")
            if not isinstance(page, list) or not all(isinstance(t, dict) and _is_name(t.get("name")) for t in page):
                raise UpstreamError("its answer to tools/list is not a list of tools with names")
            tools += page
            if not result.get("nextCursor"):
                self._input_schemas = {tool["name"]: tool.get("inputSchema") for tool in tools}
                return tools
            params = {"cursor": result["nextCursor"]}
        raise UpstreamError(f"its list of tools did not end in {MOST_PAGES} pages")

    async def close(self) -> None:
        await self._transport.close()

    async def _negotiate(self) -> None:
        """`initialize` comes first, so that a server with sessions gives each trial its own."""
        try:
            result = _result("initialize", await self.request("initialize", mcp.INITIALIZE))
        except UpstreamError as error:
            if error.timed_out or not error.sent:
                raise
            result = await self._discover(error)
        self._has_tools = isinstance(offered := result.get("capabilities"), dict) and "tools" in offered
        if self._is_stateless:
            await self.list_tools()  # a call's headers depend on its tool's schema
        else:
            self._transport.agree_on(str(result.get("protocolVersion", "")))

    async def _discover(self, refusal: UpstreamError) -> Message:
        """What it offers in the stateless revision. If that fails too, either failure may be the one that matters."""
        self._is_stateless = True
        try:
            result = _result("that too", answer := await self.request("server/discover", {}))
        except UpstreamError as error:
            if str(error) == str(refusal):
                raise
            raise UpstreamError(f"{refusal}. At server/discover, {error}") from error
        if not mcp.offers_stateless(answer):
            raise refusal
        return result


def _result(method: str, answer: Message) -> Message:
    if "error" in answer:
        raise UpstreamError(f"it refused {method}: {answer['error']['message']}")
    return dict(answer["result"])


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and bool(name)
