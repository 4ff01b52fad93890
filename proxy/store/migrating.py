"""Brings the schema up to date. Alembic and SQLAlchemy take longer to import than a trial takes, so only this does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg
from alembic import command
from alembic.config import Config
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from proxy import packaged

FUNCTIONS = Path(__file__).with_name("functions.sql")


def upgrade(connect: Callable[[], psycopg.Connection[Any]], lock: str, is_due: Callable[[], bool]) -> None:
    """In one transaction, under `lock`. Another process may have got there first, so `is_due` is asked again."""
    try:
        with create_engine("postgresql+psycopg://", creator=connect, poolclass=NullPool).begin() as connection:
            connection.exec_driver_sql(lock)
            if is_due():
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", str(packaged.MIGRATIONS).replace("%", "%%"))
                connection.exec_driver_sql("CREATE SCHEMA IF NOT EXISTS worlddoor")
                command.upgrade(config, "head")
                functions = FUNCTIONS.read_text(encoding="utf-8")
                connection.exec_driver_sql(functions, execution_options={"no_parameters": True})
    except DBAPIError as error:
        raise error.orig or error from None
