"""One call of a bound function: the door decides, this process runs what it is told to, and the door answers."""

import asyncio
import atexit
import json
import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from door.messages.functions import Word
from sealing.errors import UnavailableError, WorlddoorError
from worlddoor.functions import bodies
from worlddoor.functions.bodies import Body, Ending
from worlddoor.functions.connection import Connection


class ToolError(WorlddoorError):
    """A bound function's call was refused, or a fault, stub, fake or sandbox failed it. The text is for a model."""

    def __init__(self, tool: str, status: int, body: Any, headers: Mapping[str, str]) -> None:
        super().__init__(tool, status, body, headers)
        self.tool, self.status, self.body, self.headers = tool, status, body, headers

    def __str__(self) -> str:
        text = self.body if isinstance(self.body, str) else json.dumps(self.body, ensure_ascii=False)
        wait = f" (Retry-After: {self.headers['retry-after']})" if "retry-after" in self.headers else ""
        return f"{self.tool} failed with status {self.status}{wait}" + ("" if self.body is None else f": {text}")


class Call:
    def __init__(self, connection: Connection, name: str, body: Body, others: Mapping[str, Callable[..., Any]]) -> None:
        """`others` are the functions that an actor's step may ask for."""
        self._connection, self._name, self._body, self._others = connection, name, body, others
        self._own_ending = Ending()
        self._answer: dict[str, Any] = {}

    def run(self, start: Callable[[], None]) -> Any:
        """`start` opens the connection."""
        try:
            start()
            self._obey(None)
        finally:
            self._close(None)
        return self._outcome()

    async def run_async(self, start: Callable[[], None]) -> Any:
        """As `run`. A body runs in the caller's own task, and the talking is done in a thread."""
        # Not one of asyncio's own few threads, which a handful of delayed calls would use up.
        loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1)
        try:
            await loop.run_in_executor(thread, start)
            while body := await loop.run_in_executor(thread, self._next):
                await loop.run_in_executor(thread, self._report, body, await bodies.run_async(body))
        except BaseException:
            self._connection.hang_up()
            thread.submit(self._connection.close)
            raise
        finally:
            thread.shutdown(wait=False)
        self._close(loop)
        return self._outcome()

    def _obey(self, loop: asyncio.AbstractEventLoop | None) -> None:
        while body := self._next():
            self._report(body, bodies.run(body, loop))

    def _next(self) -> Body | None:
        """What the door wants run. None once it has answered, or has ended."""
        while True:
            word, message = self._connection.hear()
            if word != Word.RUN:
                self._answer = self._answer or message
                return None
            if "arguments" not in message:
                return self._body
            if other := self._others.get(message["name"]):
                return partial(other, **message["arguments"])
            self._connection.say(Word.MISSING)
            cause = f"an actor's step calls {message['name']}. Give it to the same bind_tools as {self._name}."
            warnings.warn(cause, RuntimeWarning, stacklevel=1)

    def _report(self, body: Body, ending: Ending) -> None:
        if body is self._body:
            self._own_ending = ending
        self._connection.say(*ending.report())

    def _close(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """Unless a fault holds the call. Then the caller has its error now, and the body runs later, in a thread."""
        if not self._answer.get("held"):
            return self._connection.close()

        def run_late() -> None:
            # No one is waiting to be told of a failure, and the row shows it.
            with closing(self._connection), suppress(UnavailableError, CancelledError, TimeoutError):
                self._obey(loop)
            atexit.unregister(hurry)

        def hurry() -> None:
            self._connection.say(Word.EXITING)
            thread.join()

        thread = threading.Thread(target=copy_context().run, args=[run_late], daemon=True)
        atexit.register(hurry)
        thread.start()

    def _outcome(self) -> Any:
        answer = self._answer
        if answer.get("own"):
            if self._own_ending.error is not None:
                raise self._own_ending.error
            return self._own_ending.value
        body = answer["body"] or None
        with suppress(ValueError, RecursionError):
            body = json.loads(answer["body"])
        if not 200 <= answer["status"] < 300:
            raise ToolError(self._name, answer["status"], body, answer["headers"])
        return body
