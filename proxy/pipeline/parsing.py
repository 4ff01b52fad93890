"""Step 1: an incoming request becomes a call, with its action and its arguments."""

from dataclasses import replace
from urllib.parse import urlsplit

from door.callers import HARNESS
from door.decision import Call
from door.links import links
from door.links.urls import BaseUrl
from door.messages import arguments, bodies, headers
from door.messages.requests import Request
from door.routing.actions import Action
from proxy.pipeline import large_bodies
from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.large_bodies import LARGE_BYTES
from proxy.setup import Setup


class Parser:
    def __init__(self, setup: Setup, public_url: str) -> None:
        self._setup, self._public_url = setup, public_url
        self._own_prefix = b"x-forwarded-prefix", urlsplit(public_url).path.rstrip("/").encode()

    async def parse(self, incoming: IncomingRequest, request: Request) -> Call:
        """Raises ReaderError."""
        # A load balancer that strips the door's own base path may say so. That is nothing to the world.
        if self._own_prefix[1] and self._own_prefix in request.headers:
            request = replace(request, headers=[pair for pair in request.headers if pair != self._own_prefix])
        action = self._action(incoming, request)
        limit, whole = self._setup.limits.max_body_bytes, not incoming.excess
        body = bodies.decode(request.body, headers.get(request.headers, b"content-encoding"), min(limit, LARGE_BYTES))
        if max(len(request.body), len(body.data)) >= LARGE_BYTES:
            body, found = await large_bodies.read(request, action.values, limit, whole=whole)
        else:
            body = body if whole else replace(body, whole=False)
            found = arguments.read(request, action.values, body)
        if found.override and not self._setup.contract.is_http(incoming.service):
            found = replace(found, override=None)  # an MCP tool or a function is picked by its name alone
        by_name = incoming.action is not None
        return Call(incoming.caller, request, action, found, incoming.excess, by_name, body, incoming.service)

    def _action(self, incoming: IncomingRequest, request: Request) -> Action:
        if incoming.caller == HARNESS:
            return incoming.action or Action()
        return incoming.action or self._setup.contract.resolve(incoming.service, request.method, request.path)

    def channel_url(self, incoming: IncomingRequest, service: str | None) -> BaseUrl | None:
        """The address at which the caller reaches a service through the door. None for the door's own calls."""
        if incoming.trigger or incoming.caller in (None, HARNESS):
            return None
        # A load balancer may have put a name of its own in Host.
        host = b"" if self._setup.options.public_url else headers.get(incoming.request.headers, b"host")
        return links.channel_url(
            self._public_url, host, f"{incoming.channel}/{service}" if service else incoming.channel
        )
