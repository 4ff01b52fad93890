"""An httpx transport over aiohttp, which is several times as fast as the stock one and sends a target exactly.

It uses aiohttp's pool, request and parser without its session. So there is nothing here that could retry, follow a
redirect, keep a cookie or read proxy settings. A request names its raw target and, if the world is on one, its Unix
socket in `extensions`.
"""

import asyncio
from typing import Self, cast

import aiohttp
import httpx
import yarl
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from multidict import CIMultiDict

# Shorter than gunicorn's 2 s and uvicorn's 5 s, so that the world never closes a connection as a POST is written to it.
IDLE_SECONDS = 1.0
CONNECT_SECONDS = 5.0
LONGEST_LINE, MOST_HEADERS = 65536, 512

_NEVER_ADDED = CIMultiDict({"Content-Type": None})
_BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, aiohttp.EofStream, OSError)


class _Request(aiohttp.ClientRequest):
    def update_auto_headers(self, skip_auto_headers: object) -> None:
        """Add no Accept, User-Agent or Content-Type. aiohttp's own way to skip them costs 1% of a call."""
        self._skip_auto_headers = _NEVER_ADDED


class Transport(httpx.AsyncBaseTransport):
    def __init__(self, seconds: float) -> None:
        """`seconds` is the wait for the answer to begin, and between two parts of it."""
        self._seconds, self._loop = seconds, asyncio.get_running_loop()
        self._connecting = aiohttp.ClientTimeout(connect=min(CONNECT_SECONDS, seconds))
        self._pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        """Raises ConnectError if nothing was sent, ReadTimeout if the world is too slow, and else ReadError."""
        url, socket = request.url, request.extensions.get("socket")
        target = request.extensions["target"].decode()
        body = b"".join(cast(httpx.ByteStream, request.stream))
        outgoing = _Request(
            request.method,
            yarl.URL.build(scheme=url.scheme, authority=url.netloc.decode(), path=target, encoded=True),
            headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
            data=aiohttp.BytesPayload(body) if body else None,
            loop=self._loop,
        )
        try:
            connection = await (_unpooled(socket) if socket else self._pool).connect(outgoing, [], self._connecting)
        except _BROKEN as error:
            raise httpx.ConnectError(f"it could not be reached{_why(error)}") from error
        try:
            response = await self._exchange(outgoing, connection)
        except BaseException as error:
            outgoing.terminate()
            connection.close()
            if isinstance(error, _BROKEN):
                raise httpx.ReadError("it broke off, or did not answer in HTTP") from error
            raise
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response, self._seconds))

    async def aclose(self) -> None:
        await self._pool.close()

    async def _exchange(self, request: aiohttp.ClientRequest, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        assert protocol is not None
        protocol.set_response_params(
            skip_payload=request.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            max_line_size=LONGEST_LINE,
            max_field_size=LONGEST_LINE,
            max_headers=MOST_HEADERS,
        )
        timer = self._loop.call_later(self._seconds, self._give_up, protocol)
        try:
            return await (await request.send(connection)).start(connection)
        finally:
            timer.cancel()

    def _give_up(self, protocol: ResponseHandler) -> None:
        protocol.set_exception(httpx.ReadTimeout(f"it gave no answer in {self._seconds:g} s"))


def _unpooled(socket: str) -> aiohttp.UnixConnector:
    """Such a world lasts for one trial, and connecting to it costs little, so it has no pool to clean up."""
    return aiohttp.UnixConnector(socket, force_close=True)


def _why(error: Exception) -> str:
    return (
        ", since its certificate is not trusted" if isinstance(error, aiohttp.ClientConnectorCertificateError) else ""
    )


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, seconds: float) -> None:
        self._response, self._seconds = response, seconds

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        content = self._response.content
        try:
            chunk = content.read_nowait()
            while not chunk and not content.is_eof():
                async with asyncio.timeout(self._seconds):
                    chunk = await content.readany()
        except TimeoutError as error:
            raise httpx.ReadTimeout(f"it fell silent for {self._seconds:g} s") from error
        except _BROKEN as error:
            raise httpx.ReadError("it broke off its answer") from error
        if not chunk:
            raise StopAsyncIteration
        return chunk

    async def aclose(self) -> None:
        # Keeps the connection only if the answer was read to its end.
        self._response.release()
