"""What passes to and from the SQL functions of `functions.sql`. Each field is the JSON key of the same name."""

from dataclasses import dataclass, field
from typing import Any

from door.decision import Refusal
from door.outcomes import Flag, NoticeCode, Outcome
from door.rules.claims import Change
from door.rules.policy import Ruling


@dataclass
class NewRow:
    """The columns that are known before a call is decided."""

    method: str
    path: str
    query: str
    arguments: dict[str, Any]
    argument_conflicts: list[str]
    flags: list[Flag]
    service: str | None = None
    caller: str | None = None
    worker_id: str | None = None
    actor_id: str | None = None
    parent_id: int | None = None
    route: str | None = None
    agent_tool: str | None = None
    traceparent: str | None = None
    unnamed_parts: list[str | None] | None = None
    idempotency_key: str | None = None
    request_body: str | None = None  # base64


@dataclass
class Admit:
    """A call, with the parts of its decision that need no state."""

    world: str | None
    row: NewRow
    revision: str | None = None  # of the cached world that it was decided under. None if that does not matter
    request_refusal: Refusal | None = None  # comes ahead of the trial's state
    permission_refusal: Refusal | None = None  # comes after it
    notice: tuple[NoticeCode, str] | None = None
    ruling: Ruling | None = None
    faults: list[int] | None = None  # the positions of those that count the call
    stubs: list[int] | None = None  # likewise
    step: int | None = None  # the actor step that the call is
    kind: str = "admit"


@dataclass
class Settle:
    world: str | None
    id: int
    outcome: Outcome
    status: int | None
    world_status: int | None
    served_by: str | None
    duration_ms: float
    abandoned: bool  # the door stopped waiting, so the world may still be at work
    answered: bool = False  # the caller is about to have the world's answer
    altered: bool | None = None  # whether a fault that was to alter the answer could
    response_body: str | None = None  # base64
    result: Any = None
    flags: list[Flag] = field(default_factory=list)
    steps: list[int] | None = None  # the actor steps that it sets off, unless another call has
    changes: list[Change] | None = None  # to the rules' counters
    kind: str = "settle"


@dataclass(slots=True)
class Admitted:
    """The row is committed."""

    id: int
    trial_id: str | None
    refusal: Refusal | None
    fault: int | None  # its position in the scenario
    stub: int | None  # likewise
    claims: list[int] | None  # the positions of those that it has made on the rules' counters


@dataclass(frozen=True, slots=True)
class StoredWorld:
    """What a sidecar needs to know of a world and its trial to serve their calls."""

    id: str
    trial_id: str | None  # its latest
    revision: str
    url: str | None
    headers: str | None  # encrypted
    operations: dict[str, str]
    # Each one's `url` or, from evaluation mode, its `sandbox`; and its `headers` and `query`, encrypted.
    services: dict[str, dict[str, str]]
    secrets: str | None  # encrypted
    seal_digest: str | None
    scenario: dict[str, Any]  # less the parts that only the runner needs

    def url_of(self, service: str | None) -> str | None:
        return self.services.get(service, {}).get("url") if service else self.url

    def sandbox_of(self, service: str | None) -> str | None:
        """Kept apart from `url`, so that evaluation mode can never reach a server that was registered outside it."""
        return self.services.get(service or "", {}).get("sandbox")
