"""Real PostgreSQL, a real sidecar and a real world. Each test process has its own, in a home of its own."""

import os
import secrets
import sys
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from proxy.store import database as databases
from tests.harness.sidecar import Door, Sidecar
from tests.harness.world import World

CONTRACT = Path(__file__).parent / "harness" / "contract.toml"


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WORLDDOOR_")]:
            patch.delenv(name)
        patch.setenv("WORLDDOOR_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def postgres(_own_settings):
    """The URL of the home's embedded database, held open so that each command need not start it."""
    with databases.opened() as database:
        yield database.url


@pytest.fixture
def sql(postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        yield connection


@pytest.fixture
def empty_database(postgres, sql):
    """The URL of a new database, with no schema in it."""
    name = f"test_{secrets.token_hex(6)}"
    sql.execute(f"CREATE DATABASE {name}")
    yield postgres.replace("/postgres?", f"/{name}?")
    sql.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def world():
    with World() as started:
        yield started


@pytest.fixture(scope="session")
def sidecar(postgres):
    """Shared, since one takes over a second to start. It serves `harness/contract.toml`, with no bare address."""
    with Sidecar(CONTRACT) as started:
        yield started


@pytest.fixture
def door(sidecar, world):
    """`world` behind the shared sidecar, with a trial open."""
    door = Door(sidecar, world.url)
    door.start()
    yield door
    door.client.delete_world(door.world.name)


@pytest.fixture
def serve(postgres):
    """Starts a sidecar of the test's own. Sidecars whose contracts share a name share their worlds."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Sidecar(*arguments, **options))
