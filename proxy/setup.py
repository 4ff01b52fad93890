"""Everything that is fixed for a sidecar's life. It is all read and checked before any port opens."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from door.callers import AGENT, Caller
from door.decision import Permissions
from door.messages import credentials
from door.redaction import Redactor
from proxy.limits import Limits
from proxy.store.entries import StoredWorld
from proxy.store.worlds import DEFAULT, Identity, Location
from sealing.config import home
from sealing.config import manifest as manifests
from sealing.config.addresses import Address, check_headers, split_query
from sealing.config.contract import AGENT_ENV
from sealing.config.documents import unknown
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
    services: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """In place of `world`, for a contract with services: each one's `url` and `headers`."""
    secrets: Sequence[str] = ()
    """What the world may repeat in its answers, and neither the log nor a caller may get."""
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
        if path and (options.world or options.services):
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
        self.permissions = Permissions(frozenset(contract.methods), contract.routers, self.seal.lists.of, forbidden)
        self.redactor = Redactor(home.protected_literals())
        self.control_token = home.control_token()
        secret = home.secret()
        self.vault, self.signing_key = keys.Vault(secret), keys.signing_key(secret)
        key_id = evidence.public_key(self.signing_key.public_key()).key_id
        self.identity = Identity(contract.name, scope, self.seal.digest, manifest_digest, key_id)
        self._tokens = keys.Tokens(secret, scope, contract.callers)
        self.bare_world = DEFAULT if options.world or options.services else None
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
        services = {variable: f"{channel(AGENT)}/{name}" for name, variable in self.contract.service_envs.items()}
        return World(name=name, env={AGENT_ENV: channel(AGENT), **workers, **services}, actors=actors)

    def location(
        self,
        url: str | None,
        headers: Mapping[str, str],
        operations: Mapping[str, str],
        services: Mapping[str, Mapping[str, Any]],
        hidden: Sequence[str],
    ) -> Location:
        """Check where a new world's calls are to go."""
        declared = self.contract.services
        if declared and (url or headers):
            raise InputError("the contract has services, so each has its own `url` and `headers`, under `services`")
        if not self.manifest and (operations or not (url or declared)):
            raise InputError("outside evaluation mode a world has a `url`, and no `operations`")
        if strangers := [unknown("service", name, declared) for name in services if name not in declared]:
            raise InputError(*strangers)
        own = {name: self._server(name, given.get("url"), given.get("headers", {})) for name, given in services.items()}
        hidden = [*hidden, *(key for given in services.values() for key in credentials.in_query(given.get("url")))]
        locked = self.vault.lock({str(number): text for number, text in enumerate(hidden)}) if hidden else None
        copies = self.manifest.own_copies(url, operations) if self.manifest else {}
        main = self._server(None, None if self.manifest else url, headers)
        return Location(main.get("url"), main.get("headers"), copies, own, locked)

    def redactor_of(self, world: StoredWorld | Location) -> Redactor:
        """Hides the headers of the world and of each of its services, and its other secrets."""
        encrypted = [world.headers, world.secrets, *(own.get("headers") for own in world.services.values())]
        return self.redactor.plus(value for each in encrypted for value in self.unlock(each).values())

    def _server(self, service: str | None, url: str | None, headers: Mapping[str, str]) -> dict[str, str]:
        """One server's address and headers, as they are stored."""
        try:
            check_headers(headers)
            stored = {"headers": self.vault.lock(dict(headers))} if headers else {}
            if url is not None:
                url, query = split_query(url) if self.contract.is_mcp(service) else (url, "")
                if query:
                    stored["query"] = self.vault.lock({"query": query})
                Address.parse(url)
                if problem := self.manifest and self.manifest.unsafe(url):
                    raise InputError(problem)
                stored["sandbox" if self.manifest else "url"] = url
        except ValueError as error:
            raise InputError(str(error)) from error
        return stored

    def unlock(self, encrypted: str | None) -> dict[str, str]:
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
