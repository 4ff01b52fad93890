"""How a trial ends, in two steps. It *ends* when it admits no more calls, and is *frozen* when its rows are final."""

import time
from datetime import timedelta
from itertools import chain, repeat

from door.outcomes import NoticeCode, Status
from proxy.store import heartbeat
from proxy.store.database import Connection, Database

GRACE = timedelta(seconds=3)
"""How long calls in flight have to settle, and sidecars to send a heartbeat."""

_FIRST_PAUSES, _PAUSE = (0.003, 0.005, 0.01, 0.02, 0.05), 0.1

OCCUPIES = "t.status IN ('waiting', 'open')"
HAS_LAPSED = f"({OCCUPIES} AND t.expires_at <= clock_timestamp())"
_HAS_CALLS = "EXISTS (SELECT FROM worlddoor.action_log a WHERE a.trial_id = t.id AND a.outcome = 'pending')"

_LOCK = """
    SELECT FROM worlddoor.worlds WHERE id = (SELECT world_id FROM worlddoor.trials WHERE id = %s) FOR NO KEY UPDATE"""
_NOTE = (
    "INSERT INTO worlddoor.notices (trial_id, code, detail, position) VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING"
)
_END = f"""
    UPDATE worlddoor.trials t
    SET status = CASE WHEN {HAS_LAPSED} THEN 'expired' ELSE %s END, ended_at = least(clock_timestamp(), expires_at)
    WHERE id = %s AND {OCCUPIES}"""
_AWAITED = f"""
    SELECT {heartbeat.HAS_SILENT_SIDECAR}, {_HAS_CALLS}, clock_timestamp() - ended_at
    FROM worlddoor.trials t WHERE id = %s AND frozen_at IS NULL"""
_RELEASE_HELD_CALLS = f"UPDATE worlddoor.trials t SET released_at = clock_timestamp() WHERE id = %s AND {_HAS_CALLS}"
_IS_BUSY = f"SELECT {_HAS_CALLS} FROM worlddoor.trials t WHERE id = %s"
_OVERDUE = f"""
    SELECT id, ended_at FROM worlddoor.trials t
    WHERE frozen_at IS NULL AND ({HAS_LAPSED} OR ended_at + %s <= clock_timestamp())"""
_FREEZE = "UPDATE worlddoor.trials SET frozen_at = clock_timestamp() WHERE id = %s AND frozen_at IS NULL"
_GIVE_UP_CALLS = """
    WITH given_up AS (
        UPDATE worlddoor.action_log SET outcome = 'unknown' WHERE trial_id = %s AND outcome = 'pending'
        RETURNING id, trial_id)
    INSERT INTO worlddoor.abandoned_calls SELECT * FROM given_up"""
# No session outlives a crash or a failover, and only those can lose an outcome that was committed.
_NEVER_CRASHED = """
    SELECT EXISTS (
        SELECT FROM worlddoor.trials t, pg_stat_activity s
        WHERE t.id = %s AND s.backend_start <= t.started_at
          AND s.datname = current_database() AND s.application_name = current_setting('application_name'))"""
_NOTE_UNAPPLIED = """
    INSERT INTO worlddoor.notices (trial_id, code, position, detail)
    SELECT trial_id, 'fault_not_applied', position, concat(label, ' never fired; calls that matched it: ', calls)
    FROM worlddoor.faults WHERE trial_id = %(trial)s AND NOT applied AND NOT optional
    UNION ALL
    SELECT s.trial_id, 'actor_step_not_applied', position, label || coalesce(' was ' || a.outcome, ' was never set off')
    FROM worlddoor.actor_steps s LEFT JOIN worlddoor.action_log a ON a.id = s.action_id
    WHERE s.trial_id = %(trial)s AND a.outcome IS DISTINCT FROM 'committed'"""


def lock(connection: Connection, trial_id: str) -> None:
    """Order this transaction against every admission and settlement in the trial's world."""
    connection.execute(_LOCK, [trial_id])


def note(connection: Connection, trial_id: str, code: NoticeCode, detail: str, position: int = 0) -> None:
    connection.execute(_NOTE, (trial_id, code.value, detail, position))


def end(connection: Connection, trial_id: str, status: Status) -> bool:
    """Returns whether this ended it. One whose time has run out is `expired`, whatever was asked."""
    lock(connection, trial_id)
    if ended := bool(connection.execute(_END, (status.value, trial_id)).rowcount):
        heartbeat.request(connection)
    return ended


def freeze(database: Database, trial_id: str) -> None:
    """Wait, within the grace, for what an ended trial is owed. Then make its rows and notices final."""
    for pause in chain(_FIRST_PAUSES, repeat(_PAUSE)):
        time.sleep(pause)
        with database.transaction() as connection:
            if not (awaited := connection.execute(_AWAITED, [trial_id]).fetchone()):
                return
            sidecar, calls, waited = awaited
            if waited >= GRACE or not (sidecar or calls):
                return _freeze(connection, trial_id, sound=not sidecar)
            # A heartbeat covers only up to the oldest call that is still to commit, so it may be needed again.
            if sidecar and pause > _FIRST_PAUSES[0]:
                heartbeat.request(connection)


def wait_for_calls(database: Database, trial_id: str) -> None:
    """Give the calls in flight the grace to settle, those that a fault holds back too."""
    with database.transaction() as connection:
        is_busy = connection.execute(_RELEASE_HELD_CALLS, [trial_id]).rowcount
    limit = time.monotonic() + GRACE.total_seconds()
    while is_busy and time.monotonic() < limit:
        time.sleep(0.02)
        with database.transaction() as connection:
            is_busy = connection.value(_IS_BUSY, [trial_id])


def reap(database: Database) -> None:
    """End and freeze the trials that no one is coming back for, of any project."""
    with database.transaction() as connection:
        found = connection.execute(_OVERDUE, [GRACE]).fetchall()
    for trial_id, ended_at in found:
        if ended_at:
            freeze(database, trial_id)
        else:
            with database.transaction() as connection:
                end(connection, trial_id, Status.EXPIRED)


def _freeze(connection: Connection, trial_id: str, *, sound: bool) -> None:
    lock(connection, trial_id)
    if connection.execute(_FREEZE, [trial_id]).rowcount:
        given_up = connection.execute(_GIVE_UP_CALLS, [trial_id]).rowcount
        connection.execute(_NOTE_UNAPPLIED, {"trial": trial_id})
        if not sound:
            detail = "a sidecar died or lost the database during the trial, and may have refused calls without a row"
            note(connection, trial_id, NoticeCode.LOG_INCOMPLETE, detail)
        elif given_up and not connection.value(_NEVER_CRASHED, [trial_id]):
            detail = "the database may have crashed during the trial, and lost how a call ended"
            note(connection, trial_id, NoticeCode.LOG_INCOMPLETE, detail)
