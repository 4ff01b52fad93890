"""Calls whose caller has had a timeout already, and that a `commit_after_timeout` fault sends on later."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from proxy.pipeline.admitting import AdmittedCall
from proxy.pipeline.traffic import Traffic
from proxy.store.recorder import Recorder
from sealing.errors import UnavailableError

# The store is asked, since another replica may be the one that closes the trial.
_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 5


class LateCalls:
    def __init__(self, recorder: Recorder, traffic: Traffic, send: Callable[[AdmittedCall], Awaitable[object]]) -> None:
        self._recorder, self._traffic, self._send = recorder, traffic, send
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing = False

    def add(self, admitted: AdmittedCall, seconds: float) -> None:
        self._tasks.add(task := asyncio.create_task(self._send_later(admitted, time.monotonic() + seconds)))
        task.add_done_callback(self._tasks.discard)
        admitted.incoming.held = task

    async def close(self) -> None:
        """Send them all now. One that does not settle in time stays `pending`, and so ends as `unknown`."""
        self._closing = True
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._tasks), _DRAIN_SECONDS)

    async def _send_later(self, admitted: AdmittedCall, due: float) -> None:
        with self._traffic:
            while not (self._closing or admitted.incoming.is_due) and (left := due - time.monotonic()) > 0:
                await asyncio.sleep(min(left, _POLL_SECONDS))
                with suppress(UnavailableError):
                    if await self._recorder.is_released(admitted.row.id):
                        break
            await self._send(admitted)
