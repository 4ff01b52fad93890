"""Upstreams that need no server."""

from door.links.urls import BaseUrl
from door.messages.requests import Request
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


class NoUpstream:
    served_by: str | None = None
    base_url: BaseUrl | None = None

    async def send(self, request: Request) -> Response:
        raise UpstreamError("it was registered for a sidecar with another manifest", sent=False)
