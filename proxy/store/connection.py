"""One held connection for the event loop, which gives up on time and reconnects by itself.

It drives libpq through `psycopg.pq`, since a cursor costs more than a commit does.
"""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson
import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from proxy.store.database import SESSION_SETTINGS, Database, unavailable
from sealing.errors import UnavailableError

# A caller is promised its refusal within 3 s.
PATIENCE_SECONDS = 2.5


class StatementError(UnavailableError):
    """The database is up, and has refused this one statement for its data. Nothing of it was committed."""


class HeldConnection:
    """For one statement at a time."""

    def __init__(self, database: Database, setup: str = "") -> None:
        self._parameters = database.parameters
        self._setup = f"{SESSION_SETTINGS} SET statement_timeout = {PATIENCE_SECONDS * 1000:.0f}; {setup}".encode()
        self._wire: _Wire | None = None
        self._notified = asyncio.Event()

    async def fetch(self, query: bytes, values: Sequence[bytes] = (), seconds: float = PATIENCE_SECONDS) -> Any:
        """The query's one JSON value, if any. After an UnavailableError it may or may not have committed."""
        deadline = asyncio.get_running_loop().time() + seconds
        try:
            wire = self._wire if self._wire and self._wire.open else await self._connect(deadline)
            if not (name := wire.prepared.get(query)):
                wire.pgconn.send_prepare(name := b"s%d" % len(wire.prepared), query)
                await wire.answer(deadline)
                wire.prepared[query] = name
            wire.pgconn.send_query_prepared(name, list(values))  # psycopg 3.2 takes no tuple
            result = await wire.answer(deadline)
            return orjson.loads((result.ntuples and result.get_value(0, 0)) or b"null")
        except (psycopg.Error, OSError) as error:  # a timeout, or too many open files
            # By SQLSTATE class: bad data, a broken constraint, a limit of size, or a trigger's objection.
            if (getattr(error, "sqlstate", None) or "").startswith(("22", "23", "54", "P0")):
                raise StatementError(str(unavailable(error))) from error
            self.close()
            raise unavailable(error) from error
        except asyncio.CancelledError:
            self.close()  # or the next statement would get this one's answer
            raise

    async def notified(self, seconds: float) -> None:
        """Wait, for at most this long, for a notification since the last wait, or for the connection to be cut."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._notified.wait()
        self._notified.clear()

    def close(self) -> None:
        if self._wire:
            self._wire.close(psycopg.OperationalError("the connection was closed"))

    async def _connect(self, deadline: float) -> "_Wire":
        async with asyncio.timeout_at(deadline):
            connection = await psycopg.AsyncConnection.connect(autocommit=True, **self._parameters)
        wire = self._wire = _Wire(connection, self._notified)
        wire.pgconn.send_query(self._setup)
        await wire.answer(deadline)
        return wire


class _Wire:
    """Read all the time, so that a cut is found out before a call could be lost to it."""

    def __init__(self, connection: psycopg.AsyncConnection[Any], notified: asyncio.Event) -> None:
        # The connection is only held, since psycopg warns if an open one is collected.
        self._connection, self.pgconn, self._notified = connection, connection.pgconn, notified
        self.open, self.prepared = True, dict[bytes, bytes]()
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[PGresult] | None = None
        self._last: PGresult
        # libpq closes its own socket on an error, while the loop would still be watching it.
        self._socket = os.dup(self.pgconn.socket)
        self._loop.add_reader(self._socket, self._exchange)

    async def answer(self, deadline: float) -> PGresult:
        """The last result of what was just sent."""
        waiter = self._waiter = self._loop.create_future()
        # Cancelling a statement waits for the server, which may be frozen. Closing the connection does not.
        timer = self._loop.call_at(deadline, self.close, TimeoutError())
        try:
            if self.pgconn.flush():
                self._loop.add_writer(self._socket, self._exchange, True)
            result: PGresult = await waiter
        finally:
            self._waiter = None
            timer.cancel()
        if result.status == ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        return result

    def close(self, cause: Exception) -> None:
        if self.open:
            self.open = False
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            os.close(self._socket)
            self.pgconn.finish()
            self._notified.set()
            if self._waiter and not self._waiter.done():
                self._waiter.set_exception(cause)

    def _exchange(self, writing: bool = False) -> None:
        pgconn = self.pgconn
        try:
            if writing and not pgconn.flush():
                self._loop.remove_writer(self._socket)
            pgconn.consume_input()
            while self._waiter and not self._waiter.done() and not pgconn.is_busy():
                if result := pgconn.get_result():
                    self._last = result
                else:
                    self._waiter.set_result(self._last)
            while pgconn.notifies():
                self._notified.set()
        except psycopg.Error as error:
            self.close(error)
