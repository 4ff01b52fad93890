"""What a job starts for itself: a PostgreSQL, two sidecars on it, of one process and of two, and an MCP server."""

import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from tests.chaos.desk import Desk
from tests.chaos.postgres import Postgres
from tests.harness.commands import eventually
from tests.harness.sidecar import HTTP, Sidecar

CONTRACT = Path(__file__).with_name("contract.toml")


class Rig(ExitStack):
    def __init__(self, home):
        super().__init__()
        with ExitStack() as stack:
            self.postgres = stack.enter_context(Postgres(home))
            self._env = {
                "WORLDDOOR_HOME": str(home),
                "WORLDDOOR_DATABASE_URL": self.postgres.url,
                # A sidecar that is killed cannot clear up its metrics.
                "TMPDIR": str(home),
            }
            self.sidecars = []
            stack.callback(self._stop_sidecars)
            self.sidecars += [self._launch(0), self._launch(1)]
            self.desk = stack.enter_context(Desk())
            for sidecar in self.sidecars:
                self._await(sidecar)
            self.push(stack.pop_all())

    @contextmanager
    def replacing(self, ended):
        """Start a sidecar in place of one that has ended, and wait for it on leaving."""
        index = self.sidecars.index(ended)
        ended.__exit__()
        successor = self._launch(index)
        try:
            yield
        finally:
            self.sidecars[index] = self._await(successor)

    def wait_until_healthy(self):
        for sidecar in self.sidecars:
            eventually(lambda url=sidecar.control_url: HTTP.get(f"{url}/health").is_success)

    def _launch(self, index):
        return Sidecar(CONTRACT, "--processes", index + 1, env=self._env)

    def _await(self, sidecar):
        with mock.patch.dict(os.environ, self._env):
            return sidecar.__enter__()

    def _stop_sidecars(self):
        with ExitStack() as stack:
            for sidecar in self.sidecars:
                stack.callback(sidecar.kill)  # if it never got ready
                stack.push(sidecar)
