"""Carries messages to one MCP server, through the official SDK's Streamable HTTP client. It is slow to import.

Messages go straight to the SDK's transport. Its `ClientSession` would validate results, and drop keys that it does not
know. The transport's own requests go through `HttpUpstream`, so no redirect is followed and no cookie is kept.
"""

import asyncio
import itertools
import logging
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import aiohttp
import anyio
import orjson
from aiohttp.connector import Connection
from mcp import types
from mcp.client import streamable_http
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter

from door.messages import headers, mcp
from door.messages.headers import Headers
from door.messages.mcp import Message
from door.messages.requests import Request
from proxy.limits import Limits
from proxy.responses import Response, UpstreamError
from proxy.upstream.http import IDLE_SECONDS, ConnectionPool, HttpUpstream
from sealing.config.addresses import Address, split_query

CLOSE_SECONDS = 2

_MESSAGE: TypeAdapter[Any] = TypeAdapter(types.JSONRPCMessage)
# The SDK's 1.x is written on httpx. Its 2.x is on httpx2, and has a limit of its own, of 1 MiB, on an event.
_httpx: Any = vars(streamable_http).get("httpx2") or vars(streamable_http)["httpx"]
_NO_EVENT_LIMIT: dict[str, Any] = (
    {"max_sse_event_size": None} if hasattr(streamable_http, "DEFAULT_MAX_SSE_EVENT_SIZE") else {}
)
# How the errors begin that 2.x makes up in a server's name, when it has no answer that it can read.
_MADE_UP = ("Failed to parse SSE message", "Failed to parse JSON response", "SSE stream ")
_SDK_HEADERS = (b"accept", b"content-type", b"mcp-session-id", b"last-event-id")
_ABOUT_THE_CALL = (*mcp.BAD_CALL, mcp.MISSING_CAPABILITY)
_CURES = {
    **dict.fromkeys((301, 302, 307, 308), ". Give the URL that it redirects to"),
    **dict.fromkeys((401, 403), ". Check its credential, in `headers` or `url`"),
}

# They log whole messages and session ids. Every failure is reported by `UpstreamError`.
for _name in ("mcp.client", _httpx.__name__):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class McpTransport:
    def __init__(self, url: str, own_headers: Mapping[str, str], limits: Limits) -> None:
        url, self._query = split_query(url)
        self._pool = _OwnPool(limits.world_seconds, (address := Address.parse(url)).socket)
        self._http, self._limits = HttpUpstream(self._pool, url, "world"), limits
        self._path = "/" if url.endswith("/") or not address.base_path else ""  # which an address leaves off
        self._headers = [(name.lower().encode(), value.strip().encode()) for name, value in own_headers.items()]
        # Unique among replicas, which share a stdio server and cancel their requests by id.
        self._ids = map(f"{secrets.token_hex(4)}-{{}}".format, itertools.count())
        self._waiting: dict[str, asyncio.Future[Message]] = {}
        self._call_headers: dict[str | None, Headers] = {}
        self._outbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self._task = asyncio.create_task(self._run())
        self.is_lost = False
        """The server has forgotten the session, or the client has ended."""

    async def request(self, method: str, params: Message, call_headers: Headers = ()) -> Message:
        """The server's answer, which has `result` or `error`. It is sent once. Raises UpstreamError."""
        if self._task.done():
            raise UpstreamError("its session has ended", sent=False)
        id, seconds = next(self._ids), self._limits.world_seconds
        answer: asyncio.Future[Message] = asyncio.Future()
        self._waiting[id], self._call_headers[id] = answer, call_headers
        self._outbox.put_nowait({"id": id, "method": method, "params": params})
        try:
            async with asyncio.timeout(seconds):
                return await answer
        except TimeoutError:
            self._outbox.put_nowait({"method": "notifications/cancelled", "params": {"requestId": id}})
            raise UpstreamError(f"it gave no answer in {seconds:g} s", timed_out=True) from None
        finally:
            del self._waiting[id], self._call_headers[id]

    def agree_on(self, version: str) -> None:
        """End the handshake. Each later message names this revision."""
        if re.fullmatch(r"[\w.-]+", version, re.ASCII):
            self._headers.append((mcp.VERSION_HEADER, version.encode()))
        self._outbox.put_nowait({"method": "notifications/initialized"})

    async def close(self) -> None:
        """Tells the server, if that takes little time."""
        self._outbox.put_nowait(None)
        await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
        while self._task.cancel():
            await asyncio.wait([self._task], timeout=0.1)
        await self._pool.close()

    async def _run(self) -> None:
        """The SDK's task groups must be entered and left by one task."""
        client = _httpx.AsyncClient(transport=_HttpxTransport(self), trust_env=False, timeout=None)
        connection = streamable_http.streamable_http_client(url="http://server/", http_client=client, **_NO_EVENT_LIMIT)
        try:
            with suppress(Exception):
                async with connection as streams, anyio.create_task_group() as group:
                    group.start_soon(self._receive, streams[0])
                    while message := await self._outbox.get():
                        await streams[1].send(SessionMessage(_MESSAGE.validate_python({"jsonrpc": "2.0", **message})))
                    group.cancel_scope.cancel()
        finally:
            self.is_lost = True
            for id in self._waiting:
                self._fail(id, UpstreamError("its session ended before it answered"))

    async def _receive(self, stream: Any) -> None:
        async for received in stream:
            if isinstance(received, Exception):
                continue  # `exchange` fails the request whose answer this should have been
            message = received.message.model_dump(by_alias=True, exclude_unset=True)
            id, method = message.get("id"), message.get("method")
            if method == "ping":
                self._outbox.put_nowait({"id": id, "result": {}})
            elif method and id is not None:
                self._outbox.put_nowait({"id": id, "error": mcp.refusal(method)})
            elif message.get("error", {}).get("message", "").startswith(_MADE_UP):
                self._fail(id, UpstreamError("it broke off, or did not answer in MCP"))
            elif (answer := self._waiting.get(id)) and not answer.done():
                answer.set_result(message)
        self._outbox.put_nowait(None)

    def _fail(self, id: str | None, error: UpstreamError) -> None:
        if (answer := self._waiting.get(id or "")) and not answer.done():
            answer.set_exception(error)

    async def exchange(self, request: Any) -> Any:
        """One HTTP request of the SDK's. A failure ends only its own call, where the SDK would end them all."""
        sent = orjson.loads(request.content) if request.content else {}
        id = sent.get("id") if "method" in sent else None
        lowered = ((name.lower(), value) for name, value in request.headers.raw)
        own = [pair for pair in lowered if pair[0] in _SDK_HEADERS]
        head = [*own, *(pair for pair in self._headers if pair[0] not in _SDK_HEADERS), headers.VIA]
        head += self._call_headers.get(id, ())
        try:
            response = await self._http.send(Request(request.method, self._path, self._query, head, request.content))
            kept = [pair for pair in response.headers if pair[0] in _SDK_HEADERS]
            if response.status == 200 and b"text/event-stream" in headers.get(kept, b"content-type"):
                return _httpx.Response(200, headers=kept, stream=_Events(response, self._events(response, id)))
            if response.status == 404 and headers.get(own, b"mcp-session-id") and request.method == "POST":
                self.is_lost = True
            body = await self._whole(response)
            if id is not None:
                _check_answer(response.status, body, id)
                return _httpx.Response(200, headers={**dict(kept), b"content-type": b"application/json"}, content=body)
        except UpstreamError as error:
            if not error.timed_out:  # that is for `request` to find, which cancels the call too
                self._fail(id, error)
        return _httpx.Response(202 if request.method == "POST" else 405)

    async def _whole(self, response: Response) -> bytes:
        if (body := await response.read(limit := self._limits.max_body_bytes)) is None:
            raise UpstreamError(f"its answer broke off, or is larger than {limit} bytes")
        return body.data

    async def _events(self, response: Response, id: str | None) -> AsyncIterator[bytes]:
        """The SDK stops reading at the answer, so a stream that is read to its end had none."""
        limit, size, resumable = self._limits.max_body_bytes, 0, False
        try:
            while response.rest and (chunk := await anext(response.rest, b"")):
                if (size := size + len(chunk)) > limit:
                    raise UpstreamError(f"its answer is larger than {limit} bytes")
                resumable = resumable or chunk.startswith(b"id:") or b"\nid:" in chunk
                yield chunk
            if not resumable:
                raise UpstreamError("it broke off, or did not answer in MCP")
        except UpstreamError as error:
            if not error.timed_out:
                self._fail(id, error)


class _OwnPool(ConnectionPool):
    """It ends with its session, so it can keep connections to a Unix socket too."""

    def __init__(self, seconds: float, socket: str | None) -> None:
        super().__init__(seconds)
        if socket:
            self._tcp = aiohttp.UnixConnector(socket, limit=0, keepalive_timeout=IDLE_SECONDS)  # type: ignore[assignment]

    async def connect(self, request: aiohttp.ClientRequest, socket: str | None) -> Connection:
        return await super().connect(request, None)


class _HttpxTransport(_httpx.AsyncBaseTransport):  # type: ignore[misc]
    def __init__(self, owner: McpTransport) -> None:
        self.handle_async_request = owner.exchange


class _Events(_httpx.AsyncByteStream):  # type: ignore[misc]
    def __init__(self, response: Response, chunks: AsyncIterator[bytes]) -> None:
        self._response, self._chunks = response, chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._chunks

    async def aclose(self) -> None:
        if rest := self._response.rest:
            try:
                # The SDK stops at the answer, but only a stream that is read to its end leaves its connection open.
                with suppress(UpstreamError, TimeoutError):
                    async with asyncio.timeout(0.1):
                        await anext(rest, None)
            finally:
                await rest.aclose()


def _check_answer(status: int, body: bytes, id: str) -> None:
    """With an HTTP error's status, a JSON-RPC error is the server's answer only if it is about the call itself."""
    cause = ""
    with suppress(ValueError):
        match orjson.loads(body):
            case {"jsonrpc": "2.0", "id": given, "result": dict()} if given == id:
                return
            case {"jsonrpc": "2.0", "id": given, "error": {"code": int(code), "message": str()}} if given == id and (
                status == 200 or (status in (400, 404) and code in _ABOUT_THE_CALL)
            ):
                return
            case {"error": {"message": str(words)}} if len(words) < 300:
                cause = f" ({words})"
    if status == 200:
        raise UpstreamError(f"it did not answer in MCP{cause}")
    raise UpstreamError(f"it answered HTTP {status}{cause}{_CURES.get(status, '')}")
