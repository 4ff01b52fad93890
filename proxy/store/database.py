"""Finds the database, brings its schema up to date, and turns the driver's errors into ours."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from select import POLLIN, poll
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, create_engine, event, func, select, text
from sqlalchemy.exc import DBAPIError, DisconnectionError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from proxy import packaged
from proxy.store.embedded import Embedded
from proxy.store.schema import REVISION
from sealing.errors import InputError, UnavailableError, WorlddoorError

URL_VARIABLE = "WORLDDOOR_DATABASE_URL"
FUNCTIONS = Path(__file__).with_name("functions.sql")

# "door" in ASCII. The first half of every advisory lock's key, to keep clear of other programs' locks.
LOCK_SPACE = 0x646F6F72
_MIGRATION_LOCK = 0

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


class NotFoundError(WorlddoorError):
    """No such world or trial."""


class ConflictError(WorlddoorError):
    """The world or the trial is not in a state for this."""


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
        self._engine = create_engine("postgresql+psycopg://", creator=self._connect, pool_size=8, max_overflow=0)
        event.listen(self._engine, "checkout", _replace_if_cut)

    @property
    def socket_folders(self) -> list[Path]:
        return [Path(host) for host in str(self.parameters.get("host", "")).split(",") if host.startswith("/")]

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise unavailable(error.orig or error) from error
        except PoolTimeoutError as error:
            raise unavailable(error) from error

    def migrate(self) -> None:
        """Safe to run from many processes at once. Needs no right to create anything if the schema is current."""
        with self.transaction() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(LOCK_SPACE, _MIGRATION_LOCK)))
            found = _revision(connection)
            if found > REVISION:
                raise InputError(
                    f"the database is from a newer worlddoor (revision {found}; this one reads {REVISION})."
                    f" Upgrade, or set {URL_VARIABLE} to another database."
                )
            if found < REVISION:
                _upgrade(connection)

    def disconnect(self) -> None:
        """Close idle connections, as a process must before it forks."""
        self._engine.dispose()

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(**self.parameters)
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
    if url := os.environ.get(URL_VARIABLE, "").strip():
        yield url
    else:
        # These are meant for another server, and libpq has no way to ignore some of them.
        for name in [name for name in os.environ if re.fullmatch("PG[A-Z]+", name)]:
            del os.environ[name]
        with Embedded().running(pin=pin) as url:
            yield url


def _is_misread(given: dict[str, Any]) -> bool:
    """libpq ends a password at the first @ or /, and takes a part of it for the host or the port."""
    return bool(re.match(r"[^/]+@", given.get("host", "")) or re.search(r"[^\d, ]", given.get("port", "")))


def _replace_if_cut(connection: psycopg.Connection[Any], *_: object) -> None:
    """An idle connection has something to read only if the server has ended it. A ping would cost a round trip."""
    poller = poll()
    poller.register(connection.fileno(), POLLIN)
    if poller.poll(0):
        raise DisconnectionError


def _revision(connection: Connection) -> str:
    catalogued = "SELECT count(*) FROM pg_tables WHERE schemaname = 'worlddoor' AND tablename = 'alembic_version'"
    if not connection.scalar(text(catalogued)):
        return ""
    return connection.scalar(text("SELECT max(version_num) FROM worlddoor.alembic_version")) or ""


def _upgrade(connection: Connection) -> None:
    # Imported here, since it would add a good part of a second to every start.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(packaged.MIGRATIONS).replace("%", "%%"))
    connection.execute(text("CREATE SCHEMA IF NOT EXISTS worlddoor"))
    command.upgrade(config, "head")
    connection.exec_driver_sql(FUNCTIONS.read_text(encoding="utf-8"), execution_options={"no_parameters": True})
