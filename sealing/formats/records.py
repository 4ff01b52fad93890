"""What the control API says of worlds, trials and calls. A reader ignores keys that a later version adds."""

from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, PlainSerializer

from door.outcomes import Outcome, RuleState, Status

MAX_SNAPSHOT_BYTES = 48 * 1024 * 1024
MAX_RESULT_BYTES = 256 * 1024 * 1024
"""Room for four of the largest snapshots, and for all else in a result."""


def timestamp(moment: datetime) -> str:
    """RFC 3339 in UTC, always with microseconds, so that one moment has one spelling under a digest."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


Moment = Annotated[AwareDatetime, PlainSerializer(timestamp, return_type=str, when_used="json")]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)


class Notice(Record):
    code: str
    detail: str


class World(Record):
    name: str
    env: dict[str, str]
    """`TOOLS_API_URL` and each separate worker's `address_env`."""
    actors: dict[str, str]


class Trial(Record):
    trial_id: str
    world: str
    scenario: str
    status: Status
    standing: bool
    notices: list[Notice]
    created_at: Moment
    started_at: Moment | None
    expires_at: Moment | None
    ended_at: Moment | None
    deadlines: dict[str, Moment]
    late_workers: list[str]
    """The workers whose deadline has come, by the database's clock."""
    seal_digest: str
    scenario_digest: str
    manifest_digest: str | None
    dispatch_id: str | None
    """In evaluation mode: the id that an attempt must bind."""


class Row(Record):
    """One call, as the action log holds it."""

    id: int
    at: Moment
    duration_ms: float | None
    world: str | None
    trial_id: str | None
    caller: str | None
    worker_id: str | None
    actor_id: str | None
    parent_id: int | None
    method: str
    path: str
    query: str
    route: str | None
    agent_tool: str | None
    arguments: dict[str, Any]
    argument_conflicts: list[str]
    outcome: Outcome
    refusal_code: str | None
    refusal: str | None
    fault: str | None
    status: int | None
    world_status: int | None
    served_by: str | None
    result: Any
    flags: list[str]
    traceparent: str | None
    request_body: str | None
    """Base64."""
    response_body: str | None
    """Base64."""
    format: int = 1
    """Which keys the row is signed with. A row of format 1 has none from here on."""
    settled_at: Moment | None = None
    """When the door had the world's last word on the call."""
    answered_at: Moment | None = None
    """When the caller had the world's answer. Null if it never did."""
    unnamed_parts: list[str | None] | None = None
    """If this is all that `arguments` lacks: each file or unnamed body as text, or null if it is not kept."""
    service: str | None = None
    turn: int | None = None
    """In a conversation, counted from 1."""
    idempotency_key: str | None = None
    """The SHA-256 of the key, if its tool declares one and the call has it."""
    fault_position: int | None = None
    """Which of the scenario's faults fired, counted from 0."""
    rule: str | None = None
    """The first rule that refused the call or that it broke, or else the first that it may have broken."""
    rules: dict[str, RuleState] | None = None
    """Each rule that judged the call."""
    rule_reasons: dict[str, str] | None = None
    """Why, for each of those that it did not keep."""


# A row's digest covers its keys, so a new column is a new format, and earlier rows go on without it.
_ROW_KEYS_SINCE = dict.fromkeys(("format", "settled_at", "answered_at", "unnamed_parts", "service", "turn"), 2)
_ROW_KEYS_SINCE |= dict.fromkeys(("idempotency_key", "fault_position", "rule", "rules", "rule_reasons"), 2)


@cache
def row_keys(format: int) -> tuple[str, ...]:
    """The keys that a row of this format is read and signed with."""
    return tuple(key for key in Row.model_fields if _ROW_KEYS_SINCE.get(key, 1) <= format)


class UnsettledWrite(Record):
    """A write that the world may still be carrying out."""

    id: int
    trial_id: str
    service: str | None = None
    seconds: float
    """Since it was admitted."""


class PublicKey(Record):
    key_id: str
    algorithm: str = "ed25519"
    public_key: str
    """PEM."""


class Health(Record):
    status: str = "ok"
    version: str
    seal_digest: str
    manifest_digest: str | None


class HookAnswer(Record):
    status: int
    result: Any
    """The answer, if it is JSON."""
