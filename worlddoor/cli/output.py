"""Exit statuses and messages. Control characters are escaped, since text may come from an agent or a world."""

from enum import IntEnum

import click

from worlddoor.report.text import printable


class Exit(IntEnum):
    FINE = 0
    FAILED = 1
    BAD_INPUT = 2
    NO_VERDICT = 3


def say(text: str = "") -> None:
    click.echo(printable(text, keep="\n"))


def warn(text: str) -> None:
    click.echo(f"warning: {printable(text)}", err=True)


def complain(text: str) -> None:
    for line in text.split("\n"):
        click.echo(f"error: {printable(line)}", err=True)
