import asyncio
import errno
import os
from datetime import UTC, datetime, timedelta

import pytest

from proxy.store.connection import HeldConnection
from proxy.store.database import Database
from sealing.errors import UnavailableError


def test_times_are_read_alike_whatever_styles_the_server_prefers(postgres, monkeypatch):
    monkeypatch.setenv("PGDATESTYLE", "SQL, DMY")
    monkeypatch.setenv("PGOPTIONS", "-c IntervalStyle=iso_8601 -c TimeZone=Asia/Kolkata")
    database = Database(postgres)

    with database.transaction() as connection:
        found = connection.execute("SELECT timestamptz '2030-01-02 03:00Z', interval '90 s'").fetchone()
    database.disconnect()

    assert found == (datetime(2030, 1, 2, 3, tzinfo=UTC), timedelta(seconds=90))
    assert found[0].utcoffset() == timedelta(0)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_running_out_of_files_is_an_outage_that_passes(postgres, monkeypatch):
    def exhausted(_):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    async def play():
        connection = HeldConnection(Database(postgres))
        with monkeypatch.context() as patch:
            patch.setattr(os, "dup", exhausted)
            with pytest.raises(UnavailableError, match="Too many open files"):
                await connection.fetch(b"SELECT 1")
        assert await connection.fetch(b"SELECT 1") == 1
        connection.close()

    asyncio.run(play())
