"""How a trial learns that one of its calls has no row, even if the sidecar that refused the call has died.

1. Each sidecar process has a row in `sidecars`, and holds an advisory lock for as long as it is connected.
2. It sends a heartbeat every second, and at once when asked: it reports the calls that it lost, and stamps its row.
3. A trial's log is complete only if every sidecar that could have served it has sent one since the trial ended.
4. One that leaves in good order sends a last heartbeat, and deletes its row.
5. One that is *gone* when a trial opens is not waited for by that trial or later ones. A lost lock does not prove that,
   since a sidecar that is cut off from the database goes on refusing calls. On this host, its process must have ended
   too. On another, it must have been silent for the `LEASE`.
"""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import orjson
import psutil

from proxy.store.connection import HeldConnection
from proxy.store.database import LOCK_SPACE, Connection, Database
from sealing.errors import UnavailableError

LEASE = timedelta(seconds=30)
"""Long enough for a load balancer's health check to have taken a sidecar out of service."""

_CHANNEL = "worlddoor_heartbeat"
_HEARTBEAT_SECONDS = 1
_RETRY_SECONDS = 0.2
_COUNTED = "SELECT id, process FROM worlddoor.sidecars WHERE scope = %s AND gone_at IS NULL"
_MARK_GONE = f"""
    UPDATE worlddoor.sidecars s SET gone_at = clock_timestamp()
    WHERE id = ANY (%s) AND gone_at IS NULL AND (vouched_at < clock_timestamp() - %s OR host = %s AND NOT EXISTS (
        SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = database AND datname = current_database()
        WHERE locktype = 'advisory' AND classid = {LOCK_SPACE} AND objid = s.id::oid))"""

HAS_SILENT_SIDECAR = """EXISTS (
    SELECT FROM worlddoor.sidecars s
    WHERE s.scope = t.scope AND s.started_at <= t.ended_at AND s.vouched_at < t.ended_at
      AND t.started_at IS NOT NULL AND (s.gone_at IS NULL OR s.gone_at > t.started_at))"""
"""Of an ended trial `t`."""

log = logging.getLogger(__name__)


def request(connection: Connection) -> None:
    connection.execute(f"NOTIFY {_CHANNEL}")


def mark_gone(connection: Connection, scope: str) -> None:
    found = connection.execute(_COUNTED, [scope])
    if unseen := [id for id, process in found if not process or process != _process(int(process.partition("@")[0]))]:
        connection.execute(_MARK_GONE, (unseen, LEASE, socket.gethostname()))


def _process(pid: int) -> str | None:
    """A name for a running process of this host, which a later one with the same id does not get."""
    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return f"{pid}@{process.create_time()}"
    return None


@dataclass(frozen=True, slots=True)
class _Loss:
    cause: str
    first: float
    last: float
    if_ended: bool = False  # it is a loss only to a trial that has ended


class Heartbeat:
    def __init__(self, database: Database, scope: str, lag: Callable[[], float]) -> None:
        """It counts as a sidecar from its first `beat`."""
        self._id = 1 + secrets.randbelow(2**31 - 1)  # half of a lock's key, where 0 is the migration's
        row = {"id": self._id, "scope": scope, "host": socket.gethostname(), "process": _process(os.getpid())}
        self._row = orjson.dumps(row)
        # Shared, so that a new connection need not wait for the server to notice that the old one is dead.
        self._connection = HeldConnection(
            database, f"LISTEN {_CHANNEL}; SELECT pg_advisory_lock_shared({LOCK_SPACE}, {self._id})"
        )
        self._lag = lag
        self._losses: dict[str | None, _Loss] = {}
        self._being_read: list[tuple[str, _Loss]] = []

    def lose(self, world: str | None, cause: str, since: float) -> None:
        """Remember that a call has no row, or one that was never settled. With no world, it counts against all."""
        if (earlier := self._losses.get(world)) is None:
            log.warning("a call could not be logged: %s", cause)
        self._losses[world] = _Loss(cause, min(earlier.first, since) if earlier else since, time.monotonic())

    @contextmanager
    def reading(self, world: str, cause: str, since: float) -> Iterator[None]:
        """For a call that takes long to get its row. If its trial ends meanwhile, that trial has lost it."""
        self._being_read.append(own := (world, _Loss(cause, since, since, if_ended=True)))
        try:
            yield
        finally:
            self._being_read.remove(own)

    async def run(self) -> None:
        """Beat until cancelled."""
        connected = True
        while True:
            try:
                await self.beat()
                if not connected:
                    log.info("the database is back")
                connected = True
                await self._connection.notified(_HEARTBEAT_SECONDS)
            except UnavailableError as error:
                if connected:
                    log.warning("%s", error)
                connected = False
                await asyncio.sleep(_RETRY_SECONDS)

    async def beat(self) -> None:
        # The time comes first, so that a statement which a frozen server runs late claims no more than it knew.
        asked, now, answered = await self._clock()
        if self._losses:
            # That answer may have waited out the outage, and would stretch the losses over trials that began after it.
            asked, now, answered = await self._clock()
        losses = dict(self._losses)
        report = [
            {
                "world": world,
                "cause": loss.cause,
                "first": now + timedelta(seconds=loss.first - answered),
                "last": now + timedelta(seconds=loss.last - asked),
                "if_ended": loss.if_ended,
            }
            for world, loss in (*losses.items(), *self._being_read)
        ]
        up_to = (now - timedelta(seconds=self._lag())).isoformat().encode()
        await self._connection.fetch(
            b"SELECT worlddoor.heartbeat($1, $2, $3)", (self._row, up_to, orjson.dumps(report))
        )
        self._losses = {world: loss for world, loss in self._losses.items() if losses.get(world) is not loss}

    async def leave(self) -> None:
        """If the database is down the row stays, and the trials that were open count this sidecar as having died."""
        with suppress(UnavailableError):
            await self.beat()
            await self._connection.fetch(b"DELETE FROM worlddoor.sidecars WHERE id = $1", [b"%d" % self._id])
        self._connection.close()

    async def _clock(self) -> tuple[float, datetime, float]:
        """The database's time, between two readings of this process's."""
        asked = time.monotonic()
        now = datetime.fromisoformat(await self._connection.fetch(b"SELECT to_json(clock_timestamp())"))
        return asked, now, time.monotonic()
