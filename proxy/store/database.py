"""Finds the database, brings its schema up to date, and turns the driver's errors into ours."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from select import POLLIN, poll
from typing import Any, TypeVar

import psycopg
from psycopg.abc import Params
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import class_row
from psycopg.types.json import JsonbDumper

from proxy.store import embedded
from sealing.errors import InputError, UnavailableError, WorlddoorError

URL_VARIABLE = embedded.URL_VARIABLE
REVISION = "0002"

# "door" in ASCII. The first half of every advisory lock's key, to keep clear of other programs' locks.
LOCK_SPACE = 0x646F6F72
_MIGRATION_LOCK = f"SELECT pg_advisory_xact_lock({LOCK_SPACE}, 0)"
_MOST_CONNECTIONS, _SECONDS_FOR_ONE = 8, 30

_CONNECTION_DEFAULTS = {"connect_timeout": 5, "application_name": "worlddoor", "tcp_user_timeout": 10_000}
SESSION_SETTINGS = """
    SET client_encoding = 'UTF8';
    -- The driver reads times only in these styles.
    SET DateStyle = 'ISO';
    SET IntervalStyle = 'postgres';
    SET TimeZone = 'UTC';
    SET default_transaction_isolation = 'read committed';
    -- A sidecar that hangs must not keep a world locked against the others.
    SET idle_in_transaction_session_timeout = '30s';
    -- A row must be on disk before its call goes out.
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
"""

R = TypeVar("R")


class NotFoundError(WorlddoorError):
    """No such world or trial."""


class ConflictError(WorlddoorError):
    """The world or the trial is not in a state for this."""


class Connection(psycopg.Connection[Any]):
    def value(self, query: str, parameters: Params | None = None) -> Any:
        """The first column of the first row, or None."""
        return next(iter(self.values(query, parameters)), None)

    def values(self, query: str, parameters: Params | None = None) -> list[Any]:
        return [row[0] for row in self.execute(query, parameters)]

    def rows(self, kind: type[R], query: str, parameters: Params | None = None) -> list[R]:
        return self.cursor(row_factory=class_row(kind)).execute(query, parameters).fetchall()


class Database:
    def __init__(self, url: str) -> None:
        # SQLAlchemy's spelling names a driver, which libpq and psql do not take.
        self.url = re.sub(r"^postgresql\+\w+:", "postgresql:", url)
        try:
            given = conninfo_to_dict(self.url)
        except psycopg.Error as error:
            # The driver's message would quote the URL, password and all.
            raise InputError(f"{URL_VARIABLE} is not a URL such as postgresql://user:password@host/name") from error
        if _is_misread(given):
            raise InputError(
                f"{URL_VARIABLE} has a host or a port that cannot be one."
                " In a password, write @ as %40 and / as %2F, or give it as PGPASSWORD."
            )
        self.parameters: dict[str, Any] = _CONNECTION_DEFAULTS | given
        # Not psycopg's pool, which would go on trying to connect where a caller needs the cause at once.
        self._idle: list[Connection] = []
        self._room = threading.Semaphore(_MOST_CONNECTIONS)

    @property
    def socket_folders(self) -> list[Path]:
        return [Path(host) for host in str(self.parameters.get("host", "")).split(",") if host.startswith("/")]

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        if not self._room.acquire(timeout=_SECONDS_FOR_ONE):
            raise unavailable(TimeoutError())
        try:
            connection = self._idle_connection() or self._connect()
            try:
                with connection.transaction():
                    yield connection
            finally:
                self._idle.append(connection)
        except psycopg.Error as error:
            raise unavailable(error) from error
        finally:
            self._room.release()

    def migrate(self) -> None:
        """Safe to run from many processes at once. Needs no right to create anything if the schema is current."""
        if self._is_behind():
            from proxy.store import migrating

            try:
                migrating.upgrade(self._connect, _MIGRATION_LOCK, self._is_behind)
            except psycopg.Error as error:
                raise unavailable(error) from error

    def disconnect(self) -> None:
        """Close idle connections, as a process must before it forks."""
        while connection := self._idle_connection():
            connection.close()

    def _is_behind(self) -> bool:
        catalogued = "SELECT true FROM pg_tables WHERE schemaname = 'worlddoor' AND tablename = 'alembic_version'"
        with self.transaction() as connection:
            has_table = connection.value(catalogued)
            found: str = (
                has_table and connection.value("SELECT max(version_num) FROM worlddoor.alembic_version")
            ) or ""
        if found > REVISION:
            raise InputError(
                f"the database is from a newer worlddoor (revision {found}; this one reads {REVISION})."
                f" Upgrade, or set {URL_VARIABLE} to another database."
            )
        return found < REVISION

    def _idle_connection(self) -> Connection | None:
        with suppress(IndexError):
            while _is_cut(connection := self._idle.pop()):
                connection.close()
            return connection
        return None

    def _connect(self) -> Connection:
        connection = Connection.connect(**self.parameters)
        connection.adapters.register_dumper(dict, JsonbDumper)
        connection.execute(SESSION_SETTINGS)
        connection.commit()
        return connection


@contextmanager
def opened(*, pin: bool = False) -> Iterator[Database]:
    """The database that the environment names, or else the embedded one, migrated."""
    with _url(pin) as url:
        database = Database(url)
        try:
            database.migrate()
            yield database
        finally:
            database.disconnect()


def unavailable(error: BaseException) -> UnavailableError:
    cause = str(error).partition("\n")[0] or "it did not answer in time"
    return UnavailableError(f"the database cannot be used: {cause}")


@contextmanager
def _url(pin: bool) -> Iterator[str]:
    if url := embedded.other_url():
        yield url
    else:
        # These are meant for another server, and libpq has no way to ignore some of them.
        for name in [name for name in os.environ if re.fullmatch("PG[A-Z]+", name)]:
            del os.environ[name]
        with embedded.Embedded().running(pin=pin) as url:
            yield url


def _is_misread(given: dict[str, Any]) -> bool:
    """libpq ends a password at the first @ or /, and takes a part of it for the host or the port."""
    return bool(re.match(r"[^/]+@", given.get("host", "")) or re.search(r"[^\d, ]", given.get("port", "")))


def _is_cut(connection: Connection) -> bool:
    """An idle connection has something to read only if the server has ended it. A ping would cost a round trip."""
    if connection.info.transaction_status is not TransactionStatus.IDLE:
        return True
    poller = poll()
    poller.register(connection.fileno(), POLLIN)
    return bool(poller.poll(0))
