"""A sidecar's copy of a world, and of its trial's faults and actor steps. The store rejects a copy that is stale."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import httpx

from door.decision import Call
from door.faults import Faults
from door.headers import Headers
from door.redaction import Redactor
from door.urls import BaseUrl
from proxy.setup import Setup
from sealing.addresses import Address
from sealing.errors import UnavailableError
from sealing.manifest import Operation
from sealing.scenario import ActorStep, Scenario


@dataclass(frozen=True, slots=True)
class Destination:
    """A server to forward to."""

    address: Address
    url: httpx.URL
    served_by: str
    base_url: BaseUrl


@dataclass(frozen=True, slots=True)
class View:
    revision: str
    url: str | None
    operations: dict[str, str]
    headers: Headers
    redactor: Redactor
    faults: Faults
    steps: list[ActorStep]

    @classmethod
    def of(cls, stored: dict[str, Any], setup: Setup) -> Self:
        try:
            headers: dict[str, str] = setup.vault.unlock(stored["headers"]) if stored["headers"] else {}
        except ValueError as error:
            raise UnavailableError(str(error)) from error
        # A trial under another seal may name tools that this one lacks. Its calls are refused in any case.
        ours = stored["seal_digest"] == setup.seal.digest
        scenario = Scenario.model_validate(stored["scenario"] if ours else {})
        return cls(
            revision=stored["revision"],
            url=stored["url"],
            operations=stored["operations"],
            headers=[(name.lower().encode(), value.strip().encode()) for name, value in headers.items()],
            redactor=setup.redactor.plus(headers.values()),
            faults=scenario.fault_rules(setup.contract),
            steps=scenario.actor_steps,
        )

    def destination(self, call: Call, setup: Setup) -> Destination | Operation | None:
        """Where an admitted call goes: a server, a fake, or nowhere if the world was made under other rules."""
        if (manifest := setup.manifest) is None:
            return _destination(self.url, "world") if self.url else None
        if call.action.tool:
            name = manifest.capabilities[setup.contract.tools[call.name].capability or ""].operation or ""
        else:
            hooks = {f"{route.method} {route.fill({})}": hook for hook, route in setup.contract.hook_routes.items()}
            name = manifest.hooks[hooks[call.name]]
        operation = manifest.operations[name]
        if operation.url is None:
            return operation
        url = self.operations.get(name, operation.url)
        return None if manifest.unsafe(url) else _destination(url, "sandbox")


@lru_cache(maxsize=1024)
def _destination(url: str, served_by: str) -> Destination:
    address = Address.parse(url)
    return Destination(address, httpx.URL(address.origin), served_by, BaseUrl(address.origin, address.base_path))
