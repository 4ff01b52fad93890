"""Ctrl-C, SIGTERM and SIGHUP as a request to stop in good order. This module imports little, so it can start first."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from worlddoor.exit_status import Exit

STOP_SECONDS = 30
"""How long an interrupted run has to close its trials."""

cancelled = threading.Event()
"""Once it is set, trials that are under way are cancelled, and no more are begun."""

_last_acts: list[Callable[[], object]] = []


@contextmanager
def deferred() -> Iterator[None]:
    """In the block, a signal only sets `cancelled`."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        signals.append(signal.SIGHUP)
    last_resort = threading.Timer(STOP_SECONDS, _give_up)

    def cancel(*_: object) -> None:
        cancelled.set()
        with suppress(RuntimeError):  # on a second signal
            last_resort.start()

    cancelled.clear()
    earlier = {number: signal.signal(number, cancel) for number in signals}
    try:
        yield
    finally:
        last_resort.cancel()
        for number, handler in earlier.items():
            # Python takes a moment to exit, in which a signal would replace the status that the reports give.
            atexit.register(signal.signal, number, signal.SIG_IGN)
            signal.signal(number, handler)


@contextmanager
def before_giving_up(act: Callable[[], object]) -> Iterator[None]:
    """If the block outlasts `STOP_SECONDS` after a signal, another thread does this and then ends the process."""
    _last_acts.append(act)
    try:
        yield
    finally:
        _last_acts.remove(act)


def _give_up() -> None:
    """A thread that waits for a frozen database cannot be ended, and Python would wait for it."""
    with ExitStack() as acts:
        acts.callback(os._exit, Exit.NO_VERDICT)
        acts.callback(os.write, 2, b"error: interrupted, and the trials could not be closed in time\n")
        for act in list(_last_acts):
            acts.callback(act)
