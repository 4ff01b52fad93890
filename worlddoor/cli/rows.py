"""The action log as a table, as JSON lines and as CSV."""

import csv
import json
import sys
from collections.abc import Iterable
from datetime import datetime
from itertools import chain, islice
from typing import Any

from sealing.formats.records import Row
from worlddoor.cli.output import say
from worlddoor.report import terminal
from worlddoor.report.text import cut, printable

Rows = Iterable[dict[str, Any]]

_HEADINGS = ("id", "time", "caller", "tool", "request", "outcome", "status", "why")
_WIDTHS = (5, 8, 20, 20, 30, 10, 6, 0)
_PAGE = 1000
_FORMULA_STARTS = tuple("=+-@")


def as_table(rows: Rows, *, live: bool = False) -> None:
    """Columns are measured a page at a time, so that a long log starts to print early. `live` uses fixed widths."""
    lines = map(_table_row, rows)
    if live:
        for line in chain([_HEADINGS], lines):
            say("  ".join(printable(str(cell or "")).ljust(width) for cell, width in zip(line, _WIDTHS, strict=True)))
    else:
        terminal.print_table(_HEADINGS, islice(lines, _PAGE))
        while page := list(islice(lines, _PAGE)):
            terminal.print_table(_HEADINGS, page)


def as_jsonl(rows: Rows) -> None:
    for row in rows:
        print(json.dumps(row), flush=True)


def as_csv(rows: Rows) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(Row.model_fields)
    for row in rows:
        writer.writerow(_csv_cell(row.get(key)) for key in Row.model_fields)
        sys.stdout.flush()


def _table_row(row: dict[str, Any]) -> tuple[object, ...]:
    request = f"{row['method']} {row['path']}" + (f"?{row['query']}" if row["query"] else "")
    refusal = row["refusal_code"] and f"{row['refusal_code']}: {cut(row['refusal'], 300)}"
    why = "; ".join(filter(None, [refusal, row["fault"] and f"fault: {row['fault']}", *row["flags"]]))
    time = f"{datetime.fromisoformat(row['at']).astimezone():%T}"
    return row["id"], time, row["caller"], row["agent_tool"], cut(request, 200), row["outcome"], row["status"], why


def _csv_cell(value: Any) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = "" if value is None else printable(value) if isinstance(value, str) else json.dumps(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
