"""What serves a call. `http`, `mcp`, `function` and `fake` are the kinds of `Upstream`, and `choosing` picks one."""

from typing import Protocol

from door.links.urls import BaseUrl
from door.messages.requests import Request
from proxy.responses import Response


class Upstream(Protocol):
    served_by: str | None
    """For the log's column of that name."""
    base_url: BaseUrl | None
    """Its own address, if it has one that links in its answers could hold."""

    async def send(self, request: Request) -> Response:
        """Called once, after the call's row is committed. Raises UpstreamError, and never retries."""
