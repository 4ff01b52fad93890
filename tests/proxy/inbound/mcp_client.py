"""The official SDK's client, blocking, and calling as if from another container."""

from contextlib import ExitStack, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

STATELESS, INITIALIZE = "auto", "legacy"


class Session:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client
        self.version = client.protocol_version

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def call(self, tool, /, **arguments):
        """Whether the result is an error, and its text."""
        result = self._portal.call(self._client.call_tool, tool, arguments)
        (content,) = result.content
        return result.is_error, content.text


@contextmanager
def connected(channel, mode=STATELESS, headers=None, service="mcp"):
    http = httpx2.AsyncClient(headers={"Host": "door:8080", **(headers or {})}, trust_env=False, timeout=30)
    client = Client(streamable_http_client(f"{channel}/{service}", http_client=http), mode=mode)
    with start_blocking_portal() as portal, ExitStack() as stack:
        stack.enter_context(portal.wrap_async_context_manager(http))
        yield Session(portal, stack.enter_context(portal.wrap_async_context_manager(client)))
