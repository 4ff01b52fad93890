"""An MCP server as the upstream of one trial. Its answer becomes a response whose status says what the call did."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

import pydantic_core

from door.links.urls import BaseUrl
from door.messages import headers
from door.messages.mcp import BAD_CALL, INVALID_PARAMS, Message
from door.messages.requests import Request
from door.outcomes import NoticeCode
from door.redaction import Redactor
from proxy.responses import Response, UpstreamError
from proxy.upstream import mcp_definitions
from proxy.upstream.mcp_session import McpSession
from sealing.config.contract import Contract

KIND = b"mcp-message"
_CALL_HEADERS = (headers.CALLER, headers.TRIAL)

Notice = tuple[NoticeCode, str]


class _DefinitionsChangedError(UpstreamError):
    pass


class McpUpstream:
    base_url: BaseUrl | None = None

    def __init__(
        self,
        contract: Contract,
        service: str,
        served_by: str,
        new_session: Callable[[], McpSession],
        redactor: Redactor,
        secrets: Redactor,
        note: Callable[[Notice], Awaitable[None]],
    ) -> None:
        """`secrets` hides what no caller may see. `note` tells the trial of a failure, which is the harness's."""
        self.served_by: str | None = served_by
        self._service, self._new_session, self._redactor, self._note = service, new_session, redactor, note
        self._secrets = secrets
        self._pinned = contract.services[service].definitions
        self._harmless_errors = {
            name
            for name, id in contract.mcp_names(service).items()
            if contract.effect(id) == "read" or contract.tools[id].errors_change_nothing
        }
        self._sessions: list[McpSession] = []
        self._opening: asyncio.Task[McpSession] | None = None
        self.in_flight = 0

    async def send(self, request: Request) -> Response:
        name = unquote(request.path.removeprefix("/tools/"))
        try:
            params = {"name": name, "arguments": pydantic_core.from_json(request.body or b"{}", allow_inf_nan=False)}
        except ValueError as error:
            # The SDK could not write them, and that must not pass for a failure of the server.
            return _response(400, "error", {"code": INVALID_PARAMS, "message": f"unsendable arguments: {error}"})
        own = [pair for pair in request.headers if pair[0] in _CALL_HEADERS]
        answer = await self._use(lambda session: session.request("tools/call", params, own), f"a call of {name}")
        answer = self._secrets.value(answer)
        if "error" in answer:
            status = 400 if answer["error"]["code"] in BAD_CALL else 500
            return _response(status, "error", answer["error"])
        failed = 422 if name in self._harmless_errors else 500
        return _response(failed if answer["result"].get("isError") else 200, "result", answer["result"])

    async def list_tools(self) -> list[Message]:
        """Of every page, as the server has them. Raises UpstreamError, also if they are not the pinned ones."""
        tools: list[Message] = await self._use(self._checked_tools, "the listing of its tools")
        return tools

    async def open(self) -> Notice | None:
        """Before the trial starts. Returns why it cannot."""
        try:
            await self._session()
        except UpstreamError as error:
            return self._notice(error, "the start of the trial")
        return None

    async def give_up(self) -> None:
        await self._note(self._notice(UpstreamError("it had not answered"), "the end of the trial"))

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions))

    async def _use(self, act: Callable[[McpSession], Awaitable[Any]], occasion: str) -> Any:
        self.in_flight += 1
        try:
            return await act(await self._session())
        except UpstreamError as error:
            await self._note(self._notice(error, occasion))
            raise UpstreamError(self._redactor.text(str(error)), sent=error.sent, timed_out=error.timed_out) from error
        finally:
            self.in_flight -= 1

    async def _session(self) -> McpSession:
        """Callers that come together share one attempt. After a failure the next call makes another."""
        task = self._opening
        if task is None or (task.done() and (task.exception() or task.result().is_lost)):
            task = self._opening = asyncio.create_task(self._open())
        return task.result() if task.done() else await asyncio.shield(task)

    async def _open(self) -> McpSession:
        await self.close()
        self._sessions = [session := self._new_session()]
        try:
            await session.open()
            # In each session, since another replica may have started the trial.
            if self._pinned:
                await self._checked_tools(session)
        except UpstreamError as error:
            error.sent = error.timed_out = False  # the call itself has not gone
            raise
        return session

    async def _checked_tools(self, session: McpSession) -> list[Message]:
        tools = await session.list_tools()
        if self._pinned and (difference := mcp_definitions.difference(self._pinned, tools, self._redactor)):
            raise _DefinitionsChangedError(f"the tools of {self._service} are not the sealed ones: {difference}")
        return tools

    def _notice(self, error: UpstreamError, occasion: str) -> Notice:
        # A server's words may hold what PostgreSQL cannot store, or what would steer a terminal.
        cause = "".join(letter if letter.isprintable() else " " for letter in self._redactor.text(str(error)))
        if isinstance(error, _DefinitionsChangedError):
            return NoticeCode.TOOL_DEFINITION_CHANGED, cause
        return NoticeCode.WORLD_UNAVAILABLE, f"the MCP server {self._service} failed at {occasion}: {cause}"


def _response(status: int, kind: str, message: Message) -> Response:
    body = json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()
    head = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), (KIND, kind.encode())]
    return Response(status, head, body)
