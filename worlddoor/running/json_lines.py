"""A child process that holds one side of a conversation, as a JSON object on each line."""

import fcntl
import io
import json
import os
import select
import termios
from collections.abc import Callable
from contextlib import ExitStack

from door import values
from door.redaction import Redactor
from worlddoor.running.processes import ProcessGroup

MESSAGE_BYTES = 8 * 1024 * 1024
UNBUFFERED = {"PYTHONUNBUFFERED": "1"}
"""On a pipe, Python would keep a printed line to itself, and both sides would wait."""

_QUOTED_CHARACTERS = 200
_READ_POLL_SECONDS = 0.002


class StrayLineError(ValueError):
    """Its text follows the name of whoever printed the line."""


def quoted(data: bytes, redactor: Redactor) -> str:
    """The start of some output, for a message. Redacted first, since the cut could fall inside a secret."""
    text = redactor.text(data.decode(errors="replace")).strip()
    return text[:_QUOTED_CHARACTERS] + "…" * (len(text) > _QUOTED_CHARACTERS)


class JsonLines:
    """Nothing here blocks for longer than it is asked to, whether or not the child reads or writes."""

    def __init__(
        self, role: str, start: Callable[[tuple[int, int]], ProcessGroup], redactor: Redactor, cleanup: ExitStack
    ) -> None:
        """`role` is the child's. `start` starts it with these as its standard input and output."""
        self._role, self._redactor = role, redactor
        (its_input, to_child), (from_child, its_output) = os.pipe(), os.pipe()
        self._input = cleanup.enter_context(io.FileIO(to_child, "w"))
        self._output = cleanup.enter_context(io.FileIO(from_child))
        os.set_blocking(to_child, False)
        os.set_blocking(from_child, False)
        with io.FileIO(its_input), io.FileIO(its_output, "w"):
            self.process = start((its_input, its_output))
        self._unsent, self._unread, self._has_ended = bytearray(), bytearray(), False
        self._has_begun_line = False

    def begin_line(self) -> None:
        """Send the next message's first byte ahead, which tells the child nothing, for `is_reading` to watch."""
        self._unsent += b"{"
        self._has_begun_line = True

    def is_reading(self, seconds: float) -> bool:
        """Whether it has taken all that it was sent, or is ready without that."""
        if self.is_ready(min(seconds, _READ_POLL_SECONDS)) or self._input.closed:
            return True
        return not self._unsent and not any(fcntl.ioctl(self._input, termios.FIONREAD, bytes(4)))

    def send(self, content: str) -> None:
        """The other side's message. It goes out during `is_ready`."""
        role = "user" if self._role == "assistant" else "assistant"
        # In ASCII, so that no reader can mistake the encoding, or find a line break in U+2028.
        line = json.dumps({"role": role, "content": content}).encode() + b"\n"
        self._unsent += line[1:] if self._has_begun_line else line
        self._has_begun_line = False

    def close_input(self) -> None:
        self._input.close()

    def is_ready(self, seconds: float) -> bool:
        """Whether it has written a line, or has exited."""
        if not self._has_line():
            had_exited = self.process.exited.is_set()
            self._await_pipes(0 if had_exited else seconds)
            self._write()
            # Not at the end of its output: a child of its own may hold that open.
            self._has_ended = not self._read() and had_exited
        return self._has_line() or self._has_ended

    def receive(self) -> str | None:
        """Once it is ready: its message, or None if it has exited."""
        line, _, rest = self._unread.partition(b"\n")
        self._unread = rest.lstrip()
        if not line:
            return None
        if len(line) > MESSAGE_BYTES:
            raise StrayLineError(f"printed a line of more than {MESSAGE_BYTES // 2**20} MiB")
        try:
            message = values.parse(bytes(line))
        except ValueError:
            message = None
        match message:
            case {"role": self._role, "content": str(content)}:
                return content
        raise StrayLineError(
            f"printed a line that is no message: {quoted(bytes(line), self._redactor)}. Each line of standard output"
            f' must be JSON, {{"role": "{self._role}", "content": "…"}}. Print anything else to standard error'
        )

    def _has_line(self) -> bool:
        return b"\n" in self._unread or len(self._unread) > MESSAGE_BYTES

    def _await_pipes(self, seconds: float) -> None:
        if self._output.closed:
            self.process.exited.wait(seconds)
            return
        pipes = select.poll()
        pipes.register(self._output, select.POLLIN)
        if self._unsent and not self._input.closed:
            pipes.register(self._input, select.POLLOUT)
        pipes.poll(seconds * 1000)

    def _write(self) -> None:
        try:
            if self._unsent and not self._input.closed:
                del self._unsent[: self._input.write(self._unsent) or 0]
        except BrokenPipeError:
            self._input.close()

    def _read(self) -> bool:
        chunk = None if self._output.closed else self._output.read(1024 * 1024)
        if chunk:
            self._unread += chunk if self._unread else chunk.lstrip()
        elif chunk is not None:
            self._output.close()
        return bool(chunk)
