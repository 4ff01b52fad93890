"""What a trial did to the world, in the words that the terminal and the page share."""

import json
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from sealing.formats.results import Changes, Result, StateChange
from worlddoor.bundle import ACTIONS
from worlddoor.report.text import cut

MAX_VALUE_CHARACTERS = 200
_NO_TOOL = ": it matches no tool's route"

Kind = Literal["committed", "in doubt", "refused", "no change", "not listed"]


@dataclass(frozen=True, slots=True)
class Line:
    kind: Kind
    text: str = ""
    call: int | None = None
    """The first of the calls that the line stands for."""


def of_caller(changes: Changes, tools: Container[str]) -> list[Line]:
    """A line for each tool and outcome, with the writes first."""
    calls: defaultdict[tuple[Kind, str, str], list[int]] = defaultdict(list)
    for call in changes.committed:
        if call.effect == "write":
            calls["committed", call.tool, "" if call.tool in tools else _NO_TOOL].append(call.id)
    for call in changes.in_doubt:
        calls["in doubt", call.tool, ""].append(call.id)
    # A write may be among the calls that were left out, so those rule out "no change" too.
    lines = [] if calls or changes.omitted else [Line("no change")]
    for refusal in changes.refused:
        calls["refused", refusal.tool, f": {refusal.reason} ({refusal.code})"].append(refusal.id)
    for (kind, tool, why), ids in calls.items():
        times = f", {len(ids):,} times" if len(ids) > 1 else ""
        lines.append(Line(kind, f"{tool}{times}{why}", ids[0]))
    if changes.omitted:
        lines.append(Line("not listed", f"{changes.omitted:,} more calls, which {ACTIONS} has"))
    return lines


def of_state(result: Result, limit: int) -> list[str]:
    """A line for each of the first differences between the snapshots, and one that counts the rest."""
    lines = list(map(_difference, result.state_changes[:limit]))
    more = len(result.state_changes) + result.state_changes_omitted - len(lines)
    return [*lines, f"and {more:,} more in the bundle"] if more else lines


def _difference(change: StateChange) -> str:
    before, after = (
        cut(json.dumps(value, ensure_ascii=False), MAX_VALUE_CHARACTERS) for value in (change.before, change.after)
    )
    what = {"added": f"added {after}", "removed": f"removed {before}", "changed": f"{before} → {after}"}
    return f"{change.pointer or '(the whole state)'}: {what[change.change]}"
