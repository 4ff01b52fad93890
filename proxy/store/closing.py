"""How a trial ends, in two steps. It *ends* when it admits no more calls, and is *frozen* when its rows are final."""

import time
from datetime import timedelta
from itertools import chain, repeat

from sqlalchemy import Connection, bindparam, case, exists, func, literal, select, update
from sqlalchemy.dialects.postgresql import insert

from door.outcomes import NoticeCode, Outcome, Status
from proxy.store import heartbeat, schema
from proxy.store.database import Database
from proxy.store.schema import action_log, actor_steps, clock, faults, is_pending, notices, trials, worlds

GRACE = timedelta(seconds=3)
"""How long calls in flight have to settle, and sidecars to send a heartbeat."""

_FIRST_PAUSES, _PAUSE = (0.003, 0.005, 0.01, 0.02, 0.05), 0.1

_this = trials.c.id == bindparam("trial")
occupies = trials.c.status.in_([literal(Status.WAITING.value), literal(Status.OPEN.value)])
lapsed = trials.c.expires_at <= clock
_in_flight = exists().where(action_log.c.trial_id == trials.c.id, is_pending)

_LOCK = (
    select(worlds.c.id)
    .where(worlds.c.id == select(trials.c.world_id).where(_this).scalar_subquery())
    .with_for_update(key_share=True)
)
_END = (
    update(trials)
    .where(_this, occupies)
    .values(
        status=case((lapsed, Status.EXPIRED.value), else_=bindparam("ending")),
        ended_at=func.least(clock, trials.c.expires_at),
    )
)
_AWAITED = select(
    heartbeat.has_silent_sidecar.label("sidecar"),
    _in_flight.label("calls"),
    (clock - trials.c.ended_at).label("waited"),
).where(_this, trials.c.frozen_at.is_(None))
_RELEASE = update(trials).where(_this, _in_flight).values(released_at=clock)
_FREEZE = update(trials).where(_this, trials.c.frozen_at.is_(None)).values(frozen_at=clock)
_given_up = (
    update(action_log)
    .where(action_log.c.trial_id == bindparam("trial"), is_pending)
    .values(outcome=Outcome.UNKNOWN.value)
    .returning(action_log.c.id, action_log.c.trial_id)
    .cte()
)
_GIVE_UP = insert(schema.abandoned_calls).from_select(["action_id", "trial_id"], select(_given_up))
_unfired_faults = select(
    faults.c.trial_id,
    literal(NoticeCode.FAULT_NOT_APPLIED.value),
    faults.c.position,
    func.concat(faults.c.label, " never fired; calls that matched it: ", faults.c.calls),
).where(faults.c.trial_id == bindparam("trial"), ~faults.c.applied, ~faults.c.optional)
_failed_steps = (
    select(actor_steps.c.trial_id, literal(NoticeCode.ACTOR_STEP_NOT_APPLIED.value), actor_steps.c.position)
    .add_columns(actor_steps.c.label + func.coalesce(" was " + action_log.c.outcome, " was never set off"))
    .outerjoin_from(actor_steps, action_log, action_log.c.id == actor_steps.c.action_id)
    .where(actor_steps.c.trial_id == bindparam("trial"), action_log.c.outcome.is_distinct_from(Outcome.COMMITTED.value))
)
_UNAPPLIED = insert(notices).from_select(
    ["trial_id", "code", "position", "detail"], _unfired_faults.union_all(_failed_steps)
)


def lock(connection: Connection, trial_id: str) -> None:
    """Order this transaction against every admission and settlement in the trial's world."""
    connection.execute(_LOCK, {"trial": trial_id})


def note(connection: Connection, trial_id: str, code: NoticeCode, detail: str, position: int = 0) -> None:
    notice = {"trial_id": trial_id, "code": code.value, "detail": detail, "position": position}
    connection.execute(insert(notices).on_conflict_do_nothing(), notice)


def end(connection: Connection, trial_id: str, status: Status) -> bool:
    """Returns whether this ended it. One whose time has run out is `expired`, whatever was asked."""
    lock(connection, trial_id)
    if ended := bool(connection.execute(_END, {"trial": trial_id, "ending": status.value}).rowcount):
        heartbeat.request(connection)
    return ended


def freeze(database: Database, trial_id: str) -> None:
    """Wait, within the grace, for what an ended trial is owed. Then make its rows and notices final."""
    for pause in chain(_FIRST_PAUSES, repeat(_PAUSE)):
        time.sleep(pause)
        with database.transaction() as connection:
            awaited = connection.execute(_AWAITED, {"trial": trial_id}).first()
            if awaited is None:
                return
            if awaited.waited >= GRACE or not (awaited.sidecar or awaited.calls):
                return _freeze(connection, trial_id, sound=not awaited.sidecar)
            # A heartbeat covers only up to the oldest call that is still to commit, so it may be needed again.
            if awaited.sidecar and pause > _FIRST_PAUSES[0]:
                heartbeat.request(connection)


def wait_for_calls(database: Database, trial_id: str) -> None:
    """Give the calls in flight the grace to settle, those that a fault holds back too."""
    with database.transaction() as connection:
        connection.execute(_RELEASE, {"trial": trial_id})
    limit = time.monotonic() + GRACE.total_seconds()
    while time.monotonic() < limit:
        with database.transaction() as connection:
            if not connection.scalar(select(_in_flight).where(_this), {"trial": trial_id}):
                return
        time.sleep(0.02)


def reap(database: Database) -> None:
    """End and freeze the trials that no one is coming back for, of any project."""
    is_due = (occupies & lapsed) | (trials.c.ended_at + GRACE <= clock)
    due = select(trials.c.id, trials.c.ended_at).where(trials.c.frozen_at.is_(None), is_due)
    with database.transaction() as connection:
        found = connection.execute(due).all()
    for trial_id, ended_at in found:
        if ended_at:
            freeze(database, trial_id)
        else:
            with database.transaction() as connection:
                end(connection, trial_id, Status.EXPIRED)


def _freeze(connection: Connection, trial_id: str, *, sound: bool) -> None:
    lock(connection, trial_id)
    if connection.execute(_FREEZE, {"trial": trial_id}).rowcount:
        connection.execute(_GIVE_UP, {"trial": trial_id})
        connection.execute(_UNAPPLIED, {"trial": trial_id})
        if not sound:
            detail = "a sidecar died or lost the database during the trial, and may have refused calls without a row"
            note(connection, trial_id, NoticeCode.LOG_INCOMPLETE, detail)
