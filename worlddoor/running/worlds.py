"""Where a trial's world comes from. A new kind of world is a `WorldLauncher` here, and an `Upstream` in the sidecar."""

import secrets
import shlex
from contextlib import ExitStack
from typing import Protocol

import httpx

from sealing.config.addresses import Address
from sealing.config.contract import Contract
from sealing.formats.results import ProcessFacts
from worlddoor.running import ports
from worlddoor.running.hooks import WorldError
from worlddoor.running.plan import Plan, RunContext
from worlddoor.running.processes import ProcessGroup, shell


class WorldLauncher(Protocol):
    is_shared: bool
    """Whether other trials use the same server."""

    def start(self) -> str | None:
        """Return its URL, or None for the manifest's own sandboxes. Raises WorldError."""

    def is_guarded(self) -> bool:
        """Whether an agent in a sandbox could not have called it directly."""

    def stop(self) -> ProcessFacts | None: ...


class RunningWorld:
    """A server that is up already."""

    is_shared = True

    def __init__(self, plan: Plan, contract: Contract) -> None:
        self._url, self._has_credential, self._contract = plan.world, bool(plan.world_headers), contract

    def start(self) -> str | None:
        return self._url

    def is_guarded(self) -> bool:
        """Whether it turns away a read without the door's headers."""
        if not self._url or not self._has_credential or Address.parse(self._url).socket:
            return False
        # A tool's route, since many a server forbids its root to everyone.
        tools = self._contract.tools_by_name.items()
        reads = (t.route for name, t in tools if t.route.method == "GET" and self._contract.effect(name) == "read")
        path = next((route.fill(dict.fromkeys(route.names, "0")) for route in reads), "/")
        try:
            return httpx.get(self._url.rstrip("/") + path, trust_env=False).status_code in (401, 403)
        except httpx.HTTPError:
            return False

    def stop(self) -> ProcessFacts | None:
        return None


class CommandWorld(RunningWorld):
    """A server that `--world-command` starts for one trial."""

    is_shared = False

    def __init__(self, run: RunContext, cleanup: ExitStack) -> None:
        super().__init__(run.plan, run.contract)
        self._run, self._command, self._cleanup = run, run.plan.world_command or "", cleanup
        self._process: ProcessGroup | None = None

    def start(self) -> str:
        run, port = self._run, self._cleanup.enter_context(ports.free_port())
        socket, base = run.scratch / f"{secrets.token_hex(4)}.sock", run.plan.world_path or "/"
        self._cleanup.callback(socket.unlink, missing_ok=True)
        self._url = f"unix://{socket}:{base}" if "{socket}" in self._command else f"http://127.0.0.1:{port}{base}"
        argv = shell(self._command.replace("{socket}", shlex.quote(str(socket))), port)
        env = run.world_env | {"PORT": str(port)}
        self._process = ProcessGroup(run.sandbox.tether(argv) if run.sandbox else argv, env)
        self._cleanup.callback(self._process.facts)
        if problem := ports.await_listener(self._url, self._process, run.cancelled):
            raise WorldError(f"the world {problem}")
        return self._url

    def is_guarded(self) -> bool:
        """Sandboxes cannot see its socket."""
        if self._process and "{socket}" in self._command:
            return not self._process.listens_on_tcp()
        return super().is_guarded()

    def stop(self) -> ProcessFacts | None:
        return self._process.facts() if self._process else None
