"""How each service is reached, reset and snapshotted. A contract with no services has one, whose name is None."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote_plus

from door.messages import credentials
from sealing.config.addresses import Address
from sealing.config.contract import Contract
from sealing.config.settings import HOOK_SECONDS
from sealing.errors import WorlddoorError
from worlddoor.running import mcp_file, variables
from worlddoor.running.mcp_file import McpServer

FOLDER_VARIABLE, URL_VARIABLE = "TRIAL_SERVICE_DIR", "TRIAL_SERVICE_URL"
PROVIDED = (FOLDER_VARIABLE, URL_VARIABLE, "PORT")
"""The variables that the runner sets for a service's commands."""

# Stands for a trial's folder in an MCP file, which is read once for the run.
_OWN_FOLDER = f"/<{FOLDER_VARIABLE}>"


class WorldError(WorlddoorError):
    """The world did not come up, or failed the harness."""


@dataclass(frozen=True)
class Service:
    url: str | None = None
    command: str | None = None
    stdio: McpServer | None = None
    path: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    reset: str | None = None
    snapshot: str | None = None
    hook_seconds: float = HOOK_SECONDS
    folder: Path | None = None
    """Where its commands run, if not in the working folder."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What its settings read from the environment."""
    table: str = ""
    """Where its keys were given, for errors."""
    places: Mapping[str, str] = field(default_factory=dict)
    """The keys that were given elsewhere."""
    is_registered: bool = False
    """The sidecar knows where it is already, and the runner may not be able to reach it."""

    @property
    def is_given(self) -> bool:
        return self.is_registered or self.url is not None or self.command is not None or self.stdio is not None

    @property
    def address(self) -> str | None:
        """Its URL as it may be shown. An MCP server's can have a query, which may hold a key."""
        return self.url and self.url.partition("?")[0]

    @property
    def query_secrets(self) -> list[str]:
        return credentials.in_query(self.url)

    @property
    def secrets(self) -> list[str]:
        """The values that stay out of the log and of bundles."""
        return [*self.headers.values(), *self.withheld]

    @property
    def withheld(self) -> list[str]:
        """Those that stay out of its answers too. A host, a port or a plain header is in too much ordinary text."""
        origin = ""
        with suppress(ValueError):
            origin = Address.parse(self.address or "").origin + "/"
        read = variables.secrets(self.variables).values()
        written = variables.secrets(credentials.in_variables(self.stdio.env if self.stdio else {})).values()
        found = [*read, *written, *self.query_secrets]
        if self.url and self.url != self.address:
            # Such a URL is shown without its query, and its server reads that in parts.
            parts = [part for value in read if value in self.url for part in re.split("[?&]", value)]
            found += [*parts, *map(unquote_plus, parts)]
        return [value for value in dict.fromkeys(found) if value not in origin]

    @property
    def has_own_folder(self) -> bool:
        """Whether its stdio server is told of the trial's own folder."""
        return self.stdio is not None and self.stdio != self.stdio_in(Path("/"))

    def stdio_in(self, folder: Path) -> McpServer:
        assert self.stdio
        command = [word.replace(_OWN_FOLDER, str(folder)) for word in self.stdio.command or ()]
        env = {name: text.replace(_OWN_FOLDER, str(folder)) for name, text in self.stdio.env.items()}
        cwd = self.stdio.cwd and Path(str(self.stdio.cwd).replace(_OWN_FOLDER, str(folder)))
        return replace(self.stdio, command=command, env=env, cwd=cwd)

    def place(self, key: str) -> str:
        return self.places.get(key) or f"{self.table}.{key}"


def bind_mcp_file(services: Mapping[str | None, Service], path: Path, contract: Contract) -> dict[str | None, Service]:
    """Each MCP service that has no `url` or `command` of its own gets the file's server of that name."""
    bound = dict(services)
    wanted = [name for name in contract.services if contract.is_mcp(name) and not bound.get(name, Service()).is_given]
    for name, server in mcp_file.read(path, wanted, {**os.environ, FOLDER_VARIABLE: _OWN_FOLDER}).items():
        place = f"{path}: {server.name}"
        service = bound.get(name) or Service(table=place)
        bound[name] = replace(
            service,
            url=server.url,
            stdio=server if server.command else None,
            headers={**server.headers, **service.headers},
            variables={**server.variables, **service.variables},
            places={"url": f"{place}.url", "command": f"{place}.command"},
        )
    return bound


def registered(services: Mapping[str | None, Service], contract: Contract) -> dict[str | None, Service]:
    """For a world that the sidecar has already. Nothing is started, but `reset` and `snapshot` commands still run."""
    every = {name: Service() for name in names(contract)} | dict(services)
    return {name: replace(own, command=None, path=None, is_registered=True) for name, own in every.items()}


def names(contract: Contract) -> Sequence[str | None]:
    return list(contract.services) if contract.services else [None]


def label(name: str | None) -> str:
    return "the world" if name is None else f"the service {name}"
