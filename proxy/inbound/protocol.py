"""uvicorn's httptools protocol, with what it lacks: bounds on a head's size and a request's time, a way to log a
request that it cannot parse, and one write for a short answer."""

import asyncio
import re
import time
from collections.abc import Awaitable
from email.utils import formatdate
from functools import lru_cache
from string import punctuation
from typing import Any, cast
from urllib.parse import quote

from httptools import HttpRequestParser
from starlette.types import Message, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from door.decision import Code, Refusal
from door.messages import headers
from proxy.limits import LARGEST_HEAD, LONGEST_TARGET

UNREAD = "worlddoor.unread"
"""In the ASGI scope of a request that could not be read in full: its refusal."""
HAS_LEFT = "worlddoor.has_left"
"""In every ASGI scope: a function that says whether the caller has hung up."""
WAIT = "worlddoor.wait"
"""In every ASGI scope: a function that lifts the limit on the request's time, until more of its body comes."""

_CORKED_BYTES = 4096
_MALFORMED = Refusal(Code.NOT_PERMITTED, "the request is not valid HTTP; is its URL percent-encoded?", 400)
_HEAD_TOO_LARGE = Refusal(Code.TOO_LARGE, f"the headers are larger than {LARGEST_HEAD} bytes", 431)
_BAD_REQUEST = (
    b"HTTP/1.1 400 Bad Request\r\ndate: %b\r\ncontent-type: text/plain; charset=utf-8\r\ncontent-length: %d\r\n"
    b"connection: close\r\n\r\n%b"
)
_REQUEST_LINE = re.compile(rb"([A-Za-z-]{1,32}) (/.*) HTTP/1\.[01]\r?\n")


def bounded(request_seconds: float) -> type[asyncio.Protocol]:
    return type("Bounded", (_Bounded,), {"request_seconds": request_seconds})


def dated(send: Send) -> Send:
    """Gives Date to each answer that lacks it, whether the door's or the world's (RFC 9110, section 6.6.1)."""

    def send_dated(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start" and not headers.get(head := message.get("headers", ()), b"date"):
            message["headers"] = [*head, (b"date", _date(int(time.time())))]
        return send(message)

    return send_dated


@lru_cache(maxsize=1)
def _date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()


class _Corked:
    """A transport that sends the writes of one turn of the loop together, since each wakes the caller."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._held = transport, loop, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        held, self._held = self._held, self._held + data
        if held or len(data) > _CORKED_BYTES:
            self._flush()
        else:
            self._loop.call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)


class _Bounded(HttpToolsProtocol):
    request_seconds: float
    _arriving = False
    _in_head = True
    _given_up = False
    _start = b""  # of the request that is arriving
    _unparsed_bytes = 0
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Corked(transport, self.loop)))
        # uvicorn starts to count idle time only after a first answer.
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def data_received(self, data: bytes) -> None:
        if self._given_up:
            return
        if not self._arriving:
            self._arriving, self._in_head, self._start = True, True, data[:LONGEST_TARGET]
        self._unparsed_bytes += len(data)
        super().data_received(data)
        if self._unparsed_bytes > LARGEST_HEAD and not self.transport.is_closing():
            self._give_up(_HEAD_TOO_LARGE)
        elif self._arriving and not self._timer:
            self._timer = self.loop.call_later(self.request_seconds, self._too_slow)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        self._give_up(_MALFORMED)

    def _unsupported_upgrade_warning(self) -> None:
        """Java's client asks for h2c with each call, and uvicorn would advise installing a WebSocket library."""

    def on_url(self, url: bytes) -> None:
        self._arriving = self._in_head = True
        # Cut to what the parser can take, which is still long enough to be refused.
        self.url = (self.url + url)[: LONGEST_TARGET + 2]

    def on_header(self, name: bytes, value: bytes) -> None:
        # Trailers come this way too, and must not turn into headers.
        if self._in_head:
            super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._in_head, self._unparsed_bytes = False, 0
        scope = cast(dict[str, object], self.scope)
        scope[HAS_LEFT], scope[WAIT] = self.transport.is_closing, self._stop_timer
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._arriving, self._start = False, b""
        self._stop_timer()
        super().on_message_complete()

    def _give_up(self, refusal: Refusal) -> None:
        """An attempt needs its row, so the listener is handed the first line alone, escaped, to refuse."""
        self._given_up = True
        line = _REQUEST_LINE.match(self._start)
        if not line or not self._in_head or (self.cycle and not self.cycle.response_complete):
            detail = refusal.detail.encode()
            self.transport.write(_BAD_REQUEST % (_date(int(time.time())), len(detail), detail))
            return self.transport.close()
        self.parser = HttpRequestParser(self)
        self.parser.feed_data(b"GET %b HTTP/1.0\r\n\r\n" % quote(line[2], safe=punctuation).encode())
        cast(dict[str, object], self.scope).update({"method": line[1].decode(), UNREAD: refusal})

    def _too_slow(self) -> None:
        """End the body where it is, so that the listener refuses it with a row."""
        self._given_up = True
        if self._in_head or self.cycle.response_complete:
            return self.transport.close()
        refusal = Refusal(Code.TOO_LARGE, f"the body took longer than {self.request_seconds:g} s", 413)
        cast(dict[str, object], self.scope)[UNREAD] = refusal
        self.cycle.keep_alive = False
        super().on_message_complete()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
