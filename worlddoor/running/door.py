"""The door that a run uses: the one at `WORLDDOOR_CONTROL_URL`, or else a sidecar of its own."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Self

from door import __version__
from door.redaction import Redactor
from door.tokens import TOKEN
from sealing.config import home
from sealing.config import manifest as manifests
from sealing.config.contract import AGENT_ENV
from sealing.config.manifest import Manifest
from sealing.config.seal import Seal
from sealing.config.settings import QUIET_SECONDS
from sealing.errors import InputError
from sealing.formats.attempts import Authority
from sealing.formats.evidence import Evidence, Expectation, Verifier
from sealing.formats.records import Health, PublicKey, Row, Trial, World
from sealing.formats.results import Facts, Result
from worlddoor.client import DEFAULT_URL, URL_VARIABLE, Client, ControlError
from worlddoor.running import own_sidecar
from worlddoor.running.fixed_world import FixedWorld


@dataclass(frozen=True)
class DoorConfig:
    """What the door must enforce, as the runner has read it for itself."""

    seal_path: Path
    seal: Seal
    manifest_path: Path | None
    manifest: Manifest | None

    @classmethod
    def read(cls, seal_path: Path, manifest_path: Path | None) -> Self:
        seal = Seal.open(seal_path)
        manifest = manifests.load_for_evaluation(manifest_path, seal.contract) if manifest_path else None
        return cls(seal_path, seal, manifest_path, manifest)

    @property
    def digests(self) -> tuple[str, str | None]:
        return self.seal.digest, self.manifest.summary().manifest_digest if self.manifest else None


@dataclass(frozen=True)
class Door:
    config: DoorConfig
    client: Client
    verifier: Verifier
    authority: Authority | None
    redactor: Redactor
    database_folders: list[Path]
    has_bare_address: bool
    """A call with no channel then reaches the world `default` as its agent, and is in no trial of this run."""
    fixed_world: FixedWorld | None = None


@contextmanager
def opened(config: DoorConfig, in_world: str | None = None, quiet_seconds: float = QUIET_SECONDS) -> Iterator[Door]:
    with ExitStack() as stack:
        files = [config.seal_path, *filter(None, [config.manifest_path])]
        running = os.environ.get(URL_VARIABLE) or (in_world and DEFAULT_URL)
        url, folders = (running, []) if running else stack.enter_context(own_sidecar.started(files, _warm_up))
        client = stack.enter_context(Client(url))
        health = client.health()
        if (health.seal_digest, health.manifest_digest) != config.digests:
            raise InputError(
                f"the sidecar at {url} serves another seal or manifest. Restart it, or unset {URL_VARIABLE}."
            )
        if health.version != __version__:
            raise InputError(f"the sidecar at {url} is worlddoor {health.version}, and this is {__version__}")
        authority = Authority() if config.manifest else None
        verifier, redactor = Verifier(client.key().public_key), Redactor(home.protected_literals())
        fixed = FixedWorld(client, in_world, quiet_seconds) if in_world else None
        is_bare = bool(running) and in_world != "default" and _has_bare_address(client)
        yield Door(config, client, verifier, authority, redactor, folders, is_bare, fixed)


def _warm_up() -> None:
    """Load now, while the sidecar starts, what the first trial would otherwise wait for."""
    import_module("httpcore")
    for model in (Health, PublicKey, World, Trial, Row, Facts, Result, Evidence, Expectation):
        model.model_rebuild()


def _has_bare_address(client: Client) -> bool:
    try:
        return not TOKEN.search(client.get_world("default").env[AGENT_ENV])
    except ControlError:
        return False
