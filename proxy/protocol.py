"""uvicorn's httptools protocol, with what it lacks: bounds on a head's size and a request's time, and a way to log a
request that it cannot parse."""

import asyncio
import re
from string import punctuation
from typing import cast
from urllib.parse import quote

from httptools import HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from door.decision import Code, Refusal
from proxy.limits import LARGEST_HEAD, LONGEST_TARGET

UNPARSED = "worlddoor.unparsed"
"""In the ASGI scope of a request of which only the first line was read: its refusal."""

_MALFORMED = Refusal(Code.NOT_PERMITTED, "the request is not valid HTTP; is its URL percent-encoded?", 400)
_HEAD_TOO_LARGE = Refusal(Code.TOO_LARGE, f"the headers are larger than {LARGEST_HEAD} bytes", 431)
_REQUEST_LINE = re.compile(rb"([A-Za-z-]{1,32}) (/.*) HTTP/1\.[01]\r?\n")


def bounded(request_seconds: float) -> type[asyncio.Protocol]:
    return type("Bounded", (_Bounded,), {"request_seconds": request_seconds})


class _Bounded(HttpToolsProtocol):
    request_seconds: float
    _arriving = False
    _in_head = True
    _given_up = False
    _start = b""  # of the request that is arriving
    _unparsed_bytes = 0
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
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
            # A little later than the listener's own limit, so that a slow body gets its refusal and its row.
            self._timer = self.loop.call_later(self.request_seconds + 3, self.transport.close)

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
            return super().send_400_response(refusal.detail)
        self.parser = HttpRequestParser(self)
        self.parser.feed_data(b"GET %b HTTP/1.0\r\n\r\n" % quote(line[2], safe=punctuation).encode())
        cast(dict[str, object], self.scope).update({"method": line[1].decode(), UNPARSED: refusal})

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
