"""One held connection for the event loop, which gives up on time and reconnects by itself."""

import asyncio
import os
import select
import socket
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import orjson
import psycopg
from psycopg.types.json import set_json_loads

from proxy.store.database import SESSION_SETTINGS, Database, unavailable
from sealing.errors import UnavailableError

# A caller is promised its refusal within 3 s.
PATIENCE_SECONDS = 2.5

T = TypeVar("T")


class StatementError(UnavailableError):
    """The database is up, and has refused this one statement for its data. Nothing of it was committed."""


class Link:
    def __init__(self, database: Database, setup: str = "") -> None:
        self._parameters = database.parameters
        self._setup = f"{SESSION_SETTINGS} SET statement_timeout = {PATIENCE_SECONDS * 1000:.0f}; {setup}"
        self._connection: psycopg.AsyncConnection[Any] | None = None

    async def fetch(self, query: str, values: Sequence[Any] = (), seconds: float = PATIENCE_SECONDS) -> list[Any]:
        """The first column of each row. After an UnavailableError the statement may or may not have committed."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        try:
            connection = self._usable() or await self._connect(deadline)
            cursor = await _within(deadline, connection, connection.execute(query, values, prepare=True))
            return [row[0] for row in await cursor.fetchall()]
        except (psycopg.Error, TimeoutError) as error:
            # By SQLSTATE class: bad data, a broken constraint, a limit of size, or a trigger's objection.
            if (getattr(error, "sqlstate", None) or "").startswith(("22", "23", "54", "P0")):
                raise StatementError(str(unavailable(error))) from error
            await self.close()
            raise unavailable(TimeoutError() if loop.time() >= deadline - 0.01 else error) from error

    async def notified(self, seconds: float) -> None:
        """Wait for a notification, for at most this long."""
        try:
            if self._connection:
                async for _ in self._connection.notifies(timeout=seconds, stop_after=1):
                    pass
        except psycopg.Error:
            await self.close()

    async def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection.close()

    def _usable(self) -> psycopg.AsyncConnection[Any] | None:
        """A connection that was cut while idle is found out here, before a call could be lost to it."""
        if connection := self._connection:
            with suppress(psycopg.Error):
                poller = select.poll()
                poller.register(connection.fileno(), select.POLLIN)
                while poller.poll(0):
                    connection.pgconn.consume_input()
                return connection
        return None

    async def _connect(self, deadline: float) -> psycopg.AsyncConnection[Any]:
        await self.close()
        async with asyncio.timeout_at(deadline):
            connection = self._connection = await psycopg.AsyncConnection.connect(autocommit=True, **self._parameters)
        set_json_loads(orjson.loads, connection)
        await _within(deadline, connection, connection.execute(self._setup))
        return connection


async def _within(deadline: float, connection: psycopg.AsyncConnection[Any], statement: Awaitable[T]) -> T:
    timer = asyncio.get_running_loop().call_at(deadline, _cut, connection)
    try:
        return await statement
    finally:
        timer.cancel()


def _cut(connection: psycopg.AsyncConnection[Any]) -> None:
    """Cancelling a statement waits for the server, which may be frozen. Shutting the socket does not."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)
