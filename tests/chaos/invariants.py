"""What must hold after every round. Each check yields what breaks it."""

from collections import Counter
from dataclasses import dataclass, field

from sealing.formats.records import Trial
from tests.chaos.callers import Call


@dataclass
class Record:
    """A round as everyone saw it. Plain numbers are moments on the callers' clock, which owes nothing to the door."""

    late_from: float  # the refund worker's deadline has come by then
    closing: float = 0
    closed: float = 0
    outage: bool = False
    killed: bool = False
    trial: Trial | None = None
    calls: list[Call] = field(default_factory=list)
    received: list[int] = field(default_factory=list)
    rows: list[dict] = field(default_factory=list)
    rows_at_close: list[dict] = field(default_factory=list)

    @property
    def sound(self):
        return all(notice.code != "log_incomplete" for notice in self.trial.notices)

    def of_trial(self, rows):
        return [row for row in rows if row["trial_id"] == self.trial.trial_id]


def each_received_call_has_one_row(record):
    rows = Counter(row["call"] for row in record.of_trial(record.rows))
    for call, times in Counter(record.received).items():
        if (times, rows[call]) != (1, 1):
            yield f"call {call} was received {times} times, and has {rows[call]} rows"


def each_complete_2xx_is_committed(record):
    outcomes = {row["call"]: row["outcome"] for row in record.rows}
    for call in record.calls:
        if call.status and 200 <= call.status < 300 and outcomes.get(call.id) != "committed":
            yield f"call {call.id} got {call.status}, and its row is {outcomes.get(call.id)}"


def no_refused_call_reached_the_world(record):
    refused = {call.id for call in record.calls if call.refusal or not call.allowed}
    refused |= {row["call"] for row in record.rows if row["outcome"] in ("refused", "faulted")}
    for call in refused.intersection(record.received):
        yield f"call {call} was to be stopped, and the world received it"


def no_call_was_admitted_late(record):
    for row in record.rows:
        limit = min(record.trial.ended_at, record.trial.deadlines.get(row["worker_id"], record.trial.ended_at))
        if row["outcome"] != "refused" and row["at"] >= limit:
            yield f"call {row['call']} was admitted at {row['at']}, and the limit was {limit}"
    received = set(record.received)
    for call in record.calls:
        limit = min(record.closed, record.late_from) if call.caller == "refund" else record.closed
        if call.sent > limit and call.id in received:
            yield f"call {call.id} was sent {call.sent - limit:.3f} s too late, and the world received it"


def no_row_is_pending_after_the_close(record):
    for row in record.rows_at_close:
        if row["outcome"] == "pending":
            yield f"call {row['call']} is pending"


def no_row_changes_after_the_close(record):
    if record.of_trial(record.rows) != record.of_trial(record.rows_at_close):
        yield "the trial's rows are not those that it closed with"


def a_trial_that_lost_calls_is_not_sound(record):
    logged = {row["call"] for row in record.of_trial(record.rows)}
    lost = [call.id for call in record.calls if call.status and call.ended < record.closing and call.id not in logged]
    if record.sound and lost:
        yield f"calls {lost[:5]} were answered and have no row"
    if record.sound and record.killed:
        yield "a sidecar was killed, with whatever it knew"


def a_trial_that_lost_nothing_is_sound(record):
    if not (record.sound or record.outage or record.killed):
        yield f"the database and the sidecars were left alone: {record.trial.notices}"


INVARIANTS = [
    each_received_call_has_one_row,
    each_complete_2xx_is_committed,
    no_refused_call_reached_the_world,
    no_call_was_admitted_late,
    no_row_is_pending_after_the_close,
    no_row_changes_after_the_close,
    a_trial_that_lost_calls_is_not_sound,
    a_trial_that_lost_nothing_is_sound,
]


def violations(record):
    return [(invariant.__name__, detail) for invariant in INVARIANTS for detail in invariant(record)]
