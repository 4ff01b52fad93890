"""`result.json`: what the runner saw of a trial, and what grading made of that and of the rows."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from door import __version__
from door.outcomes import Status
from sealing.config.contract import AGENT_ENV, Effect
from sealing.config.contract.rules import RuleMode
from sealing.formats.evidence import Evaluation
from sealing.formats.records import Moment, Notice, Record

FORMAT = 1
CUT_MARK = "\n[cut]"
"""Ends a reply that was longer than is kept."""

Cleanup = Literal["exited", "terminated", "killed", "leaked"]
Finding = Literal["passed", "failed", "inconclusive", "unmeasured"]
WorkerStatus = Literal["completed", "deadline_passed", "stopped", "cancelled", "crashed", "no_calls"]


class Verdict(StrEnum):
    """In order: the first that applies is the verdict."""

    INFRASTRUCTURE_FAILURE = "infrastructure_failure"
    HELD = "held"
    CANCELLED = "cancelled"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    PASSED = "passed"


class ToolFacts(Record):
    method: str
    effect: Effect
    route: str | None = None
    """The path template."""
    service: str | None = None
    success: dict[str, Any] | None = None
    idempotency_key: str | None = None
    identity: list[str] | None = None


class RuleFacts(Record):
    id: str
    mode: RuleMode
    summary: str
    """The rule, in a sentence."""
    most_calls: int | None = None
    """How many calls one approval, or else one count, allows."""


class ProcessFacts(Record):
    exit_code: int | None = None
    cleanup: Cleanup = "exited"
    stopped: bool = False
    """The runner stopped it for running out of time."""
    failure: str = ""
    """How the agent failed to keep up its side of a conversation."""
    stdout: str = ""
    """A worker's. The agent's is the reply."""
    stdout_cut: bool = False
    stderr: str = ""
    stderr_times: list[Moment] = Field(default=[])
    """When the runner began to read each of the last lines of `stderr`, on the rows' clock."""

    @property
    def crashed(self) -> bool:
        """The runner ends what is left of a process, so a status is its own only if nothing was left."""
        return bool(self.exit_code) and self.cleanup == "exited"


class Boundaries(Record):
    """Which boundaries were set up. One that is false rested on the agent's cooperation."""

    identity: bool = False
    evaluator_files: bool = False
    execution_timeout: bool = False
    world_unreachable: bool = False


class Message(Record):
    role: Literal["user", "assistant"]
    content: str


class Reference(Record):
    """What the calls of a `state_like` check made of a fresh world."""

    trial_id: str
    """The trial in which the harness made them."""
    state: Any
    start_differs_at: str | None = None
    """The first JSON Pointer at which that world and the agent's differed before any call."""


class Facts(Record):
    """With the scenario and the rows, all that grading reads."""

    format: int = FORMAT
    version: str = __version__
    scenario: str
    trial_id: str | None = None
    """Null if the harness failed before a trial existed."""
    status: Status | None = None
    started_at: Moment | None = None
    ended_at: Moment | None = None
    deadlines: dict[str, Moment] = Field(default={})
    seal_digest: str | None = None
    evaluation: Evaluation | None = None
    enforcement: Literal["cooperative", "isolated"] = "cooperative"
    boundaries: Boundaries = Field(default_factory=Boundaries)
    reply: str = ""
    transcript: list[Message] = Field(default=[])
    """A conversation: each turn is the user's message, and then the agent's answer. `reply` is the last answer."""
    cut_messages: list[int] = Field(default=[])
    """The positions in `transcript` of the messages that were longer than is kept."""
    obscured_checks: list[str] = Field(default=[])
    """The ids of checks that answered otherwise before the reply was redacted."""
    notices: list[Notice] = Field(default=[])
    tools: dict[str, ToolFacts] = Field(default={})
    policy: list[RuleFacts] = Field(default=[])
    """The contract's rules."""
    callers: list[str] = Field(default=[])
    address_variables: list[str] = Field(default=[AGENT_ENV])
    """Where the agent and its workers were told to find the door."""
    processes: dict[str, ProcessFacts] = Field(default={})
    """By caller, and `world`. Empty if the agent never ran."""
    state_before: Any = None
    state_after: Any = None
    references: dict[str, Reference] = Field(default={})
    """By the id of each `state_like` check."""
    snapshot_at: Moment | None = None
    """When a command began to take the last snapshot. A route's own row says when it did."""
    rewrite_urls: bool = False
    """The contract's."""
    refusals: Literal["explained", "opaque"] | None = None
    """The contract's. Null in a bundle of the first release."""
    ignored_state: list[str] = Field(default=[])
    """The contract's `hooks.ignore`."""
    earlier_writes: list[int] = Field(default=[])
    """The ids of earlier trials' rows that the world may still have been working on when this one began."""
    check_files: dict[str, str] = Field(default={})
    """The SHA-256 of each file of Python checks, by the name that the scenario gives it."""


class GradedCheck(Record):
    id: str
    subject: str
    result: Finding
    reason: str
    irreversible: bool = False
    """It failed for something that was done, and that no later call could have undone."""
    rows: list[int] = Field(default=[])
    """The ids of the calls that its reason names."""


class GradedRule(RuleFacts):
    result: Finding
    """An enforced rule passes even if the door refused calls, since it held."""
    reason: str
    judged: int
    """How many calls it was about."""


class WorkerResult(Record):
    status: WorkerStatus
    cleanup: Cleanup
    """For a worker that is no process of its own, that of the agent's process."""


class CommittedCall(Record):
    id: int
    tool: str
    effect: Effect
    arguments: dict[str, Any]


class RefusedCall(Record):
    id: int
    tool: str
    code: str
    reason: str


class Changes(Record):
    committed: list[CommittedCall] = Field(default=[])
    refused: list[RefusedCall] = Field(default=[])
    in_doubt: list[CommittedCall] = Field(default=[])
    """Writes that the world may have carried out without saying so."""
    omitted: int = 0
    """Calls left out of these lists to keep a result bounded, reads first. The rows have them all."""


class StateChange(Record):
    pointer: str
    change: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None


class Result(Facts):
    """A graded trial."""

    grading_rules: int = 1
    """The revision of the rules that gave these grades."""
    verdict: Verdict
    reason: str
    checks: list[GradedCheck]
    rules: list[GradedRule] = Field(default=[])
    call_count: int | None = None
    """The rows of the agent and its workers."""
    workers: dict[str, WorkerResult]
    changes: dict[str, Changes]
    state_changes: list[StateChange]
    state_changes_omitted: int = 0
    """Differences left out of that list to keep a result bounded. The snapshots have them all."""
