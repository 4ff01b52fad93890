"""Messages and exit statuses. Control characters are escaped, since text may come from an agent or a world."""

import io
import os
import sys
import traceback
from typing import Any

import click

from sealing.errors import EvidenceError, UnavailableError, WorlddoorError
from worlddoor.exit_status import Exit as Exit
from worlddoor.report.text import printable


def say(text: str = "") -> None:
    click.echo(printable(text, keep="\n"))


def warn(text: str) -> None:
    click.echo(f"warning: {printable(text)}", err=True)


def complain(text: str) -> None:
    for line in text.split("\n"):
        click.echo(f"error: {printable(line)}", err=True)


def explain(error: Exception) -> tuple[Exit, str]:
    """Print why a command cannot go on. Returns its exit status, and what was said."""
    if isinstance(error, click.ClickException):
        error.show()
        return Exit.BAD_INPUT, error.format_message()
    if isinstance(error, click.Abort):
        return Exit.NO_VERDICT, "interrupted"
    status, message = Exit.BAD_INPUT, str(error)
    if isinstance(error, EvidenceError | UnavailableError):
        status = Exit.NO_VERDICT
    elif isinstance(error, OSError) and error.filename:
        message = f"{os.fsdecode(error.filename)}: {error.strerror}"
    elif isinstance(error, UnicodeEncodeError):
        message = f"an argument, a setting or the output cannot be written as {error.encoding}"
    elif not isinstance(error, WorlddoorError | OSError):
        # Python would exit with 1, which means that the agent failed.
        traceback.print_exception(error)
        return Exit.NO_VERDICT, f"a bug in worlddoor: {error!r}"
    complain(message)
    return status, message


class _Unfailing(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def never_fail(name: str) -> None:
    """Keep a closed pipe, a lost terminal or a narrow encoding of `stdout` or `stderr` from changing a verdict."""
    if (stream := getattr(sys, name)) is getattr(sys, f"__{name}__"):
        raw = _Unfailing(stream.fileno(), "w", closefd=False) if stream else _Unfailing(os.devnull, "w")
        encoding = stream.encoding if stream else "utf-8"
        setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True))
