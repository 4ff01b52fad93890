"""A PostgreSQL that is there to be broken, so it is no one else's."""

import os
import signal
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
import psycopg

from proxy.store.embedded import Embedded
from tests.harness.commands import eventually


class Postgres(ExitStack):
    def __init__(self, home):
        super().__init__()
        with mock.patch.dict(os.environ, WORLDDOOR_HOME=str(home)):
            self._embedded = Embedded()
        self._start()

    def connect(self, **options):
        return psycopg.connect(self.url, autocommit=True, **options)

    def cut_connections(self):
        theirs = "SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'worlddoor'"
        with self.connect() as connection:
            cut = [pid for pid, _ in connection.execute(theirs)]
            left = "SELECT FROM pg_stat_activity WHERE pid = ANY (%s)"
            eventually(lambda: not connection.execute(left, [cut]).rowcount)

    @contextmanager
    def stopped(self):
        """In immediate mode, so that it comes back through crash recovery."""
        processes = [self._postmaster, *self._postmaster.children()]
        self._postmaster.send_signal(signal.SIGQUIT)
        # It cannot start again while its process id is in use, even by a zombie, unless its lock file has gone.
        eventually(lambda: not self._lock_file.exists() and not any(map(_runs, processes)))
        try:
            yield
        finally:
            self._start()

    @contextmanager
    def frozen(self):
        self._postmaster.suspend()
        processes = [*self._postmaster.children(), self._postmaster]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    def _start(self):
        self.url = self.enter_context(self._embedded.running())
        with self.connect() as connection:
            self._lock_file = Path(connection.execute("SHOW data_directory").fetchone()[0]) / "postmaster.pid"
        self._postmaster = psutil.Process(int(self._lock_file.read_text().split()[0]))


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
