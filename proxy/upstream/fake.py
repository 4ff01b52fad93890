"""Upstreams that need no server."""

from door.links.urls import BaseUrl
from door.messages.requests import Request
from door.stubs import Stub
from proxy.responses import Response, UpstreamError, json_response
from sealing.config.manifest import Operation


class FakeUpstream:
    """The fixed answer of a manifest's fake operation."""

    served_by: str | None = "fake"
    base_url: BaseUrl | None = None

    def __init__(self, operation: Operation) -> None:
        self._status, self._body = operation.status or 200, operation.body

    async def send(self, request: Request) -> Response:
        return Response(self._status) if self._body is None else json_response(self._status, self._body)


class StubUpstream:
    """A scenario's answer in the world's place."""

    served_by: str | None = "stub"
    base_url: BaseUrl | None = None

    def __init__(self, stub: Stub) -> None:
        self._stub = stub

    async def send(self, request: Request) -> Response:
        return Response(self._stub.status, self._stub.headers, self._stub.body)


class NoUpstream:
    served_by: str | None = None
    base_url: BaseUrl | None = None

    def __init__(self, cause: str) -> None:
        self._cause = cause

    async def send(self, request: Request) -> Response:
        raise UpstreamError(self._cause, sent=False)
