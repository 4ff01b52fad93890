"""Commits rows for the event loop. Whatever comes in during one commit shares the next."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import orjson

from door.decision import Code, Refusal
from door.rules.claims import Change
from proxy.store.connection import PATIENCE_SECONDS, HeldConnection, StatementError
from proxy.store.database import Database
from proxy.store.entries import Admit, Admitted, Settle, StoredWorld
from proxy.store.worlds import Identity
from sealing.errors import UnavailableError

_RECORD = b"SELECT worlddoor.record($1, $2, $3)"
# Plans are cached while the tables are still small, when reading them whole looks cheapest.
_PLANNING = "SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan"
_LARGE_BYTES = 256 * 1024
_MOST_ENTRIES = 512
_MOST_BYTES = 4 * 1024 * 1024

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Waiting:
    world: str | None
    entry: bytes
    since: float
    answer: asyncio.Future[Any]


class Recorder:
    def __init__(self, database: Database, identity: Identity, on_commit: Callable[[float], None]) -> None:
        # PostgreSQL takes long over a large row, and other worlds' calls must not wait for that.
        self._small, self._large = _Lane(database, identity, on_commit), _Lane(database, identity, on_commit)

    async def admit(self, entry: Admit) -> Admitted | StoredWorld | None:
        """If the entry's revision is stale, no row is written. The answer is then the world as it is now, if any."""
        answer = await self._record(entry.world, entry)
        if not answer or "refusal" not in answer:
            return StoredWorld(**answer) if answer else None
        refusal = (given := answer["refusal"]) and Refusal(Code(given["code"]), given["detail"], given["status"])
        return Admitted(answer["id"], answer["trial_id"], refusal, answer["fault"], answer["stub"], answer["claims"])

    def settle(self, entry: Settle) -> Awaitable[list[int] | None]:
        """The actor steps that are this call's to run. None if its trial has frozen the row."""
        return self._record(entry.world, entry)

    async def mark_answered(self, world: str | None, id: int, changes: Sequence[Change]) -> None:
        await self._record(world, {"kind": "mark_answered", "id": id, "changes": changes})

    async def is_released(self, id: int) -> bool:
        return bool(await self._record(None, {"kind": "is_released", "id": id}))

    async def look_up(self, world: str | None) -> StoredWorld | None:
        answer = await self._record(world, {"kind": "look_up", "world": world})
        return StoredWorld(**answer) if answer else None

    @property
    def lag(self) -> float:
        """How long the oldest entry that has no answer yet has waited."""
        return max(self._small.lag, self._large.lag)

    async def close(self) -> None:
        await self._small.close()
        await self._large.close()

    def _record(self, world: str | None, entry: object) -> asyncio.Future[Any]:
        """What the SQL function `record` answers to an entry, once that is committed. Else UnavailableError."""
        data = orjson.dumps(entry)
        return (self._large if len(data) > _LARGE_BYTES else self._small).add(world, data)


class _Lane:
    """A queue of entries, and the connection that commits them."""

    def __init__(self, database: Database, identity: Identity, on_commit: Callable[[float], None]) -> None:
        self._connection = HeldConnection(database, _PLANNING)
        self._sidecar = orjson.dumps(asdict(identity))
        self._on_commit, self._loop = on_commit, asyncio.get_running_loop()
        self._queue: deque[_Waiting] = deque()
        self._writer: asyncio.Task[None] | None = None

    def add(self, world: str | None, entry: bytes) -> asyncio.Future[Any]:
        answer = self._loop.create_future()
        self._queue.append(_Waiting(world, entry, time.monotonic(), answer))
        if self._writer is None:
            self._writer = self._loop.create_task(self._drain())
        return answer

    @property
    def lag(self) -> float:
        return time.monotonic() - self._queue[0].since if self._queue else 0

    async def close(self) -> None:
        if self._writer:
            await self._writer
        self._connection.close()

    async def _drain(self) -> None:
        try:
            while self._queue:
                batch = self._next_batch()
                await self._write(batch)
                for _ in batch:
                    self._queue.popleft()
        finally:
            self._writer = None

    def _next_batch(self) -> list[_Waiting]:
        batch, size = [], 0
        for waiting in self._queue:
            batch.append(waiting)
            size += len(waiting.entry)
            if len(batch) == _MOST_ENTRIES or size >= _MOST_BYTES:
                break
        return batch

    async def _write(self, batch: list[_Waiting]) -> None:
        # World ids are ours, and need no quoting.
        worlds = "{" + ",".join({waiting.world for waiting in batch if waiting.world}) + "}"
        entries = b"[%b]" % b",".join([waiting.entry for waiting in batch])
        began = time.monotonic()
        try:
            patience = batch[0].since + PATIENCE_SECONDS - began
            answers = await self._connection.fetch(_RECORD, (self._sidecar, worlds.encode(), entries), patience)
        except Exception as error:
            # Whatever went wrong, callers get their refusal, and `/health` its 503.
            if not isinstance(error, UnavailableError):
                log.exception("a commit failed")
            if isinstance(error, StatementError) and (half := len(batch) // 2):
                # Halve the batch until the row that cannot be stored stands alone.
                await self._write(batch[:half])
                await self._write(batch[half:])
            for waiting in batch:
                if not waiting.answer.done():
                    waiting.answer.set_exception(UnavailableError(str(error)))
            # Let the callers act on this first, so that their losses are known before `lag` stops covering them.
            await asyncio.sleep(0)
        else:
            self._on_commit(time.monotonic() - began)
            for waiting, answer in zip(batch, answers, strict=True):
                if not waiting.answer.done():
                    waiting.answer.set_result(answer)
