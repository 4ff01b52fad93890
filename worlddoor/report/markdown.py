"""A comparison as Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterable, Iterator

from worlddoor.report.comparison import Change, Comparison, Kind
from worlddoor.report.text import cut, printable

MAX_CHARACTERS = 60_000
"""GitHub refuses a comment of more than 65,536."""
MAX_TEXT_CHARACTERS = 500


def of(comparison: Comparison) -> str:
    changes = [change for change in comparison.changes if change.kind is not Kind.UNCHANGED]
    blocks = [f"### worlddoor: {comparison.headline}", *comparison.notes()]
    blocks += [f"Of {label}: {_code(problem)}" for label, problem in comparison.problems()]
    rows = list(_fitting(map(_row, changes), MAX_CHARACTERS // 3))
    details = list(_fitting((_details(change) for change in changes if change.details), MAX_CHARACTERS // 2))
    if rows:
        blocks.append("\n".join(["| change | scenario | old | new | p |", "| --- | --- | --: | --: | --: |", *rows]))
    blocks += details
    if len(rows) < len(changes) or len(details) < sum(bool(change.details) for change in changes):
        blocks.append("There is more than fits here. The output of `worlddoor compare` has all of it.")
    return "\n\n".join(blocks) + "\n"


def _row(change: Change) -> str:
    kind = f"**{change.kind}**" if change.kind is Kind.REGRESSED else change.kind
    # A table is split at each bar first, even inside code. The other escape keeps a backslash from undoing that one.
    name = _code(change.scenario.replace("\\|", "\\x5c|")).replace("|", "\\|")
    return f"| {' | '.join([kind, name, *change.cells()])} |"


def _details(change: Change) -> str:
    lines = (f"- {label}: {_code(text)}" for label, text in change.details)
    return "\n".join([f"**{change.kind.capitalize()}:** {_code(change.scenario)}", "", *lines])


def _fitting(texts: Iterable[str], room: int) -> Iterator[str]:
    for text in texts:
        if (room := room - len(text) - 2) < 0:
            return
        yield text


def _code(text: str) -> str:
    """Only in a code span is text safe from links, HTML and @mentions."""
    text = printable(cut(text, MAX_TEXT_CHARACTERS))
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
