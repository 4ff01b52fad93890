"""Everything that is fixed for a sidecar's life. It is all read and checked before any port opens."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TypeVar
from uuid import UUID

from door.callers import AGENT, Caller
from door.decision import Rules
from door.redaction import Redactor
from proxy.limits import Limits
from proxy.store.worlds import DEFAULT, Identity, Location
from sealing.config import home
from sealing.config import manifest as manifests
from sealing.config.addresses import Address, check_headers
from sealing.config.contract import AGENT_ENV
from sealing.config.seal import Seal
from sealing.crypto import keys
from sealing.errors import InputError, UnavailableError
from sealing.formats import evidence
from sealing.formats.attempts import Authority
from sealing.formats.records import World

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Options:
    seal: Path
    world: str | None = None
    world_headers: Mapping[str, str] = field(default_factory=dict)
    evaluation: Path | None = None
    host: str = "127.0.0.1"
    port: int = 8080
    control_host: str = "127.0.0.1"
    control_port: int = 8081
    public_url: str | None = None
    processes: int = 1
    private: bool = False
    """To one run: it shares its worlds with no other sidecar, and takes them along when it stops."""


class Setup:
    def __init__(self, options: Options) -> None:
        """Raises one InputError with every cause."""
        self.options = options
        self.seal = Seal.open(options.seal)
        self.contract = contract = self.seal.contract
        self._problems: list[str] = []
        self.limits = self._checked(Limits.from_environment) or Limits()
        path = options.evaluation
        self.manifest = self._checked(lambda: manifests.load_for_evaluation(path, contract)) if path else None
        self.authority = Authority() if self.manifest else None
        if path and options.world:
            self._problems.append("--world: evaluation mode has no production route; the manifest names the sandboxes")
        if options.world_headers and not options.world:
            self._problems.append("--world-header: it goes to the world `default`, so it needs --world")
        for flag, url in (("--world", options.world), ("--public-url", options.public_url)):
            if url is not None:
                self._checked(partial(Address.parse, url), flag)
        self._checked(lambda: check_headers(options.world_headers), "--world-header")
        if self._problems:
            raise InputError(*self._problems)

        scope = f"{contract.name}/{secrets.token_hex(8)}" if options.private else contract.name
        self.summary = self.manifest.summary() if self.manifest else None
        manifest_digest = self.summary.manifest_digest if self.summary else None
        forbidden = self.manifest.forbidden(contract) if self.manifest else None
        self.rules = Rules(frozenset(contract.methods), contract.router, self.seal.lists.of, forbidden)
        self.redactor = Redactor(home.protected_literals())
        self.control_token = home.control_token()
        secret = home.secret()
        self.vault, self.signing_key = keys.Vault(secret), keys.signing_key(secret)
        key_id = evidence.public_key(self.signing_key.public_key()).key_id
        self.identity = Identity(contract.name, scope, self.seal.digest, manifest_digest, key_id)
        self._tokens = keys.Tokens(secret, scope, contract.callers)
        self.bare_world = DEFAULT if options.world else None
        """The world that owns the bare address, if any."""

    @cached_property
    def owner(self) -> Callable[[str], tuple[str, Caller] | None]:
        """A token's world id and caller."""

        @lru_cache(maxsize=8192)
        def owner(token: str) -> tuple[str, Caller] | None:
            found = self._tokens.owner(token)
            return found and (found[0].hex, found[1])

        return owner

    def addresses(self, public_url: str, world_id: str, name: str) -> World:
        def channel(caller: Caller) -> str:
            if caller == AGENT and name == self.bare_world:
                return public_url
            return f"{public_url}/w/{self._tokens.issue(UUID(world_id), caller)}"

        callers = self.contract.callers
        workers = {self.contract.address_envs[c.worker_id]: channel(c) for c in callers if c.worker_id}
        actors = {caller.actor_id: channel(caller) for caller in callers if caller.actor_id}
        return World(name=name, env={AGENT_ENV: channel(AGENT), **workers}, actors=actors)

    def location(self, url: str | None, headers: Mapping[str, str], operations: Mapping[str, str]) -> Location:
        """Check where a new world's calls are to go."""
        try:
            check_headers(headers)
            locked = self.vault.lock(dict(headers)) if headers else None
            if self.manifest:
                return Location(None, locked, self.manifest.own_copies(url, operations))
            if url is None or operations:
                raise InputError("outside evaluation mode a world has a `url`, and no `operations`")
            Address.parse(url)
        except ValueError as error:
            raise InputError(str(error)) from error
        return Location(url, locked, {})

    def world_headers(self, encrypted: str | None) -> dict[str, str]:
        try:
            return self.vault.unlock(encrypted) if encrypted else {}
        except ValueError as error:
            raise UnavailableError(str(error)) from error

    def _checked(self, read: Callable[[], T], place: str = "") -> T | None:
        try:
            return read()
        except InputError as error:
            self._problems += error.problems
        except ValueError as error:
            self._problems.append(f"{place}: {error}")
        return None
