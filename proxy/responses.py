"""A response, from whatever serves a call or from the door itself."""

from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from door.messages import bodies, headers
from door.messages.bodies import Body
from door.messages.headers import Headers


class UpstreamError(Exception):
    """What serves a call gave no answer, or broke it off. The message completes "the world failed: ..."."""

    def __init__(self, cause: str, *, sent: bool = True, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.sent, self.timed_out = sent, timed_out


class Stream(Protocol):
    """The rest of a body. Reading may raise UpstreamError. It must be closed, whether or not it was read."""

    async def __anext__(self) -> bytes: ...

    async def aclose(self) -> None: ...


@dataclass(slots=True)
class Response:
    status: int
    headers: Headers = ()  # with names in lower case
    body: bytes = b""
    rest: Stream | None = None

    async def read(self, limit: int) -> Body | None:
        """The whole body, decompressed. None if it broke off, or is larger than the limit."""
        data = bytearray(self.body)
        if self.rest:
            try:
                while len(data) <= limit and (part := await anext(self.rest, None)) is not None:
                    data += part
            except UpstreamError:
                return None
            finally:
                await self.rest.aclose()
        coding = headers.get(self.headers, b"content-encoding")
        return bodies.decode(bytes(data), coding, limit) if len(data) <= limit else None


def json_response(status: int, body: Any, extra: Headers = ()) -> Response:
    data = orjson.dumps(body)
    return Response(
        status, [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(data)), *extra], data
    )
