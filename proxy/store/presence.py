"""How a trial learns that one of its calls has no row, even if the sidecar that refused the call has died.

1. Each sidecar process has a row in `sidecars`, and holds an advisory lock for as long as it is connected.
2. It *vouches* every second, and at once on a roll call: it reports the calls that it lost, and stamps its row.
3. A trial is sound only if every sidecar that could have served it has vouched since the trial ended.
4. One that leaves in good order vouches and deletes its row. One that is found without its lock when a trial opens is
   gone, and is not waited for by that trial or later ones.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import orjson
from sqlalchemy import Connection, exists, func, insert, or_, select, update

from proxy.store.database import LOCK_SPACE, Database
from proxy.store.link import Link
from proxy.store.schema import clock, sidecars, trials
from sealing.errors import UnavailableError

_CHANNEL = "worlddoor_roll_call"
_HEARTBEAT_SECONDS = 1
_RETRY_SECONDS = 0.2

log = logging.getLogger(__name__)

has_silent_sidecar = exists().where(
    sidecars.c.scope == trials.c.scope,
    sidecars.c.started_at <= trials.c.ended_at,
    sidecars.c.vouched_at < trials.c.ended_at,
    trials.c.started_at.is_not(None),
    or_(sidecars.c.gone_at.is_(None), sidecars.c.gone_at > trials.c.started_at),
)
"""Of an ended trial."""


def call_roll(connection: Connection) -> None:
    connection.execute(select(func.pg_notify(_CHANNEL, "")))


def mark_gone(connection: Connection, scope: str) -> None:
    unlocked = func.pg_try_advisory_xact_lock_shared(LOCK_SPACE, sidecars.c.id)
    connection.execute(
        update(sidecars).where(sidecars.c.scope == scope, sidecars.c.gone_at.is_(None), unlocked).values(gone_at=clock)
    )


@dataclass(frozen=True, slots=True)
class _Loss:
    cause: str
    first: float
    last: float


class Presence:
    def __init__(self, database: Database, scope: str, lag: Callable[[], float]) -> None:
        with database.transaction() as connection:
            row = insert(sidecars).values(scope=scope, started_at=clock, vouched_at=clock)
            self._id: int = connection.execute(row.returning(sidecars.c.id)).scalar_one()
        self._link = Link(database, f"LISTEN {_CHANNEL}; SELECT pg_advisory_lock_shared({LOCK_SPACE}, {self._id})")
        self._scope, self._lag = scope, lag
        self._losses: dict[str | None, _Loss] = {}

    def lose(self, world: str | None, cause: str, since: float) -> None:
        """Remember that a call has no row, or one that was never settled. With no world, it counts against all."""
        if (earlier := self._losses.get(world)) is None:
            log.warning("a call could not be logged: %s", cause)
        self._losses[world] = _Loss(cause, min(earlier.first, since) if earlier else since, time.monotonic())

    async def attend(self) -> None:
        """Vouch until cancelled."""
        while True:
            try:
                await self.vouch()
                await self._link.notified(_HEARTBEAT_SECONDS)
            except UnavailableError:
                await asyncio.sleep(_RETRY_SECONDS)

    async def vouch(self) -> None:
        # The time comes first, so that a statement which a frozen server runs late vouches for no more than it knew.
        asked = time.monotonic()
        [now] = await self._link.fetch("SELECT clock_timestamp()")
        answered, losses = time.monotonic(), dict(self._losses)
        report = [
            {
                "world": world,
                "cause": loss.cause,
                "first": now + timedelta(seconds=loss.first - answered),
                "last": now + timedelta(seconds=loss.last - asked),
            }
            for world, loss in losses.items()
        ]
        values = (self._id, self._scope, now - timedelta(seconds=self._lag()), orjson.dumps(report).decode())
        await self._link.fetch("SELECT worlddoor.vouch(%s, %s, %s, %s::jsonb)", values)
        self._losses = {world: loss for world, loss in self._losses.items() if losses.get(world) is not loss}

    async def leave(self) -> None:
        """If the database is down the row stays, and the trials that were open count this sidecar as having died."""
        with suppress(UnavailableError):
            await self.vouch()
            await self._link.fetch("DELETE FROM worlddoor.sidecars WHERE id = %s RETURNING id", (self._id,))
        await self._link.close()
