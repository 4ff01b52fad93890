"""Reads the action log, as the JSON rows that the control API, `log` and evidence all share."""

import base64
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Text, bindparam, case, func, select, text, union_all

from door.callers import HARNESS
from door.faults import Mode
from door.outcomes import Outcome
from proxy.store.database import Database, NotFoundError
from proxy.store.schema import abandoned_calls, action_log, clock, is_pending, trials
from sealing.formats import records

_PAGE = 200
_POLL_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 60
_COLUMNS = [action_log.c[name] for name in records.Row.model_fields]
_NEXT_PAGE = select(*_COLUMNS).where(action_log.c.id > bindparam("after")).order_by(action_log.c.id).limit(_PAGE)
_WRITERS = text("""
    SELECT virtualtransaction FROM pg_locks
    WHERE mode = 'RowExclusiveLock' AND relation = 'worlddoor.action_log'::regclass
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
""")


@dataclass(frozen=True, slots=True)
class Selection:
    trial_id: str | None = None
    caller: str | None = None
    outcome: str | None = None


def read(database: Database, selection: Selection, *, after: int = 0) -> Iterator[dict[str, Any]]:
    """Rows in the order of their ids, a page in memory at a time."""
    return _pages(database, after, _conditions(selection))


def follow(database: Database, selection: Selection) -> Iterator[dict[str, Any]]:
    """Every row once, without end: when it has settled, or else when it has been pending for a minute.

    A pending row that is not of the wanted outcome may yet come to be, so it is watched for as long as it takes.
    """
    whose = _conditions(Selection(selection.trial_id, selection.caller))
    seen, pending = 0, dict[int, float]()
    while True:
        horizon = _horizon(database)
        again: list[ColumnElement[bool]] = [action_log.c.id.in_(list(pending))]
        for after, conditions in ((0, again), (seen, [*whose, action_log.c.id <= horizon])):
            for row in _pages(database, after, conditions):
                since = pending.pop(row["id"], time.monotonic())
                unsettled = row["outcome"] == Outcome.PENDING
                due = not unsettled or time.monotonic() - since >= _LONGEST_WAIT_SECONDS
                if selection.outcome == row["outcome"] or (selection.outcome is None and due):
                    yield row
                elif unsettled:
                    pending[row["id"]] = since
        seen = max(seen, horizon)
        time.sleep(_POLL_SECONDS)


def unsettled(database: Database, world: Row[Any], servers: Iterable[str], within: timedelta) -> list[Row[Any]]:
    """The recent calls that a server may still be working on: those of the world's trial, and of any that has ended."""
    ids = union_all(select(action_log.c.id).where(is_pending), select(abandoned_calls.c.action_id))
    columns = action_log.c["id", "trial_id", "method", "agent_tool"]
    server = trials.c.servers.op("->>", return_type=Text)(func.coalesce(action_log.c.service, ""))
    # A call that a fault held back may have gone to the world only now.
    is_held = action_log.c.fault == Mode.COMMIT_AFTER_TIMEOUT.value
    sent_at = func.greatest(action_log.c.at, case((is_held, trials.c.released_at)))
    query = (
        select(*columns, server.label("server"), (clock - sent_at).label("age"))
        .join(trials, trials.c.id == action_log.c.trial_id)
        .where(action_log.c.id.in_(ids), action_log.c.caller != str(HARNESS), sent_at > clock - within)
        .where(server.in_(list(servers)), (trials.c.id == world.trial_id) | trials.c.ended_at.is_not(None))
        .order_by(action_log.c.id)
    )
    with database.transaction() as connection:
        return list(connection.execute(query))


def check_trial(database: Database, trial_id: str | None) -> None:
    """A mistyped id must not read as a trial with no calls."""
    with database.transaction() as connection:
        if trial_id is not None and not connection.scalar(select(trials.c.id).where(trials.c.id == trial_id)):
            raise NotFoundError(f'no trial has the id "{trial_id}"')


def _horizon(database: Database) -> int:
    """An id below which no row is still to commit: the highest now, once the writers of the moment have finished."""
    with database.transaction() as connection:
        highest = connection.scalar(select(func.max(action_log.c.id))) or 0
        writers = _writers(connection)
    while writers:
        time.sleep(0.01)
        with database.transaction() as connection:
            writers &= _writers(connection)
    return highest


def _writers(connection: Connection) -> set[str]:
    return set(connection.scalars(_WRITERS))


def _conditions(selection: Selection) -> list[ColumnElement[bool]]:
    wanted = {"trial_id": selection.trial_id, "caller": selection.caller, "outcome": selection.outcome}
    return [action_log.c[column] == value for column, value in wanted.items() if value is not None]


def _pages(database: Database, after: int, conditions: list[ColumnElement[bool]]) -> Iterator[dict[str, Any]]:
    query = _NEXT_PAGE.where(*conditions)
    while True:
        with database.transaction() as connection:
            page = connection.execute(query, {"after": after}).all()
        yield from map(_as_json, page)
        if len(page) < _PAGE:
            return
        after = page[-1].id


def _as_json(row: Row[Any]) -> dict[str, Any]:
    fields = dict(zip(records.Row.model_fields, row, strict=True))
    for name in ("request_body", "response_body"):
        if fields[name] is not None:
            fields[name] = base64.b64encode(fields[name]).decode()
    for name in ("at", "settled_at", "answered_at"):
        if fields[name] is not None:
            fields[name] = records.timestamp(fields[name])
    return {key: fields[key] for key in records.row_keys(fields["format"])}
