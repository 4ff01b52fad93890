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
from worlddoor.exit_status import Exit
from worlddoor.report import changes
from worlddoor.report.comparison import Comparison, Kind
from worlddoor.report.rates import Rate, percent
from worlddoor.report.summary import GRADED, UNGRADED, ScenarioTrials, Summary
from worlddoor.report.text import cut, printable, tail

MAX_CHARACTERS = 750
MAX_LINES = 12
"""The most lines shown of a list that the agent or the world could make very long."""

_PIPED_WIDTH = 200
_BY_A_WORKER = "failed by a worker"
_STYLES = {
    "passed": "green",
    "completed": "green",
    "committed": "cyan",
    "failed": "red",
    _BY_A_WORKER: "red",
    "refused": "red",
    "crashed": "red",
    "no_calls": "dim",
    "regressed": "red",
    "mended": "green",
    "new": "cyan",
    "gone": "dim",
}
_STATUS_STYLES = {Exit.FINE: "green", Exit.FAILED: "red"}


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
    if not result.scenario.isascii():  # a bundle's name has lost those letters
        heading.append_text(_text(f" ({result.scenario})"))
    passed, open_checks = result.verdict is Verdict.PASSED, [c for c in result.checks if c.result != "passed"]
    reason, open_rules = result.reason, [rule for rule in result.rules if rule.result != "passed"]
    repeated_below = any(reason == f"{notice.code}: {notice.detail}" for notice in result.notices)
    repeated_below |= any(reason.startswith(f"the check {check.id} ") for check in open_checks)
    repeated_below |= any(reason.startswith(f"the rule {rule.id} ") for rule in open_rules)
    sections = {
        "reason": [] if passed or repeated_below else [_text(reason)],
        "checks": [_line(check.result, f"{check.id} ({check.subject}): {check.reason}") for check in open_checks],
        "rules": [_line(rule.result, f"{rule.id}: {rule.reason}") for rule in open_rules],
        "notices": [_line(notice.code, " ".join(notice.detail.split())) for notice in result.notices],
        "workers": list(_workers(result)),
        "changes": list(_changes(result)),
        "state": [] if passed else list(map(_text, changes.of_state(result, MAX_LINES))),
        "stderr": list(_crashes(result)),
    }
    return _labelled(heading, sections.items())


def _labelled(heading: Text, sections: Iterable[tuple[str, Sequence[Text]]]) -> RenderableType:
    grid = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, lines in sections:
        if lines:
            grid.add_row(label, Group(*lines))
    return _Trimmed(Group(heading, Padding(grid, (0, 0, 0, 2), expand=False))) if grid.rows else heading


def summary(summary: Summary) -> RenderableType:
    """A row for each scenario, what needs saying of the run, and last its verdict."""
    ks, tallies = summary.shown_ks(), summary.tallies()
    headings = [*GRADED, "pass rate", *(["95% interval"] if ks else []), *(f"pass^{k}" for k in ks)]
    numbers = (Column(name, justify="right", no_wrap=True) for name in headings)
    table = Table(
        Column("scenario", overflow="fold"), *numbers, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0)
    )
    for tally in tallies:
        counts = (Text(str(tally.counts[v]), _style(v) if tally.counts[v] else "dim") for v in GRADED)
        first, *others = (_percent(tally.rate.pass_hat(k)) for k in (1, *ks))
        table.add_row(_scenario(tally), *counts, first, *([_interval(tally.rate)] if ks else []), *others)
    gated = (_text(f"{t.scenario}: {t.reason}") for t in tallies if t.reason and t.status)
    notes = (Text(printable(note, keep="\n"), "yellow") for note in _notes(summary))
    rows: list[RenderableType] = [table, Text()] if tallies else []
    return _Trimmed(Group(*rows, *gated, *notes, _headline(summary.headline, summary.exit_status)))


def comparison(comparison: Comparison) -> RenderableType:
    """Each scenario that changed, with why, and last the answer."""
    parts = []
    for change in comparison.changes:
        if change.kind is not Kind.UNCHANGED:
            old, new, p_value = change.cells()
            rates = f"{old}, now {new}" if change.old and change.new else new if change.new else old
            heading = _line(change.kind, change.scenario)
            heading.stylize("bold")
            heading.append(f": passed {rates}" + (f" (p: {p_value})" if p_value else ""))
            parts.append(_labelled(heading, [(label, [_text(text)]) for label, text in change.details]))
    problems = (Text(printable(f"Of {label}: {text}", keep="\n"), "yellow") for label, text in comparison.problems())
    ending = [*problems, *map(Text, comparison.notes()), _headline(comparison.headline, comparison.exit_status)]
    return Group(*parts, *([Text()] if parts else []), *ending)


def _headline(text: str, status: Exit) -> Text:
    return Text(text, f"bold {_STATUS_STYLES.get(status, 'yellow')}")


def _notes(summary: Summary) -> Iterator[str]:
    if summary.problem:
        yield summary.problem
    if summary.exit_status is Exit.FAILED and not summary.any_call:
        yield f"No call came through the door. Do the agent's tools use {AGENT_ENV}, or come from `bind_tools`?"
    if failures := sum(entry.worker_failed for entry in summary.entries):
        effect = "count as failed" if summary.gate.strict_workers else "count only with --strict-workers"
        yield f"Trials in which a worker crashed or failed a check: {failures:,}. These {effect}."
    if retried := sum(len(entry.earlier) for entry in summary.entries):
        yield f"Attempts that the harness failed, and that were tried again: {retried:,}. These do not count."


def _scenario(tally: ScenarioTrials) -> Text:
    """Ungraded trials go under the name: a column for each verdict would not fit in 80 characters."""
    counts = {**{verdict.value: tally.counts[verdict] for verdict in UNGRADED}, "not begun": tally.unplayed}
    counts[_BY_A_WORKER] = tally.rate.passed - tally.gated_rate.passed
    return Text("\n").join([_text(tally.scenario), *(Text(f"  {n} {w}", _style(w)) for w, n in counts.items() if n)])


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
    return Text("-", "dim") if share is None else Text(percent(share))


def _interval(rate: Rate) -> Text:
    return Text(" to ".join(map(percent, ends))) if (ends := rate.interval()) else Text("-", "dim")


def _line(word: str, text: str) -> Text:
    return Text.assemble(_word(word), " ", _text(text))


def _word(word: str) -> Text:
    return Text(printable(word), _style(word))


def _style(word: str) -> str:
    return _STYLES.get(word, "yellow")


def _text(text: str) -> Text:
    return Text(printable(cut(text, MAX_CHARACTERS)))
