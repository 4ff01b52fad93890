"""Runs a function's own body, plain or async, and says how it ended."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from door.messages.functions import Word
from sealing.errors import InputError
from worlddoor.functions import values

Body = Callable[[], Any]

_LOOP_SECONDS = 1  # for a loop to show that it is not blocked
_BODY_SECONDS = 60  # for a body on another thread's loop, which may stop for good


@dataclass(frozen=True, slots=True)
class Ending:
    value: Any = None
    error: Exception | None = None

    def report(self) -> tuple[Word, Any]:
        if self.error is None:
            return Word.RETURNED, values.result(self.value)
        return Word.RAISED, {"error": type(self.error).__name__, "detail": str(self.error)}


def run(body: Body, loop: asyncio.AbstractEventLoop | None = None) -> Ending:
    """Blocks. An async body goes to `loop`, another thread's, if that is free: its clients may work on no other."""
    if not inspect.iscoroutinefunction(body):
        try:
            return Ending(_finished(body()))
        except Exception as error:  # noqa: BLE001
            return Ending(error=error)
    if loop is None:
        with ThreadPoolExecutor(1) as thread:  # this one may be inside a loop already
            return thread.submit(copy_context().run, asyncio.run, run_async(body)).result()
    if _is_free(loop):
        return asyncio.run_coroutine_threadsafe(run_async(body), loop).result(_BODY_SECONDS)
    return asyncio.run(run_async(body))


async def run_async(body: Body) -> Ending:
    if not inspect.iscoroutinefunction(body):
        return run(body)
    try:
        return Ending(_finished(await body()))
    except Exception as error:  # noqa: BLE001
        return Ending(error=error)


def _is_free(loop: asyncio.AbstractEventLoop) -> bool:
    """It is not while its thread waits for this very body, on leaving `worlddoor.trial`."""
    awake = threading.Event()
    with suppress(RuntimeError):  # it has been closed
        loop.call_soon_threadsafe(awake.set)
    return loop.is_running() and awake.wait(_LOOP_SECONDS)


def _finished(value: Any) -> Any:
    """A function whose work is still to come has not committed, and that work would go unlogged."""
    if inspect.iscoroutine(value) or inspect.isgenerator(value) or inspect.isasyncgen(value):
        if inspect.iscoroutine(value):
            value.close()
        raise InputError(f"the function returned an unfinished {type(value).__name__}. Have it return the result.")
    return value
