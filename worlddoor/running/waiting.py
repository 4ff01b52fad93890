"""Waits that end when the trial does."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from door.outcomes import Status
from sealing.errors import WorlddoorError
from sealing.formats.records import Trial
from worlddoor.running.plan import RunContext

POLL_SECONDS = 0.2

T = TypeVar("T")


class Watch:
    """Follows an open trial. `on_news` gets the door's record of it, each time that is read again."""

    def __init__(
        self, run: RunContext, trial: Trial, seconds: float, on_news: Callable[[Trial], None] = lambda _: None
    ) -> None:
        self._run, self.trial, self._on_news = run, trial, on_news
        self._read_at = time.monotonic()
        self._limit = self._read_at + seconds

    @property
    def is_out_of_time(self) -> bool:
        return self.trial.status is Status.EXPIRED or time.monotonic() >= self._limit

    @property
    def is_cancelled(self) -> bool:
        return self.trial.status is Status.CANCELLED or self._run.cancelled.is_set()

    def is_over(self, *, afresh: bool = False) -> bool:
        if afresh or time.monotonic() >= min(self._read_at + POLL_SECONDS, self._limit):
            with suppress(WorlddoorError):  # an outage shows in the trial's notices
                self.trial = self._run.door.client.get_trial(self.trial.trial_id)
            self._read_at = time.monotonic()
            self._on_news(self.trial)
        return self.is_out_of_time or self.is_cancelled or self.trial.ended_at is not None

    def until(self, happens: Callable[[float], object]) -> bool:
        """False if the trial was over first. `happens` waits for up to so many seconds, as `Event.wait` does."""
        while not happens(min(POLL_SECONDS, max(self._limit - time.monotonic(), 0))):
            if self.is_over():
                return bool(happens(0))
        return True


def in_background(function: Callable[[], T]) -> Future[T]:
    """On a thread that can be left behind, so that a server which hangs cannot outlast Ctrl-C."""
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:  # noqa: BLE001 - `result` raises it again
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return outcome
