"""Trials, summaries and tables for the terminal. No text in them is ever read as rich's markup."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from door.callers import AGENT
from sealing.config.contract import AGENT_ENV
from sealing.formats.results import Result, Verdict
from worlddoor.report import changes
from worlddoor.report.summary import GRADED, UNGRADED, ScenarioTrials, Summary
from worlddoor.report.text import cut, printable, tail

MAX_CHARACTERS = 750
MAX_LINES = 12
"""The most lines shown of a list that the agent or the world could make very long."""

_PIPED_WIDTH = 200
_STYLES = {
    "passed": "green",
    "completed": "green",
    "committed": "cyan",
    "failed": "red",
    "refused": "red",
    "crashed": "red",
    "no_calls": "dim",
}


@dataclass(frozen=True)
class _Trimmed:
    """Renders without the trailing spaces that rich adds to each line of a table."""

    renderable: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segments in console.render_lines(self.renderable, options, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            yield line


def console(*, stderr: bool = False) -> Console:
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=_PIPED_WIDTH if piped else None)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(*(Column(name, overflow="fold") for name in headings), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*("" if cell is None else printable(str(cell)) for cell in row))
    console().print(_Trimmed(grid))


def trial(name: str, result: Result) -> RenderableType:
    """Show only what needs attention, so that a plain pass is one line. The HTML page has the rest."""
    heading = Text.assemble(_word(result.verdict), " ", _text(name), style="bold")
    passed, open_checks = result.verdict is Verdict.PASSED, [c for c in result.checks if c.result != "passed"]
    reason = result.reason
    repeated_below = any(reason == f"{notice.code}: {notice.detail}" for notice in result.notices)
    repeated_below |= any(reason.startswith(f"the check {check.id} ") for check in open_checks)
    sections = {
        "reason": [] if passed or repeated_below else [_text(reason)],
        "checks": [_line(check.result, f"{check.id} ({check.subject}): {check.reason}") for check in open_checks],
        "notices": [_line(notice.code, " ".join(notice.detail.split())) for notice in result.notices],
        "workers": list(_workers(result)),
        "changes": list(_changes(result)),
        "state": [] if passed else list(map(_text, changes.of_state(result, MAX_LINES))),
        "stderr": list(_crashes(result)),
    }
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, lines in sections.items():
        if lines:
            grid.add_row(label, Group(*lines))
    return _Trimmed(Group(heading, Padding(grid, (0, 0, 0, 2), expand=False))) if grid.rows else heading


def summary(summary: Summary) -> RenderableType:
    ks = summary.shown_ks()
    numbers = (
        Column(name, justify="right", no_wrap=True) for name in (*GRADED, "pass rate", *(f"pass^{k}" for k in ks))
    )
    table = Table(
        Column("scenario", overflow="fold"), *numbers, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0)
    )
    for tally in summary.tallies():
        counts = (Text(str(tally.counts[v]), _style(v) if tally.counts[v] else "dim") for v in GRADED)
        table.add_row(_scenario(tally), *counts, *(_percent(tally.pass_hat(k)) for k in (1, *ks)))
    notes = [Text(summary.problem, "yellow")] if summary.problem else []
    if summary.exit_status == 1 and not summary.any_call:
        notes.append(Text(f"No call came through the door. Do the agent's tools use {AGENT_ENV}?", "yellow"))
    if failures := sum(entry.worker_failed for entry in summary.entries):
        effect = "fail the run" if summary.strict_workers else "count only with --strict-workers"
        notes.append(
            Text(f"Trials in which a worker crashed or failed a check: {failures:,}. These {effect}.", "yellow")
        )
    return _Trimmed(Group(table, *notes))


def _scenario(tally: ScenarioTrials) -> Text:
    """Ungraded trials go under the name: a column for each verdict would not fit in 80 characters."""
    ungraded = (Text(f"  {tally.counts[v]} {v}", _style(v)) for v in UNGRADED if tally.counts[v])
    return Text("\n").join([_text(tally.scenario), *ungraded])


def _workers(result: Result) -> Iterator[Text]:
    for id, worker in result.workers.items():
        cleanup = f", cleanup: {worker.cleanup}" if worker.cleanup in ("killed", "leaked") else ""
        if cleanup or worker.status not in ("completed", "no_calls"):
            yield Text.assemble(_text(f"{id} "), _word(worker.status), cleanup)


def _changes(result: Result) -> Iterator[Text]:
    for caller, made in result.changes.items():
        lines = (line for line in changes.of_caller(made, result.tools) if line.kind != "no change")
        yield from _first_lines([Text.assemble(_text(f"{caller} "), _line(line.kind, line.text)) for line in lines])


def _crashes(result: Result) -> Iterator[Text]:
    for name, process in result.processes.items():
        if process.crashed or (process.exit_code and name == str(AGENT)):
            yield _text(f"{name} ended with status {process.exit_code}")
            for line in process.stderr.splitlines()[-MAX_LINES:]:
                yield Text(printable(tail(line, MAX_CHARACTERS), keep="\t"), "dim")


def _first_lines(lines: list[Text]) -> list[Text]:
    more = len(lines) - MAX_LINES
    return lines if more <= 0 else [*lines[:MAX_LINES], Text(f"and {more:,} more in the bundle", "dim")]


def _percent(share: float | None) -> Text:
    if share is None:
        return Text("-", "dim")
    # One failure in a thousand trials must not round to 100%.
    return Text(">99%" if 0.99 < share < 1 else f"{share:.0%}")


def _line(word: str, text: str) -> Text:
    return Text.assemble(_word(word), " ", _text(text))


def _word(word: str) -> Text:
    return Text(printable(word), _style(word))


def _style(word: str) -> str:
    return _STYLES.get(word, "yellow")


def _text(text: str) -> Text:
    return Text(printable(cut(text, MAX_CHARACTERS)))
