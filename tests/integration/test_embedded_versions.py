"""Embedded data that another major version of PostgreSQL wrote. The package of the binaries also has version 16."""

import os
import signal

import psycopg
import pytest

from proxy.store import embedded
from proxy.store.database import Database
from proxy.store.embedded import Embedded
from tests.conftest import CONTRACT
from tests.harness.commands import eventually, worlddoor
from tests.harness.sidecar import Door, Sidecar

OLD_PROGRAMS = embedded._binaries().parents[1] / "pginstall" / "bin"


@pytest.fixture
def old_server(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLDDOOR_HOME", str(tmp_path / "a b'\"$c"))
    with monkeypatch.context() as patch:
        patch.setattr(embedded, "_binaries", lambda: OLD_PROGRAMS)
        with Embedded().running(pin=True) as url:
            Database(url).migrate()
    yield url
    Embedded().release()


def test_it_is_left_alone_until_it_is_carried_over_whole_even_after_a_crash(old_server, world, tmp_path):
    folder = tmp_path / "a b'\"$c" / "postgres"
    with Sidecar(CONTRACT, env={"WORLDDOOR_DATABASE_URL": old_server}) as sidecar:
        door = Door(sidecar, world.url)
        door.start()
        door.call("agent", "GET", "/orders/1")
        door.close()
        rows = door.log()
    assert "Stop it first" in worlddoor("db", "carry-over", OLD_PROGRAMS).stderr
    os.kill(int((folder / "data/postmaster.pid").read_text().split()[0]), signal.SIGQUIT)
    eventually(lambda: not (folder / "data/postmaster.pid").exists())

    refused = worlddoor("log")
    assert refused.returncode == 2
    assert "from PostgreSQL 16" in refused.stderr
    assert "worlddoor db carry-over FOLDER" in refused.stderr
    assert worlddoor("db", "carry-over", embedded._binaries()).returncode == 3
    assert worlddoor("db", "carry-over", OLD_PROGRAMS).returncode == 0

    assert [(kept / "PG_VERSION").read_text() for kept in folder.glob("old-data-*")] == ["16\n"]
    with Embedded().running() as url, psycopg.connect(url) as sql, Sidecar(CONTRACT) as sidecar:
        assert sql.info.server_version // 10_000 == 18
        assert list(sidecar.client.actions(door.trial.trial_id)) == rows
        door = Door(sidecar, world.url)
        door.start()
        door.call("agent", "GET", "/orders/2")
        assert door.log()[0].id > rows[0].id
        with pytest.raises(psycopg.errors.RaiseException):
            sql.execute("UPDATE worlddoor.action_log SET path = '/other' WHERE id = %s", [rows[0].id])
