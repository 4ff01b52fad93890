"""Which upstream serves a call: the server of its world or service or, in evaluation mode, what the manifest names."""

from functools import lru_cache, partial
from typing import TYPE_CHECKING

from door.callers import HARNESS
from door.decision import Call
from proxy.setup import Setup
from proxy.store.entries import StoredWorld
from proxy.store.trials import Trials
from proxy.upstream import Upstream
from proxy.upstream.fake import FakeUpstream, NoUpstream
from proxy.upstream.http import ConnectionPool, HttpUpstream
from sealing.config.manifest import Manifest, hook_key

if TYPE_CHECKING:
    from proxy.upstream.mcp_servers import McpServers

_OTHER_MANIFEST = NoUpstream("it was registered for a sidecar with another manifest")
_NO_PROCESS = NoUpstream("a Python function runs only in the process that bound it, during a call of that process")


class Upstreams:
    def __init__(self, setup: Setup, pool: ConnectionPool, trials: Trials) -> None:
        self._contract, self._manifest = setup.contract, setup.manifest
        self._http = lru_cache(maxsize=1024)(partial(HttpUpstream, pool))
        self.mcp: McpServers | None = None
        if any(map(self._contract.is_mcp, self._contract.services)):
            from proxy.upstream import mcp_servers  # the SDK takes over a second to import

            self.mcp = mcp_servers.McpServers(setup, trials)

    def of(self, world: StoredWorld, call: Call, process: Upstream | None = None) -> Upstream:
        """`process` is the caller's own, if it runs Python functions."""
        if self._manifest is None:
            if call.service and self._contract.is_python(call.service):
                return process or _NO_PROCESS
            return self.of_service(world, call.service)
        if call.action.tool:
            name = self._manifest.capabilities[self._contract.tools[call.name].capability or ""].operation
        elif call.caller == HARNESS:
            hooks = {f"{r.method} {r.fill({})}": hook for hook, r in self._contract.hooks_of(call.service).items()}
            name = self._manifest.hooks[hook_key(call.service, hooks[call.name])]
        else:
            name = None
        return self._operation(self._manifest, world, call.service, name)

    def of_service(self, world: StoredWorld, service: str | None) -> Upstream:
        """In evaluation mode, the first sandbox that a tool of the service is routed to."""
        if manifest := self._manifest:
            needs = (tool.capability or "" for tool in self._contract.tools.values() if tool.service == service)
            routes = (manifest.capabilities[capability] for capability in needs)
            name = next((route.operation for route in routes if route.route == "sandbox"), None)
            return self._operation(manifest, world, service, name)
        if url := world.url_of(service):
            return self._server(world, service, url, "world")
        return NoUpstream(f"{service} has no address, and no stub answers this call") if service else _OTHER_MANIFEST

    def _operation(self, manifest: Manifest, world: StoredWorld, service: str | None, name: str | None) -> Upstream:
        if name is None:
            return _OTHER_MANIFEST
        if (operation := manifest.operations[name]).url is None:
            return FakeUpstream(operation)
        url = world.sandbox_of(service) or world.operations.get(name, operation.url)
        return _OTHER_MANIFEST if manifest.unsafe(url) else self._server(world, service, url, "sandbox")

    def _server(self, world: StoredWorld, service: str | None, url: str, served_by: str) -> Upstream:
        if self.mcp and service and self._contract.is_mcp(service):
            return self.mcp.of(world, service, url, served_by)
        return self._http(url, served_by)
