"""A child process and everything that it starts: its output, and its end."""

import io
import math
import os
import secrets
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import psutil

from sealing.formats.results import CUT_MARK, Cleanup, ProcessFacts

GRACE_SECONDS = 0.5
"""Between SIGTERM and SIGKILL."""
STDOUT_BYTES = 1024 * 1024
STDERR_BYTES = 16 * 1024
TIMED_LINES = 1000

# Inherited even by a daemon that leaves the session, which is how one is found.
_MARK = "TRIAL_PROCESS_MARK"
# Those of the children now running. No process can join another's, so what is in one needs no closer look.
_sessions: set[int] = set()


def shell(command: str, port: int) -> list[str]:
    return ["/bin/sh", "-c", command.replace("{port}", str(port))]


def last_lines(stderr: str) -> str:
    """To end a message with. Lines stay whole, since redaction would not know part of a secret."""
    return ": " + "\n".join(stderr.strip().split("\n")[-10:]) if stderr.strip() else ""


def kill_all() -> None:
    """For a runner that has to end at once."""
    for session in list(_sessions):
        with suppress(OSError):
            os.killpg(session, signal.SIGKILL)


class _Output:
    """Drains a pipe, and keeps its start, or else its end and when the last lines began."""

    def __init__(self, pipe: IO[bytes] | None, limit: int, *, tail: bool) -> None:
        self._data, self.cut, self._tail = bytearray(), False, tail
        self._times = deque[datetime](maxlen=TIMED_LINES)
        self._reader = threading.Thread(target=self._drain, args=(pipe, limit), daemon=True)
        self._reader.start()

    def closed(self) -> bool:
        self._reader.join(GRACE_SECONDS)
        return not self._reader.is_alive()

    def text(self) -> str:
        text = self._data.decode(errors="replace")
        if not self.cut:
            return text
        # The line at the cut goes too, since it could hold part of a secret, which redaction would not know.
        return "[cut]\n" + text.partition("\n")[2] if self._tail else text[:-200] + CUT_MARK

    def times(self) -> list[datetime]:
        return list(self._times)[-1 - self._data.count(b"\n", 0, -1) :]

    def _drain(self, pipe: IO[bytes], limit: int) -> None:
        with pipe:
            while chunk := pipe.read(65536):
                if self._tail:
                    begun = chunk.count(b"\n", 0, -1) + (not self._data or self._data.endswith(b"\n"))
                    self._times += [datetime.now(UTC)] * begun
                self._data += chunk
                if len(self._data) > limit:
                    self.cut = True
                    del self._data[slice(-limit) if self._tail else slice(limit, None)]


class ProcessGroup:
    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        stdin: str = "",
        cwd: Path | None = None,
        pipes: tuple[int, int] | None = None,
        stdout_bytes: int = STDOUT_BYTES,
    ) -> None:
        """`pipes` are its standard input and output, for a caller that talks to it."""
        self._mark, self._elders = secrets.token_hex(8), set(psutil.pids())
        with tempfile.TemporaryFile() as source:
            source.write(stdin.encode())
            source.seek(0)
            self._child = subprocess.Popen(
                argv,
                env={**env, _MARK: self._mark},
                cwd=cwd,
                stdin=pipes[0] if pipes else source,
                stdout=pipes[1] if pipes else subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        self._stdout = _Output(self._child.stdout or io.BytesIO(), stdout_bytes, tail=False)
        self._stderr = _Output(self._child.stderr, STDERR_BYTES, tail=True)
        self._known: set[psutil.Process] = set()
        self._cleanup: Cleanup = "exited"
        self._stopper: threading.Thread | None = None
        self._out_of_time = False
        self.exited, self.exited_at = threading.Event(), math.inf
        threading.Thread(target=self._wait, daemon=True).start()

    @property
    def stdout_cut(self) -> bool:
        return self._stdout.cut

    def stop(self, *, out_of_time: bool = False) -> None:
        """Begin to end whatever is left of it. `facts` waits for that."""
        if self._stopper is None:
            self._out_of_time = out_of_time and not self.exited.is_set()
            self._stopper = threading.Thread(target=self._end_tree)
            self._stopper.start()

    def facts(self) -> ProcessFacts:
        self.stop()
        assert self._stopper
        self._stopper.join()
        self.exited.wait(GRACE_SECONDS)
        # Whatever still holds a pipe is of this tree, although it could not be found.
        closed = self._stdout.closed() and self._stderr.closed()
        return ProcessFacts(
            exit_code=self._child.returncode,
            cleanup=self._cleanup if closed else "leaked",
            stopped=self._out_of_time,
            stdout=self._stdout.text(),
            stdout_cut=self._stdout.cut,
            stderr=self._stderr.text(),
            stderr_times=self._stderr.times(),
        )

    def listens_on_tcp(self) -> bool:
        """Whether anything of it has a TCP port open, or cannot be seen not to."""
        for process in self._tree():
            try:
                if any(connection.status == psutil.CONN_LISTEN for connection in process.net_connections("tcp")):
                    return True
            except psutil.AccessDenied:
                return True
            except psutil.NoSuchProcess:
                continue
        return False

    def _wait(self) -> None:
        _sessions.add(self._child.pid)
        self._child.wait()
        self.exited_at = time.monotonic()
        _sessions.discard(self._child.pid)
        self.exited.set()

    def _end_tree(self) -> None:
        if not (tree := self._tree()):
            return
        self._cleanup = "terminated"
        for process in tree:
            with suppress(psutil.Error):
                # bubblewrap would take its whole sandbox down at once, with no grace.
                if process.name() != "bwrap":
                    process.terminate()
        if self._empties(GRACE_SECONDS, None):
            return
        self._cleanup = "killed" if self._empties(2, signal.SIGKILL) else "leaked"

    def _empties(self, seconds: float, sending: signal.Signals | None) -> bool:
        limit, pause = time.monotonic() + seconds, 0.002
        while tree := self._tree():
            if time.monotonic() >= limit:
                return False
            for process in tree if sending else ():
                with suppress(psutil.Error):
                    process.send_signal(sending or 0)
            time.sleep(pause)
            pause = min(pause * 2, 0.03)
        return True

    def _tree(self) -> list[psutil.Process]:
        """The living processes of its session, those that carry its mark, and their descendants."""
        parents = {}
        for pid in set(psutil.pids()) - self._elders:
            with suppress(psutil.Error, OSError):
                if (session := os.getsid(pid)) != self._child.pid and session in _sessions:
                    continue
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    parents[process] = process.ppid()
                    if session == self._child.pid or process.environ().get(_MARK) == self._mark:
                        self._known.add(process)
        while True:
            tree = [process for process in parents if process in self._known]
            pids = {process.pid for process in tree}
            if not (children := {process for process, parent in parents.items() if parent in pids} - self._known):
                return tree
            self._known |= children
