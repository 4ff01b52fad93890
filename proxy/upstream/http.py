"""A world or a sandbox that speaks HTTP.

This uses aiohttp's pool, request and parser without its session. So it sends a target exactly, and there is nothing
here that could retry, follow a redirect, keep a cookie or read proxy settings.
"""

import asyncio
import ssl
from functools import cache

import aiohttp
import yarl
from aiohttp.abc import AbstractStreamWriter
from aiohttp.connector import Connection

from door.links.urls import BaseUrl
from door.messages.requests import Request
from proxy.responses import Response, UpstreamError
from sealing.config.addresses import Address

# Shorter than gunicorn's 2 s and uvicorn's 5 s, so that the world never closes a connection as a POST is written to it.
IDLE_SECONDS = 1.0
CONNECT_SECONDS = 5.0
LONGEST_LINE, MOST_HEADERS = 65536, 512

_LARGE_BYTES = 256 * 1024
_NEVER_ADDED = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")
_BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, aiohttp.EofStream, OSError)


class ConnectionPool:
    def __init__(self, seconds: float) -> None:
        """`seconds` is the wait for an answer to begin, and between two parts of it."""
        self.seconds, self._timeout = seconds, aiohttp.ClientTimeout(connect=min(CONNECT_SECONDS, seconds))
        self._tcp = aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS)

    async def connect(self, request: aiohttp.ClientRequest, socket: str | None) -> Connection:
        # A world on a Unix socket lasts for one trial, and connecting costs little, so it has no pool to clean up.
        connector = aiohttp.UnixConnector(socket, force_close=True) if socket else self._tcp
        try:
            return await connector.connect(request, [], self._timeout)
        except aiohttp.ClientConnectorCertificateError as error:
            raise UpstreamError("it could not be reached, since its certificate is not trusted", sent=False) from error
        except _BROKEN as error:
            raise UpstreamError("it could not be reached", sent=False) from error

    async def close(self) -> None:
        await self._tcp.close()


class HttpUpstream:
    def __init__(self, pool: ConnectionPool, url: str, served_by: str) -> None:
        self._pool, self._loop, self._address = pool, asyncio.get_running_loop(), Address.parse(url)
        self._authority = self._address.origin.partition("://")[2].lower()
        self.served_by: str | None = served_by
        self.base_url: BaseUrl | None = BaseUrl(self._address.origin, self._address.base_path)

    async def send(self, request: Request) -> Response:
        target = self._address.base_path + request.target
        outgoing = aiohttp.ClientRequest(
            request.method,
            yarl.URL.build(scheme=self._address.scheme, authority=self._authority, path=target, encoded=True),
            headers=[(name.decode(), value.decode()) for name, value in request.headers],
            data=_Payload(request.body) if request.body else None,
            skip_auto_headers=_NEVER_ADDED,
            loop=self._loop,
            ssl=self._address.scheme != "https" or _trusted(),
        )
        connection = await self._pool.connect(outgoing, self._address.socket)
        try:
            answer = await self._exchange(outgoing, connection)
        except BaseException as error:
            outgoing.terminate()
            connection.close()
            if isinstance(error, _BROKEN):
                raise UpstreamError("it broke off, or did not answer in HTTP") from error
            raise
        head = [(name.lower(), value) for name, value in answer.raw_headers]
        return Response(answer.status, head, rest=_Body(answer, self._pool.seconds))

    async def _exchange(self, request: aiohttp.ClientRequest, connection: Connection) -> aiohttp.ClientResponse:
        protocol, seconds = connection.protocol, self._pool.seconds
        assert protocol is not None
        protocol.set_response_params(
            skip_payload=request.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            max_line_size=LONGEST_LINE,
            max_field_size=LONGEST_LINE,
            max_headers=MOST_HEADERS,
        )
        timer = self._loop.call_later(
            seconds,
            lambda: protocol.set_exception(UpstreamError(f"it gave no answer in {seconds:g} s", timed_out=True)),
        )
        try:
            return await (await request.send(connection)).start(connection)
        finally:
            timer.cancel()


@cache
def _trusted() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


class _Payload(aiohttp.BytesPayload):
    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        if len(self._value) > _LARGE_BYTES:
            writer.send_headers()  # or aiohttp would copy the body, to send them together
        await super().write_with_length(writer, content_length)


class _Body:
    def __init__(self, response: aiohttp.ClientResponse, seconds: float) -> None:
        self._response, self._seconds = response, seconds

    async def __anext__(self) -> bytes:
        content = self._response.content
        try:
            chunk = content.read_nowait()
            while not chunk and not content.is_eof():
                async with asyncio.timeout(self._seconds):
                    chunk = await content.readany()
        except TimeoutError as error:
            raise UpstreamError(f"it fell silent for {self._seconds:g} s", timed_out=True) from error
        except _BROKEN as error:
            raise UpstreamError("it broke off its answer") from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        # Keeps the connection only if the answer was read to its end.
        self._response.release()
