"""The answers that the door gives by itself, and a stand-in caller for calls that it makes by itself."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from email.utils import formatdate
from functools import lru_cache
from typing import Any

import orjson
from starlette.types import Message, Receive, Send

from door import headers
from door.decision import Refusal
from door.headers import Headers

JSON = (b"content-type", b"application/json")


async def reply(send: Send, status: int, body: Any, extra: Headers = ()) -> None:
    data = orjson.dumps(body)
    head = [JSON, (b"content-length", b"%d" % len(data)), *extra]
    await send({"type": "http.response.start", "status": status, "headers": head})
    await send({"type": "http.response.body", "body": data})


async def refuse(send: Send, refusal: Refusal, *, opaque: bool) -> None:
    body = {"error": refusal.code, "detail": "the call was refused" if opaque else refusal.detail}
    await reply(send, refusal.status, body, [(headers.REFUSAL, refusal.code.encode())])


def dated(send: Send) -> Send:
    """Gives Date to each answer that lacks it, whether the door's or the world's (RFC 9110, section 6.6.1)."""

    def send_dated(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start" and not headers.get(head := message.get("headers", ()), b"date"):
            message["headers"] = [*head, date()]
        return send(message)

    return send_dated


def date() -> tuple[bytes, bytes]:
    return _date(int(time.time()))


@lru_cache(maxsize=1)
def _date(second: int) -> tuple[bytes, bytes]:
    return b"date", formatdate(second, usegmt=True).encode()


async def hold_back(receive: Receive, seconds: float) -> None:
    """Wait out a fault's delay, but not past the caller's leaving."""
    if seconds:
        with suppress(TimeoutError):
            await asyncio.wait_for(receive(), seconds)


class Collector:
    """Takes an answer whole, for MCP, hooks and actor steps. Past its limit it leaves, as a caller might."""

    def __init__(self, limit: int) -> None:
        self.status, self.body, self.complete = 0, bytearray(), False
        self.headers: Headers = ()
        self._limit = limit
        self._full = asyncio.Event()

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self.headers = message["status"], message["headers"]
        elif self._full.is_set() or len(self.body) + len(message["body"]) > self._limit:
            self._full.set()
        else:
            self.body += message["body"]
            self.complete = not message.get("more_body")

    async def receive(self) -> Message:
        await self._full.wait()
        return {"type": "http.disconnect"}
