"""uvicorn's httptools protocol, with the bounds that it lacks: on the size of a head, and the time of a request."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from door import headers
from door.decision import Code
from proxy.limits import LARGEST_HEAD, LONGEST_TARGET

_HEAD_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\n%b: %b\r\ncontent-length: 0\r\n\r\n" % (
    headers.REFUSAL,
    Code.TOO_LARGE.encode(),
)


def bounded(request_seconds: float) -> type[asyncio.Protocol]:
    return type("Bounded", (_Bounded,), {"request_seconds": request_seconds})


class _Bounded(HttpToolsProtocol):
    request_seconds: float
    _arriving = False
    _in_head = True
    _unparsed_bytes = 0
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # uvicorn starts to count idle time only after a first answer.
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def data_received(self, data: bytes) -> None:
        self._unparsed_bytes += len(data)
        super().data_received(data)
        if self._unparsed_bytes > LARGEST_HEAD and not self.transport.is_closing():
            self.transport.write(_HEAD_TOO_LARGE)
            self.transport.close()
        elif self._arriving and not self._timer:
            # A little later than the listener's own limit, so that a slow body gets its refusal and its row.
            self._timer = self.loop.call_later(self.request_seconds + 3, self.transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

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
        self._arriving = False
        self._stop_timer()
        super().on_message_complete()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
