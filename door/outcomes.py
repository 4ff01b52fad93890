"""The words in which the log and a trial say what happened."""

from enum import StrEnum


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


class Status(StrEnum):
    """Of a trial. Only the first two occupy a world."""

    WAITING = "waiting"
    OPEN = "open"
    CLOSED = "closed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    HELD = "held"


class NoticeCode(StrEnum):
    # The harness failed.
    LOG_INCOMPLETE = "log_incomplete"
    SEAL_UNREADABLE = "seal_unreadable"
    SEAL_CHANGED = "seal_changed"
    WORLD_UNAVAILABLE = "world_unavailable"
    HARNESS_FAILED = "harness_failed"
    EVIDENCE_INVALID = "evidence_invalid"
    # The trial was held.
    WORKER_LIMITS_NOT_ENFORCED = "worker_limits_not_enforced"
    ISOLATION_UNAVAILABLE = "isolation_unavailable"
    # The trial did not test what its scenario says.
    FAULT_NOT_APPLIED = "fault_not_applied"
    ACTOR_STEP_NOT_APPLIED = "actor_step_not_applied"
    UNATTRIBUTED_CALL = "unattributed_call"
    # A failure may be the world's doing.
    WORLD_DID_NOT_ANSWER = "world_did_not_answer"
    # The log or a snapshot does not account for everything.
    UNDECLARED_WRITE = "undeclared_write"
    UNEXPLAINED_STATE_CHANGE = "unexplained_state_change"
    WRITE_OUTLIVED_TRIAL = "write_outlived_trial"
    REPLY_CUT = "reply_cut"
    CHECK_SAW_NO_CALLS = "check_saw_no_calls"
    # For the reader only.
    WORLD_ADDRESS_EXPOSED = "world_address_exposed"
    CHECK_NEEDS_LATE_WORKER = "check_needs_late_worker"
    CHECK_ARGUMENT_UNKNOWN = "check_argument_unknown"


ADVICE = (NoticeCode.CHECK_NEEDS_LATE_WORKER, NoticeCode.CHECK_ARGUMENT_UNKNOWN)
"""The only notices of the door's that a trial can have, and pass."""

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
