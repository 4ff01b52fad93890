"""A sidecar's copy of a world, and of its trial's faults and actor steps. The store rejects a copy that is stale."""

from dataclasses import dataclass
from typing import Self

from door.faults import Faults
from door.messages.headers import Headers
from door.redaction import Redactor
from proxy.setup import Setup
from proxy.store.entries import StoredWorld
from sealing.config.scenario import ActorStep, Scenario


@dataclass(frozen=True, slots=True)
class CachedWorld:
    stored: StoredWorld
    headers: Headers
    redactor: Redactor
    faults: Faults
    steps: list[ActorStep]

    @classmethod
    def of(cls, stored: StoredWorld, setup: Setup) -> Self:
        headers = setup.world_headers(stored.headers)
        # A trial under another seal may name tools that this one lacks. Its calls are refused in any case.
        scenario = Scenario.model_validate(stored.scenario if stored.seal_digest == setup.seal.digest else {})
        return cls(
            stored=stored,
            headers=[(name.lower().encode(), value.strip().encode()) for name, value in headers.items()],
            redactor=setup.redactor.plus(headers.values()),
            faults=scenario.fault_rules(setup.contract),
            steps=scenario.actor_steps,
        )
