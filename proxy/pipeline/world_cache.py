"""A sidecar's copy of a world, and of its trial's faults and actor steps. The store rejects a copy that is stale."""

from dataclasses import dataclass
from typing import Self

from door.faults import Faults
from door.messages.headers import Headers
from door.redaction import Redactor
from door.stubs import Stub
from proxy.setup import Setup
from proxy.store.entries import StoredWorld
from sealing.config.faults import ActorStep
from sealing.config.scenario import Scenario


@dataclass(frozen=True, slots=True)
class CachedWorld:
    stored: StoredWorld
    headers: dict[str | None, Headers]  # by service
    redactor: Redactor
    withheld: Redactor | None  # hides the secrets that no caller may get
    faults: Faults
    stubs: list[Stub]
    steps: list[ActorStep]

    @classmethod
    def of(cls, stored: StoredWorld, setup: Setup) -> Self:
        encrypted: dict[str | None, str | None] = {name: own.get("headers") for name, own in stored.services.items()}
        encrypted[None] = stored.headers
        headers = {service: setup.unlock(locked) for service, locked in encrypted.items()}
        # A trial under another seal may name tools that this one lacks. Its calls are refused in any case.
        scenario = Scenario.model_validate(stored.scenario if stored.seal_digest == setup.seal.digest else {})
        withheld = Redactor().plus(setup.unlock(stored.secrets).values())
        return cls(
            stored=stored,
            headers={
                service: [(name.lower().encode(), value.strip().encode()) for name, value in own.items()]
                for service, own in headers.items()
            },
            redactor=setup.redactor_of(stored),
            withheld=withheld if withheld.literals else None,
            faults=scenario.fault_rules(setup.contract),
            stubs=[entry.stub(setup.contract) for entry in scenario.stubs],
            steps=scenario.actor_steps,
        )
