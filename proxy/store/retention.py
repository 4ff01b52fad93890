"""Deletes what is old. Consumed attempts are never deleted, or they could be used again."""

from datetime import timedelta

from proxy.store.database import Database

_DELETE_ROWS_OF_NO_TRIAL = "DELETE FROM worlddoor.action_log WHERE trial_id IS NULL AND at < %s"
# What a run's own sidecar leaves if it is killed.
_DELETE_SIDECARS = """
    DELETE FROM worlddoor.sidecars s WHERE vouched_at < %s - interval '1 day'
    AND NOT EXISTS (SELECT FROM worlddoor.trials t WHERE t.scope = s.scope AND t.frozen_at IS NULL)"""
_SOME_OLD_TRIALS = "SELECT id FROM worlddoor.trials WHERE ended_at < %s AND frozen_at IS NOT NULL LIMIT 100"
_DELETE_PRIVATE_WORLDS = """
    DELETE FROM worlddoor.worlds
    WHERE id IN (SELECT world_id FROM worlddoor.trials WHERE id = ANY (%s) AND scope <> project)"""
_DELETE_ROWS = "DELETE FROM worlddoor.action_log WHERE trial_id = ANY (%s)"
_DELETE_COUNTERS = "DELETE FROM worlddoor.counters WHERE trial_id = ANY (%s)"
_DELETE_TRIALS = "DELETE FROM worlddoor.trials WHERE id = ANY (%s)"


def prune(database: Database, age: timedelta) -> tuple[int, int]:
    """Delete the trials that ended longer ago, each whole, and rows of no trial. Returns how many trials and rows."""
    with database.transaction() as connection:
        cutoff = connection.value("SELECT clock_timestamp() - %s", [age])
        rows = connection.execute(_DELETE_ROWS_OF_NO_TRIAL, [cutoff]).rowcount
        connection.execute(_DELETE_SIDECARS, [cutoff])
    count = 0
    while True:
        with database.transaction() as connection:
            if not (ids := connection.values(_SOME_OLD_TRIALS, [cutoff])):
                return count, rows
            connection.execute(_DELETE_PRIVATE_WORLDS, [ids])
            rows += connection.execute(_DELETE_ROWS, [ids]).rowcount
            connection.execute(_DELETE_COUNTERS, [ids])
            count += connection.execute(_DELETE_TRIALS, [ids]).rowcount
