"""Deletes what is old. Consumed attempts are never deleted, or they could be used again."""

from datetime import timedelta

from sqlalchemy import delete, exists, select

from proxy.store.database import Database
from proxy.store.schema import action_log, clock, sidecars, trials, worlds

_BATCH = 100


def prune(database: Database, age: timedelta) -> tuple[int, int]:
    """Delete the trials that ended longer ago, each whole, and rows of no trial. Returns how many trials and rows."""
    with database.transaction() as connection:
        cutoff = connection.execute(select(clock - age)).scalar_one()
        of_no_trial = delete(action_log).where(action_log.c.trial_id.is_(None), action_log.c.at < cutoff)
        rows = connection.execute(of_no_trial).rowcount
        # What a run's own sidecar leaves if it is killed.
        live = exists().where(trials.c.scope == sidecars.c.scope, trials.c.frozen_at.is_(None))
        connection.execute(delete(sidecars).where(sidecars.c.heartbeat_at < cutoff - timedelta(days=1), ~live))
    old = select(trials.c.id).where(trials.c.ended_at < cutoff, trials.c.frozen_at.is_not(None)).limit(_BATCH)
    count = 0
    while True:
        with database.transaction() as connection:
            ids = connection.scalars(old).all()
            if not ids:
                return count, rows
            private = select(trials.c.world_id).where(trials.c.id.in_(ids), trials.c.scope != trials.c.project)
            connection.execute(delete(worlds).where(worlds.c.id.in_(private)))
            rows += connection.execute(delete(action_log).where(action_log.c.trial_id.in_(ids))).rowcount
            count += connection.execute(delete(trials).where(trials.c.id.in_(ids))).rowcount
