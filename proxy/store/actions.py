"""Reads the action log, as the JSON rows that the control API, `log` and evidence all share."""

import base64
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from door.outcomes import Outcome
from proxy.store.database import Database, NotFoundError
from proxy.store.worlds import WorldRow
from sealing.formats import records

_PAGE = 200
_POLL_SECONDS = 0.2
_LONGEST_WAIT_SECONDS = 60
_COLUMNS = ", ".join(records.Row.model_fields)
_WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE mode = 'RowExclusiveLock' AND relation = 'worlddoor.action_log'::regclass
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
_UNSETTLED = """
    SELECT a.id, a.trial_id, a.method, a.agent_tool, server, clock_timestamp() - sent_at AS age
    FROM worlddoor.action_log a JOIN worlddoor.trials t ON t.id = a.trial_id,
         coalesce(t.servers ->> coalesce(a.service, '')) AS server,
         -- A call that a fault held back may have gone to the world only now.
         greatest(a.at, CASE WHEN a.fault = 'commit_after_timeout' THEN t.released_at END) AS sent_at
    WHERE a.id IN (SELECT id FROM worlddoor.action_log WHERE outcome = 'pending'
                   UNION ALL SELECT action_id FROM worlddoor.abandoned_calls)
      AND (a.caller <> 'harness' OR a.agent_tool IS NOT NULL)  -- which leaves out the hooks
      AND sent_at > clock_timestamp() - %s AND server = ANY (%s)
      AND (t.id = %s OR t.ended_at IS NOT NULL)
    ORDER BY a.id"""


@dataclass(frozen=True, slots=True)
class Selection:
    trial_id: str | None = None
    caller: str | None = None
    outcome: str | None = None


@dataclass(frozen=True, slots=True)
class UnsettledCall:
    id: int
    trial_id: str
    method: str
    agent_tool: str | None
    server: str
    age: timedelta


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
        for after, conditions in ((0, {"id = ANY (%s)": list(pending)}), (seen, whose | {"id <= %s": horizon})):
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


def unsettled(database: Database, world: WorldRow, servers: Iterable[str], within: timedelta) -> list[UnsettledCall]:
    """The recent calls that a server may still be working on: those of the world's trial, and of any that has ended."""
    with database.transaction() as connection:
        return connection.rows(UnsettledCall, _UNSETTLED, (within, list(servers), world.trial_id))


def check_trial(database: Database, trial_id: str | None) -> None:
    """A mistyped id must not read as a trial with no calls."""
    with database.transaction() as connection:
        if trial_id is not None and not connection.value("SELECT id FROM worlddoor.trials WHERE id = %s", [trial_id]):
            raise NotFoundError(f'no trial has the id "{trial_id}"')


def _horizon(database: Database) -> int:
    """An id below which no row is still to commit: the highest now, once the writers of the moment have finished."""
    with database.transaction() as connection:
        highest: int = connection.value("SELECT coalesce(max(id), 0) FROM worlddoor.action_log")
        writers = set(connection.values(_WRITERS))
    while writers:
        time.sleep(0.01)
        with database.transaction() as connection:
            writers &= set(connection.values(_WRITERS))
    return highest


def _conditions(selection: Selection) -> dict[str, object]:
    return {f"{column} = %s": value for column, value in asdict(selection).items() if value is not None}


def _pages(database: Database, after: int, conditions: Mapping[str, object]) -> Iterator[dict[str, Any]]:
    """`conditions` has SQL of ours, each with the value for its one parameter."""
    where = " AND ".join(["id > %s", *conditions])
    query = f"SELECT {_COLUMNS} FROM worlddoor.action_log WHERE {where} ORDER BY id LIMIT {_PAGE}"
    while True:
        with database.transaction() as connection:
            page = list(map(_as_json, connection.execute(query, (after, *conditions.values()))))
        yield from page
        if len(page) < _PAGE:
            return
        after = page[-1]["id"]


def _as_json(row: Sequence[Any]) -> dict[str, Any]:
    fields = dict(zip(records.Row.model_fields, row, strict=True))
    for name in ("request_body", "response_body"):
        if fields[name] is not None:
            fields[name] = base64.b64encode(fields[name]).decode()
    for name in ("at", "settled_at", "answered_at"):
        if fields[name] is not None:
            fields[name] = records.timestamp(fields[name])
    return {key: fields[key] for key in records.row_keys(fields["format"])}
