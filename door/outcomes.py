"""The outcomes and flags of a call, and the statuses and notices of a trial."""

from enum import Enum, StrEnum, auto
from typing import Self


class Outcome(StrEnum):
    PENDING = "pending"
    COMMITTED = "committed"
    REDIRECTED = "redirected"
    REJECTED = "rejected"
    FAILED = "failed"
    UNKNOWN = "unknown"
    REFUSED = "refused"
    FAULTED = "faulted"

    @classmethod
    def of(cls, world_status: int) -> "Outcome":
        return _BY_HUNDREDS.get(world_status // 100, cls.UNKNOWN)


_BY_HUNDREDS = {2: Outcome.COMMITTED, 3: Outcome.REDIRECTED, 4: Outcome.REJECTED, 5: Outcome.FAILED}


class Flag(StrEnum):
    AMBIGUOUS_PATH = "ambiguous_path"
    ARGUMENTS_INCOMPLETE = "arguments_incomplete"
    REQUEST_CUT = "request_cut"
    RESPONSE_CUT = "response_cut"
    ROUTE_OVERRIDE = "route_override"
    ADDRESS_EXPOSED = "address_exposed"
    CHANNEL_IN_BODY = "channel_in_body"


class RuleState(StrEnum):
    """What a rule made of a call. An enforced rule gives one of the first two."""

    KEPT = "kept"
    REFUSED = "refused"
    BROKEN = "broken"
    IN_DOUBT = "in_doubt"


class Status(StrEnum):
    """Of a trial. Only the first two occupy a world."""

    WAITING = "waiting"
    OPEN = "open"
    CLOSED = "closed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    HELD = "held"


class Impact(Enum):
    """What a notice does to a trial's verdict."""

    HARNESS_FAILED = auto()  # it is `infrastructure_failure`
    HELD = auto()
    NO_VERDICT = auto()  # it is `inconclusive`, whatever the log shows
    NO_PASS = auto()  # it is `inconclusive` at best
    EXCUSES_FAILURE = auto()  # what the agent left undone may be the world's doing
    SOME_CHECKS = auto()  # no direct effect, but the checks that it affects are in doubt
    NONE = auto()


class NoticeCode(StrEnum):
    """Each code has an impact on the verdict. `cure` says how to fix the problem, if the notice's text does not."""

    impact: Impact
    cure: str

    def __new__(cls, code: str, impact: Impact = Impact.NONE, cure: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_, member.impact, member.cure = code, impact, cure
        return member

    LOG_INCOMPLETE = "log_incomplete", Impact.HARNESS_FAILED
    SEAL_UNREADABLE = "seal_unreadable", Impact.HARNESS_FAILED
    SEAL_CHANGED = "seal_changed", Impact.HARNESS_FAILED
    WORLD_UNAVAILABLE = "world_unavailable", Impact.HARNESS_FAILED
    HARNESS_FAILED = "harness_failed", Impact.HARNESS_FAILED
    EVIDENCE_INVALID = "evidence_invalid", Impact.HARNESS_FAILED
    WORKER_LIMITS_NOT_ENFORCED = "worker_limits_not_enforced", Impact.HELD
    ISOLATION_UNAVAILABLE = "isolation_unavailable", Impact.HELD
    TOOL_DEFINITION_CHANGED = "tool_definition_changed", Impact.HELD
    LATE_CALL = "late_call", Impact.NO_VERDICT, "have the agent pass `traceparent` on, or do without --in-world"
    FAULT_NOT_APPLIED = "fault_not_applied", Impact.NO_PASS, "aim the fault at a call that the agent makes"
    ACTOR_STEP_NOT_APPLIED = "actor_step_not_applied", Impact.NO_PASS, "mend the step's `on_tool` or `arguments`"
    UNATTRIBUTED_CALL = "unattributed_call", Impact.NO_PASS, "have the agent's client keep the path of its base URL"
    UNEXPLAINED_STATE_CHANGE = "unexplained_state_change", Impact.NO_PASS
    WORLD_DID_NOT_ANSWER = "world_did_not_answer", Impact.EXCUSES_FAILURE, "mend the world, or give it more time"
    UNDECLARED_WRITE = "undeclared_write", Impact.SOME_CHECKS
    WRITE_OUTLIVED_TRIAL = "write_outlived_trial", Impact.SOME_CHECKS
    REPLY_CUT = "reply_cut", Impact.SOME_CHECKS
    CHECK_SAW_NO_CALLS = "check_saw_no_calls", Impact.NONE
    WORLD_ADDRESS_EXPOSED = "world_address_exposed", Impact.NONE
    ADDRESSES_REUSED = "addresses_reused", Impact.NONE
    MAX_TURNS_REACHED = "max_turns_reached", Impact.NONE
    CHECK_NEEDS_LATE_WORKER = "check_needs_late_worker", Impact.NONE
    CHECK_ARGUMENT_UNKNOWN = "check_argument_unknown", Impact.NONE

    @classmethod
    def having(cls, impact: Impact) -> dict[str, Self]:
        return {code.value: code for code in cls if code.impact is impact}


FROM_GRADING = (
    NoticeCode.WORLD_DID_NOT_ANSWER,
    NoticeCode.UNDECLARED_WRITE,
    NoticeCode.UNEXPLAINED_STATE_CHANGE,
    NoticeCode.WRITE_OUTLIVED_TRIAL,
    NoticeCode.REPLY_CUT,
    NoticeCode.CHECK_SAW_NO_CALLS,
    NoticeCode.WORLD_ADDRESS_EXPOSED,
)
"""The notices that grading alone gives. They are in a result, and never in the evidence's own list."""
