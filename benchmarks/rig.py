"""What every benchmark stands on: a home of its own, its embedded PostgreSQL, and nginx as the world."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import psycopg

from proxy.store import database
from sealing.config import contract as contracts
from sealing.config import seal
from tests.harness.commands import eventually
from tests.harness.sidecar import HTTP, Door, Sidecar
from worlddoor.running import ports

HERE = Path(__file__).resolve().parent
CONTRACT = HERE / "contract.toml"
WITH_DEADLINE = {"worker_budget_seconds": 3600, "timeout_seconds": 3600}


class Rig(ExitStack):
    def __enter__(self) -> Self:
        for program in ("wrk", "nginx", "curl"):
            if not shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin"):
                raise SystemExit(f"the benchmarks need {program}")
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="worlddoor-")))
        for name in [name for name in os.environ if name.startswith("WORLDDOOR_")]:
            del os.environ[name]
        os.environ["WORLDDOOR_HOME"] = str(self.folder / "home")
        self.database = self.enter_context(database.opened()).url
        self.sql = self.connect(self.database)
        assert self.sql.execute("SELECT current_setting('fsync')").fetchone() == ("on",)
        self.world = self.nginx()
        return self

    def connect(self, url: str) -> psycopg.Connection:
        return self.enter_context(psycopg.connect(url, autocommit=True))

    def new_database(self) -> str:
        name = f"bench_{secrets.token_hex(4)}"
        self.sql.execute(f"CREATE DATABASE {name}")
        return self.database.replace("/postgres?", f"/{name}?")

    def server(self, *argv: object, env: Mapping[str, str] | None = None) -> str:
        """Start a program on a free `{port}`, and return its URL once it listens."""
        port = self.enter_context(ports.free_port())
        words = [str(word).replace("{port}", str(port)) for word in argv]
        process = self.enter_context(subprocess.Popen(words, env=os.environ | dict(env or {})))
        self.callback(process.terminate)
        eventually(lambda: ports.listens(f"http://127.0.0.1:{port}"))
        return f"http://127.0.0.1:{port}"

    def nginx(self, upstream: str = "") -> str:
        return self.server("sh", HERE / "nginx.sh", self.folder, "{port}", upstream.rpartition(":")[2])

    def uvicorn(self, app: str, env: Mapping[str, str] | None = None) -> str:
        quiet: Sequence[str] = ("--no-access-log", "--log-level", "error")
        return self.server(sys.executable, "-m", "uvicorn", app, "--port", "{port}", *quiet, env=env)

    def sidecar(self, contract: Path = CONTRACT, url: str | None = None) -> Sidecar:
        """On a seal's folder, whose permissions it must look at again for each call."""
        folder = self.folder / f"seal-{secrets.token_hex(4)}"
        seal.write(contracts.load(contract), folder)
        return self.enter_context(Sidecar(folder, env={database.URL_VARIABLE: url or self.database}))

    def door(self, sidecar: Sidecar, world: str | None = None) -> Door:
        """A new world at the sidecar, with a trial open in which the worker has a deadline."""
        door = Door(sidecar, world or self.world)
        door.start(**WITH_DEADLINE)
        return door

    def received(self) -> int:
        """How many requests the world has had, this one included."""
        return int(HTTP.get(f"{self.world}/count").text.splitlines()[2].split()[2])
