"""`compare`: offline, with no database."""

from pathlib import Path

import click

from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit
from worlddoor.files import writing
from worlddoor.report import markdown, saved_runs, terminal
from worlddoor.report.comparison import Comparison


@click.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.option("--markdown", "file", type=PATH, metavar="FILE", help="Also write it as Markdown, for a pull request.")
def compare(old: Path, new: Path, file: Path | None) -> Exit:
    """Say whether the agent got worse between two runs, and exit with 1 if so. OLD and NEW are their folders."""
    latest = saved_runs.read([new])
    comparison = Comparison(saved_runs.read([old], latest.gate), latest)
    if file:
        with writing(file) as draft:
            draft.write_text(markdown.of(comparison), encoding="utf-8")
    terminal.console().print(terminal.comparison(comparison))
    return comparison.exit_status
