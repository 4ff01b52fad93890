"""An httpx transport over aiohttp, which is several times as fast as the stock one and sends a target exactly.

It never retries, follows a redirect, keeps a cookie, decodes a body or reads proxy settings. A request names its raw
target and, if the world is on one, its Unix socket in `extensions`.
"""

import asyncio
from collections.abc import AsyncIterator

import aiohttp
import httpx
import yarl

# Shorter than gunicorn's 2 s and uvicorn's 5 s, so that the world never closes a connection as a POST is written to it.
IDLE_SECONDS = 1.0
CONNECT_SECONDS = 5.0

_NEVER_ADDED = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")


class Transport(httpx.AsyncBaseTransport):
    def __init__(self, seconds: float) -> None:
        """`seconds` is the wait for the answer to begin, and between two parts of it."""
        self._seconds = seconds
        self._session = self._session_on(aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS))

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        """Raises ConnectError if nothing was sent, ReadTimeout if the world is too slow, and else ReadError."""
        socket = request.extensions.get("socket")
        # Such a world lasts for one trial, and connecting to it costs little, so it has no pool to clean up.
        own = self._session_on(aiohttp.UnixConnector(socket)) if socket else None
        url = request.url
        target = request.extensions["target"].decode()
        try:
            async with asyncio.timeout(self._seconds):
                response = await (own or self._session).request(
                    request.method,
                    yarl.URL.build(scheme=url.scheme, authority=url.netloc.decode(), path=target, encoded=True),
                    headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
                    data=request.read() or None,
                    allow_redirects=False,
                )
        except BaseException as error:
            if own:
                await own.close()
            if isinstance(error, TimeoutError):
                raise httpx.ReadTimeout(f"it gave no answer in {self._seconds:g} s") from error
            raise
        body = _Body(response, own, self._seconds)
        return httpx.Response(response.status, headers=response.raw_headers, stream=body)

    async def aclose(self) -> None:
        await self._session.close()

    def _session_on(self, connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=connector,
            middlewares=[_once],
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=_NEVER_ADDED,
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=min(CONNECT_SECONDS, self._seconds / 2)),
            max_line_size=65536,
            max_field_size=65536,
        )


async def _once(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp would send an idempotent request again on its own errors. It does not know these."""
    try:
        return await handler(request)
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise httpx.ConnectError("it could not be reached") from error
    except (aiohttp.ClientError, OSError) as error:
        raise httpx.ReadError("it broke off, or did not answer in HTTP") from error


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, own: aiohttp.ClientSession | None, seconds: float) -> None:
        self._response, self._own, self._seconds = response, own, seconds

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            while not content.is_eof():
                async with asyncio.timeout(self._seconds):
                    chunk = await content.readany()
                if chunk:
                    yield chunk
            if chunk := content.read_nowait():
                yield chunk
        except TimeoutError as error:
            raise httpx.ReadTimeout(f"it fell silent for {self._seconds:g} s") from error
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise httpx.ReadError("it broke off its answer") from error

    async def aclose(self) -> None:
        # Keeps the connection only if the answer was read to its end.
        self._response.release()
        if self._own:
            await self._own.close()
