"""Which upstream serves a call: the world's own server or, in evaluation mode, what the manifest names."""

from functools import lru_cache, partial

from door.callers import HARNESS
from door.decision import Call
from proxy.setup import Setup
from proxy.store.entries import StoredWorld
from proxy.upstream import Upstream
from proxy.upstream.fake import FakeUpstream, NoUpstream
from proxy.upstream.http import ConnectionPool, HttpUpstream


class Upstreams:
    def __init__(self, setup: Setup, pool: ConnectionPool) -> None:
        self._contract, self._manifest = setup.contract, setup.manifest
        self._hooks = {f"{route.method} {route.fill({})}": hook for hook, route in setup.contract.hook_routes.items()}
        self._server = lru_cache(maxsize=1024)(partial(HttpUpstream, pool))

    def of(self, world: StoredWorld, call: Call) -> Upstream:
        if (manifest := self._manifest) is None:
            return self._server(world.url, "world") if world.url else NoUpstream()
        if call.action.tool:
            name = manifest.capabilities[self._contract.tools[call.name].capability or ""].operation
        else:
            name = manifest.hooks[self._hooks[call.name]] if call.caller == HARNESS else None
        if name is None:
            return NoUpstream()
        if (operation := manifest.operations[name]).url is None:
            return FakeUpstream(operation)
        url = world.operations.get(name, operation.url)
        return NoUpstream() if manifest.unsafe(url) else self._server(url, "sandbox")
