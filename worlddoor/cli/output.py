"""How commands speak. Whatever came from a file, an agent or a world is printed as text."""

import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

import click

from worlddoor.report.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_PIPED_WIDTH = 200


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


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=_PIPED_WIDTH if piped else None)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Column, Table

    from worlddoor.report.terminal import Trimmed

    grid = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*("" if cell is None else printable(str(cell)) for cell in row))
    console().print(Trimmed(grid))
