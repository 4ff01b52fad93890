"""What a run is asked to start, checked before anything is."""

import os
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from door.redaction import SHORTEST_CREDENTIAL
from sealing.config import home
from sealing.config.addresses import Address, check_headers
from sealing.config.contract import AGENT_ENV, Contract
from sealing.config.documents import unknown
from sealing.errors import InputError
from worlddoor import time_limit
from worlddoor.acting import variable_name
from worlddoor.running.door import Door, DoorConfig
from worlddoor.running.isolation import Sandbox

_SECRETS = ("WORLDDOOR_DATABASE_URL", "WORLDDOOR_EVALUATION_SECRET")


@dataclass(frozen=True)
class Plan:
    agent: Sequence[str] = ()
    world: str | None = None
    world_command: str | None = None
    world_path: str | None = None
    world_headers: Mapping[str, str] = field(default_factory=dict)
    workers: Mapping[str, str] = field(default_factory=dict)
    wait_for_workers: bool = True
    isolate: bool = False
    jobs: int = 1

    def check(self, config: DoorConfig) -> None:
        time_limit.seconds()
        problems = [*self._world_problems(config), *self._worker_problems(config.seal.contract)]
        if self.agent and not shutil.which(self.agent[0]):
            problems.append(f"the agent's command, {self.agent[0]}, was not found or cannot be run")
        if problems:
            raise InputError(*problems)

    def shares_world(self, config: DoorConfig) -> bool:
        """Whether trials act on one and the same server."""
        if config.manifest and not self.world_command:
            return any(operation.url for operation in config.manifest.operations.values())
        return self.world is not None

    def _world_problems(self, config: DoorConfig) -> Iterator[str]:
        if config.manifest and self.world:
            yield "--world: evaluation mode has no production route; the manifest names the sandboxes"
        elif not config.manifest and (self.world is None) == (self.world_command is None):
            yield "give either --world URL or --world-command CMD"
        if self.jobs > 1 and self.shares_world(config):
            yield "--jobs: trials in one shared world would change each other's state. Use --world-command, or one job."
        if config.manifest and self.world_command:
            sandboxes = {operation.url for operation in config.manifest.operations.values() if operation.url}
            if len(sandboxes) != 1:
                yield f"--world-command: it stands for one sandbox, and the manifest has {len(sandboxes)}"
        if self.world_path and not (self.world_command and self.world_path.startswith("/")):
            yield "--world-path: it is the base path of a --world-command, such as /v1. A --world URL holds its own."
        try:
            check_headers(self.world_headers)
            Address.parse(f"http://localhost/{(self.world_path or '').removeprefix('/')}")
            if self.world is not None:
                Address.parse(self.world)
        except ValueError as error:
            yield f"the world: {error}"

    def _worker_problems(self, contract: Contract) -> Iterator[str]:
        owners = {variable: f"the channel of {id}" for id, variable in contract.address_envs.items()}
        for id in self.workers:
            if id not in contract.address_envs:
                shared = f"{id} is a shared worker, with no channel of its own"
                yield f"--worker: {shared if id in contract.workers else unknown('worker', id, contract.address_envs)}"
            elif (owner := owners.setdefault(worker_variable(id), id)) != id:
                yield f"--worker: {id} and {owner} would both be in {worker_variable(id)}"


@dataclass(frozen=True)
class RunContext:
    """What all the trials of a run share."""

    door: Door
    contract: Contract
    plan: Plan
    sandbox: Sandbox | None
    scratch: Path  # for worlds' sockets; hidden from sandboxes
    world_env: dict[str, str]
    agent_env: dict[str, str]
    cancelled: threading.Event


def worker_variable(id: str) -> str:
    """Where the coordinator finds a worker that is a process of its own."""
    return f"WORKER_{variable_name(id)}_URL"


def inherited(contract: Contract, also_secret: Sequence[str] = ()) -> dict[str, str]:
    """The runner's environment, less its own settings, any copy of a secret, and any stale address."""
    secrets = [*filter(None, map(os.environ.get, _SECRETS)), home.secret(), home.control_token(), *also_secret]
    addresses = {AGENT_ENV, "PORT", *contract.address_envs.values(), *map(worker_variable, contract.workers)}
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("WORLDDOOR_")
        and name not in addresses
        and not any(secret in value for secret in secrets if len(secret) >= SHORTEST_CREDENTIAL)
    }
