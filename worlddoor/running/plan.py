"""What a run is asked to start, and the environment that each of its processes gets."""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from door.redaction import SHORTEST_CREDENTIAL, Redactor
from sealing.config import home
from sealing.config.contract import AGENT_ENV, Contract
from sealing.config.settings import QUIET_SECONDS
from worlddoor.acting import variable_name
from worlddoor.running import variables
from worlddoor.running.door import Door
from worlddoor.running.isolation import Sandbox
from worlddoor.running.services import Service

MCP_CONFIG = "{mcp_config}"

_SECRETS = ("WORLDDOOR_DATABASE_URL", "WORLDDOOR_EVALUATION_SECRET")


@dataclass(frozen=True)
class Plan:
    agent: Sequence[str] = ()
    services: Mapping[str | None, Service] = field(default_factory=dict)
    mcp_config: Path | None = None
    mcp_names: Mapping[str, str] = field(default_factory=dict)
    """What that file calls each service."""
    mcp_env_files: Sequence[Path] = ()
    workers: Mapping[str, str] = field(default_factory=dict)
    wait_for_workers: bool = True
    isolate: bool = False
    jobs: int = 1
    retries: int = 0
    """How many more attempts a trial gets if the harness fails."""
    agent_folder: Path | None = None
    """Where the agent runs, if not in the working folder."""
    worker_folder: Path | None = None
    agent_variables: Mapping[str, str] = field(default_factory=dict)
    """What the commands of the agent and its workers read from the environment, and so are meant to have."""
    settings_file: Path | None = None
    agent_url: str | None = None
    """In place of `agent`: a chat completions URL."""
    agent_headers: Mapping[str, str] = field(default_factory=dict)
    agent_model: str | None = None
    livekit: str | None = None
    """In place of `agent`: the `agent_name` of a LiveKit worker."""
    in_world: str | None = None
    """A world of the running sidecar, for every trial to use."""
    quiet_seconds: float = QUIET_SECONDS

    @property
    def secrets(self) -> list[str]:
        of_services = [secret for service in self.services.values() for secret in service.secrets]
        return [*of_services, *self.agent_headers.values()]

    @property
    def withheld(self) -> list[str]:
        """The secrets that no caller may get in an answer."""
        return [
            *(each for service in self.services.values() for each in service.withheld),
            *self.agent_headers.values(),
        ]

    @property
    def private_files(self) -> list[Path]:
        """They are no scenarios, and no sandbox shows them."""
        return [*filter(None, [self.settings_file, self.mcp_config]), *self.mcp_env_files]

    def service(self, name: str | None) -> Service:
        return self.services.get(name) or Service()


@dataclass(frozen=True)
class RunContext:
    """What all the trials of a run share."""

    door: Door
    plan: Plan
    sandbox: Sandbox | None
    scratch: Path  # for worlds' sockets and folders, and agents' MCP files; hidden from sandboxes
    cancelled: threading.Event

    @property
    def contract(self) -> Contract:
        return self.door.config.seal.contract

    @cached_property
    def redactor(self) -> Redactor:
        return self.door.redactor.plus(self.plan.secrets)

    @cached_property
    def agent_env(self) -> dict[str, str]:
        return self._inherited(Service()) | dict(self.plan.agent_variables)

    def env_of(self, service: Service) -> dict[str, str]:
        """For a service's own commands, which get no other service's secrets."""
        return self._inherited(service) | dict(service.variables)

    def _inherited(self, own: Service) -> dict[str, str]:
        """The runner's environment, less its own settings, any copy of another's secret, and any stale address."""
        credentials = set(Redactor().plus(self.plan.secrets).literals) - set(Redactor().plus(own.secrets).literals)
        secrets = [*filter(None, map(os.environ.get, _SECRETS)), home.secret(), home.control_token(), *credentials]
        withheld = {"PORT", *address_variables(self.contract), *map(worker_variable, self.contract.workers)}
        withheld |= {name for service in self.plan.services.values() for name in variables.secrets(service.variables)}

        def is_withheld(name: str, value: str) -> bool:
            holds_secret = any(secret in value for secret in secrets if len(secret) >= SHORTEST_CREDENTIAL)
            return name.startswith("WORLDDOOR_") or name in withheld or holds_secret

        return {name: v for name, v in os.environ.items() if name in variables.COMMON or not is_withheld(name, v)}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="worlddoor-", dir="/tmp") as name:  # short, as a socket's path must be
        yield Path(name)


def worker_variable(id: str) -> str:
    """Where the coordinator finds a worker that is a process of its own."""
    return f"WORKER_{variable_name(id)}_URL"


def address_variables(contract: Contract) -> list[str]:
    return [AGENT_ENV, *contract.address_envs.values(), *contract.service_envs.values()]
