"""Where a trial's services come from. A new kind is a `WorldLauncher` here, and an `Upstream` in the sidecar."""

import secrets
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import httpx

from sealing.config.addresses import Address
from sealing.formats.records import MAX_SNAPSHOT_BYTES
from sealing.formats.results import ProcessFacts
from worlddoor.running import ports
from worlddoor.running.plan import RunContext
from worlddoor.running.processes import ProcessGroup, shell
from worlddoor.running.services import FOLDER_VARIABLE, URL_VARIABLE, WorldError, label, names
from worlddoor.running.stdio_bridge import StdioServer


class WorldLauncher:
    """One service in one trial. This base is a server that is up already, or the manifest's own sandboxes."""

    is_shared = True
    """Whether other trials use the same server."""
    resets_first = False
    """Whether its `reset` command runs before it starts."""

    def __init__(self, run: RunContext, name: str | None, cleanup: ExitStack) -> None:
        self.name, self.service, self.label = name, run.plan.service(name), label(name)
        self.url = self.service.address
        self._run, self._cleanup = run, cleanup
        own = tempfile.TemporaryDirectory(dir=run.scratch, ignore_cleanup_errors=True)
        self._folder = Path(cleanup.enter_context(own))

    def start(self) -> None:
        """Set `url`, unless the manifest answers. Raises WorldError."""
        if not self._is_up():
            raise WorldError(f"nothing listens at {self.url}" + (f" for {self.label}" if self.name else ""))

    def problem(self) -> str | None:
        """How it failed while the agent used it."""
        return None if self._is_up() else f"{self.label} died: nothing listens at {self.url} any more"

    def is_guarded(self) -> bool:
        """Whether an agent in a sandbox could not have called it directly: it turns away a read with no credential."""
        if not self.url or not (self.service.headers or self.service.query_secrets) or Address.parse(self.url).socket:
            return False
        # A tool's route, since many a server forbids its root to everyone.
        contract = self._run.contract
        reads = (
            id for id, tool in contract.tools.items() if tool.service == self.name and contract.effect(id) == "read"
        )
        routes = (route for id in reads if (route := contract.tools_by_name[id].route).method == "GET")
        url = next((self.url.rstrip("/") + route.fill(dict.fromkeys(route.names, "0")) for route in routes), self.url)
        try:
            return httpx.get(url, trust_env=False).status_code in (401, 403)
        except httpx.HTTPError:
            return False

    def stop(self) -> ProcessFacts | None:
        return None

    def spawn(self, command: str, *, stdin: str = "", is_server: bool = False) -> ProcessGroup:
        """Start one of the service's own commands, and tell it where the service is."""
        env, port = self._env(), 0
        if self.url:
            address = Address.parse(self.url)
            port = self._port(address)
            command = command.replace("{socket}", shlex.quote(address.socket or ""))
            env |= {URL_VARIABLE: self.url.rstrip("/"), "PORT": str(port)}
        argv, folder = shell(command, port), self.service.folder
        if is_server:
            process = ProcessGroup(self._tether(argv), env, cwd=folder)
        else:
            process = ProcessGroup(argv, env, cwd=folder, stdin=stdin, stdout_bytes=MAX_SNAPSHOT_BYTES)
        self._cleanup.callback(process.facts)
        return process

    def _is_up(self) -> bool:
        return not self.url or self.service.is_registered or ports.listens(self.url)

    def _port(self, address: Address) -> int:
        return address.port

    def _env(self) -> dict[str, str]:
        return self._run.env_of(self.service) | {FOLDER_VARIABLE: str(self._folder)}

    def _tether(self, argv: Sequence[str]) -> Sequence[str]:
        return self._run.sandbox.tether(argv) if self._run.sandbox else argv

    def _new_socket(self) -> Path:
        socket = self._run.scratch / f"{secrets.token_hex(4)}.sock"
        self._cleanup.callback(socket.unlink, missing_ok=True)
        return socket


class CommandWorld(WorldLauncher):
    """A server that a command starts for one trial."""

    is_shared = False
    _process: ProcessGroup | None = None

    def start(self) -> None:
        command, base = self.service.command or "", self.service.path or "/"
        self._free_port = port = self._cleanup.enter_context(ports.free_port())
        self.url = f"unix://{self._new_socket()}:{base}" if "{socket}" in command else f"http://127.0.0.1:{port}{base}"
        self._process = self.spawn(command, is_server=True)
        if problem := ports.await_listener(self.url, self._process, self._run.cancelled):
            raise WorldError(f"{self.label} {problem}")

    def is_guarded(self) -> bool:
        """Sandboxes cannot see its socket."""
        if self._process and "{socket}" in (self.service.command or ""):
            return not self._process.listens_on_tcp()
        return super().is_guarded()

    def stop(self) -> ProcessFacts | None:
        return self._process.facts() if self._process else None

    def _port(self, address: Address) -> int:
        return self._free_port


class StdioWorld(WorldLauncher):
    """An MCP server that speaks on its standard input and output. The door reaches it on a socket."""

    is_shared = False
    resets_first = True  # many read their files only as they start
    _server: StdioServer | None = None

    def start(self) -> None:
        server = self.service.stdio_in(self._folder)
        self._server = StdioServer(server, self._env(), self._new_socket(), self._tether)
        self._cleanup.callback(self._server.stop)
        self.url = self._server.start(self._run.cancelled)

    def problem(self) -> str | None:
        return self._server.problem() if self._server else None

    def is_guarded(self) -> bool:
        """Sandboxes cannot see its socket."""
        return self._server is not None and not self._server.listens_on_tcp()

    def stop(self) -> ProcessFacts | None:
        return self._server.stop() if self._server else None


def launchers(run: RunContext, cleanup: ExitStack) -> list[WorldLauncher]:
    """One for each service, but those that only stubs answer."""
    found = []
    for name in names(run.contract):
        service = run.plan.service(name)
        if service.is_given or service.reset or service.snapshot or run.door.config.manifest:
            kind = StdioWorld if service.stdio else CommandWorld if service.command else WorldLauncher
            found.append(kind(run, name, cleanup))
    return found
