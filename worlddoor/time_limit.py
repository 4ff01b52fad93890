"""Runs a user's regular expression or Python check in a child process, which can be killed if it is too slow.

A thread would not do: it cannot be stopped, and `re` holds up every other thread while it searches. Children are kept
for the next job, and this module imports little, so that a child starts fast.
"""

import atexit
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from sealing.errors import InputError

VARIABLE, DEFAULT_SECONDS = "WORLDDOOR_CHECK_SECONDS", 10

_START_SECONDS = 60
_SECONDS_AFTER_CANCEL = 3
_MAIN = "import sys; sys.path[:] = sys.argv[2:]; import worlddoor.time_limit as own; own.serve(int(sys.argv[1]))"

T = TypeVar("T")


class UnfinishedError(Exception):
    """The job gave no answer. The message says why, and what to do about it."""


def seconds() -> float:
    with suppress(ValueError):
        if 0 < (limit := float(os.environ.get(VARIABLE) or DEFAULT_SECONDS)) <= 24 * 3600:
            return limit
    raise InputError(f"{VARIABLE}: should be a number of seconds, above 0 and up to a day")


def match_end(pattern: str, text: str) -> int | None:
    """A job: where the first match ends."""
    found = re.search(pattern, text)
    return found.end() if found else None


class TimeLimit:
    """Runs one trial's jobs. Once the run is cancelled, the remaining jobs get only a few seconds in total."""

    def __init__(self, cancelled: threading.Event | None = None) -> None:
        self._cancelled, self._cancel_deadline = cancelled or threading.Event(), math.inf

    def run(self, job: Callable[..., T], *arguments: Any) -> T:
        """The job and its arguments must be picklable. Raises UnfinishedError."""
        limit = seconds()
        self._check_cancelled()
        child = _Child.take()
        try:
            child.pipe.send((os.getcwd(), dict(os.environ), sys.path, limit))  # noqa: PTH109
            child.pipe.send((job, arguments))
            # The child's start and imports are not the job's time.
            self._receive(child, _START_SECONDS)
            answer: T = self._receive(child, limit)
        except BaseException as error:
            child.end()
            if isinstance(error, EOFError | OSError):
                raise UnfinishedError(f"it ended its process, with status {child.process.returncode}") from error
            raise
        _Child.idle.append(child)
        return answer

    def _receive(self, child: "_Child", limit: float) -> Any:
        deadline = time.monotonic() + limit
        while not child.pipe.poll(0.05):
            self._check_cancelled()
            if time.monotonic() >= deadline:
                raise UnfinishedError(f"it did not finish in {limit:g} s. Make it simpler, or raise {VARIABLE}")
        return child.pipe.recv()

    def _check_cancelled(self) -> None:
        if self._cancelled.is_set():
            self._cancel_deadline = min(self._cancel_deadline, time.monotonic() + _SECONDS_AFTER_CANCEL)
            if time.monotonic() >= self._cancel_deadline:
                raise UnfinishedError("the run was interrupted before it finished")


class _Child:
    idle: "list[_Child]" = []  # noqa: RUF012

    def __init__(self) -> None:
        self.pipe, far_end = Pipe()
        with far_end:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _MAIN, str(far_end.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                start_new_session=True,
            )

    @classmethod
    def take(cls) -> "_Child":
        with suppress(IndexError):
            while (child := cls.idle.pop()).process.poll() is not None:
                child.pipe.close()
            return child
        return cls()

    def end(self) -> None:
        self.pipe.close()
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@atexit.register
def _end_idle() -> None:
    while _Child.idle:
        _Child.idle.pop().end()


def serve(descriptor: int) -> None:
    """The child's main loop. Each job runs in the parent's current folder and environment."""
    pipe = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        while True:
            folder, environment, sys.path[:], limit = pipe.recv()
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            job, arguments = pipe.recv()
            pipe.send(None)
            # Ends this process if the parent was killed and cannot.
            signal.setitimer(signal.ITIMER_REAL, limit + 5)
            answer = job(*arguments)
            signal.setitimer(signal.ITIMER_REAL, 0)
            sys.stdout.flush()
            pipe.send(answer)
