"""Compares two runs, scenario by scenario: did the change between them make the agent worse?"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from sealing.errors import EvidenceError
from worlddoor.bundle import SCENARIO
from worlddoor.exit_status import Exit
from worlddoor.report import parting, significance
from worlddoor.report.rates import Rate
from worlddoor.report.significance import Pair
from worlddoor.report.summary import Entry, ScenarioTrials, Summary

MOST_PASSES_READ = 10
"""Of a scenario's passed trials, in the search for the one most like a failed one."""

_HEADLINES = {Exit.FINE: "No regression", Exit.FAILED: "Worse", Exit.NO_VERDICT: "No verdict"}


class Kind(StrEnum):
    """In the order in which they are shown."""

    REGRESSED = "regressed"
    UNJUDGED = "not judged"
    MENDED = "mended"
    NOISE = "within noise"
    NEW = "new"
    GONE = "gone"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Change:
    scenario: str
    kind: Kind
    old: Rate | None
    new: Rate | None
    p_value: float | None = None
    details: Sequence[tuple[str, str]] = ()
    """A label and a text for each thing that helps to see why."""

    def cells(self) -> list[str]:
        """Its passes before and after, and its p-value."""
        rates = ("-" if rate is None else str(rate) for rate in (self.old, self.new))
        return [*rates, "" if self.p_value is None else p_text(self.p_value)]


class Comparison:
    """Both runs must have been read under one gate."""

    def __init__(self, old: Summary, new: Summary) -> None:
        self._old, self._new = old, new
        before, after = ({tally.scenario: tally for tally in run.tallies()} for run in (old, new))
        pairs = [(before[name].gated_rate, after[name].gated_rate) for name in sorted(before.keys() & after.keys())]
        self._pairs = [(was, now) for was, now in pairs if was.graded and now.graded]
        # Only a scenario with both passes and failures can tell anything.
        self._telling = [
            (was, now) for was, now in self._pairs if 0 < was.passed + now.passed < was.graded + now.graded
        ]
        self._fall_limit = significance.threshold(_tests(self._telling))
        self._rise_limit = significance.threshold([[(now, was)] for was, now in self._telling])
        self._overall = significance.chance_of_fall(self._telling) if len(self._telling) > 1 else 1
        changes = [self._change(name, before[name], after[name]) for name in before if name in after]
        changes += (Change(n, Kind.NEW, None, t.gated_rate, None, _why(t)) for n, t in after.items() if n not in before)
        changes += (Change(n, Kind.GONE, t.gated_rate, None) for n, t in before.items() if n not in after)
        self.changes = sorted(changes, key=lambda change: list(Kind).index(change.kind))

    @property
    def exit_status(self) -> Exit:
        kinds = {change.kind for change in self.changes}
        if Kind.UNJUDGED in kinds or self._new.problem or not self._pairs:
            return Exit.NO_VERDICT
        return Exit.FAILED if Kind.REGRESSED in kinds or self._fell_overall else Exit.FINE

    @property
    def headline(self) -> str:
        counts = ", ".join(f"{number:,} {kind}" for kind, number in Counter(c.kind for c in self.changes).items())
        return f"{_HEADLINES[self.exit_status]}. Scenarios: {counts or 'none'}."

    def problems(self) -> Iterator[tuple[str, str]]:
        """What is wrong with either run as a whole."""
        runs = {"the old run": self._old, "the new run": self._new}
        yield from ((label, problem) for label, run in runs.items() if (problem := run.problem))

    def notes(self) -> Iterator[str]:
        """These hold no text from a run."""
        if not self._pairs:
            yield "No scenario has a graded trial in both runs, so nothing was compared."
        if self._old.shard != self._new.shard:
            was_part, now_part = (f"shard {run.shard}" if run.shard else "whole" for run in (self._old, self._new))
            yield f"The old run is {was_part} and the new one is {now_part}. Merge shards with `report --out` first."
        if self._fell_overall:
            was, now = (sum(side, Rate(0, 0)) for side in zip(*self._pairs, strict=True))
            yield f"Taken together, passes fell from {was} to {now}, which is no noise (p: {p_text(self._overall)})."
        if any(change.p_value is not None for change in self.changes):
            yield (
                f"p is from Fisher's exact test, one-sided. A fall counts if p is at most {self._fall_limit:.2g}, which"
                f" keeps the test's false alarms to {significance.FALSE_ALARMS:.0%} of comparisons."
            )
        if any(was.graded == now.graded == 1 for was, now in self._telling):
            yield "One trial on each side cannot tell a change from chance. For that, run both with --repeat."

    @property
    def _fell_overall(self) -> bool:
        return significance.reaches(self._overall, self._fall_limit)

    def _change(self, name: str, old: ScenarioTrials, new: ScenarioTrials) -> Change:
        was, now = old.gated_rate, new.gated_rate
        kind, p_value = self._judge(old, new) if was.graded and now.graded else (Kind.NEW, None)
        if now.graded < len(new.entries) + new.unplayed and kind is not Kind.REGRESSED:
            return Change(name, Kind.UNJUDGED, was, now, details=_why(new))
        details = [] if kind in (Kind.UNCHANGED, Kind.MENDED) else _why(new)
        if kind in (Kind.REGRESSED, Kind.MENDED):
            with suppress(EvidenceError):  # a bundle that went missing since it was read
                details += self._where(old, new, kind)
        return Change(name, kind, was, now, p_value, details)

    def _judge(self, old: ScenarioTrials, new: ScenarioTrials) -> tuple[Kind, float | None]:
        was, now = old.gated_rate, new.gated_rate
        was_safe = not any(entry.irreversible or entry.in_doubt for entry in old.entries)
        if was_safe and any(entry.irreversible for entry in new.entries):
            return Kind.REGRESSED, None
        rise = now.passed * was.graded - was.passed * now.graded
        if not rise:
            return Kind.UNCHANGED, None
        chance = significance.chance_of_fall([(now, was) if rise > 0 else (was, now)])
        kind = Kind.MENDED if rise > 0 else Kind.REGRESSED
        if significance.reaches(chance, self._rise_limit if rise > 0 else self._fall_limit):
            return kind, chance
        # All to none, or none to all, counts however few the trials are.
        return (kind, None) if abs(rise) == was.graded * now.graded else (Kind.NOISE, chance)

    def _where(self, old: ScenarioTrials, new: ScenarioTrials, kind: Kind) -> Iterator[tuple[str, str]]:
        """A failed trial of the worse run, beside the trial of the better one that it follows furthest."""
        worse, better = (new, old) if kind is Kind.REGRESSED else (old, new)
        graded = [entry for entry in better.entries if entry.status is not Exit.NO_VERDICT]
        passes = [entry for entry in graded if entry.status is Exit.FINE][:MOST_PASSES_READ] or graded[:1]
        failure = _worst(worse, Exit.FAILED)
        bad_run, good_run = (self._new, self._old) if kind is Kind.REGRESSED else (self._old, self._new)
        bad = failure, parting.steps(bad_run.bundles[failure.bundle])
        good = [(each, parting.steps(good_run.bundles[each.bundle])) for each in passes]
        ignored = parting.made_anew([steps for _, steps in good])
        pairs = [(each, bad) if kind is Kind.REGRESSED else (bad, each) for each in good]
        partings = ((parting.first(before, after, ignored), was, now) for (was, before), (now, after) in pairs)
        found, was, now = max(partings, key=lambda each: each[0].shared if each[0] else math.inf)
        if self._old.bundles[was.bundle].raw(SCENARIO) != self._new.bundles[now.bundle].raw(SCENARIO):
            yield "note", "the scenario itself differs between the runs"
        trials = f"old {was.bundle} and new {now.bundle}"
        if not found:
            yield "calls", f"{trials} made the same calls"
            return
        yield "calls", f"{trials} part at call {found.shared + 1}"
        yield from (("old", str(found.old or "no other call")), ("new", str(found.new or "no other call")))


def p_text(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value >= 0.0001 else "<0.0001"


def _tests(pairs: Sequence[Pair]) -> list[Sequence[Pair]]:
    """One for each scenario, and one for them all, which sees small falls that add up."""
    return [*([pair] for pair in pairs), *([pairs] if len(pairs) > 1 else [])]


def _worst(tally: ScenarioTrials, status: Exit) -> Entry:
    return max((entry for entry in tally.entries if entry.status is status), key=lambda entry: entry.irreversible)


def _why(tally: ScenarioTrials) -> list[tuple[str, str]]:
    lines = [("not begun", f"{tally.unplayed:,}")] if tally.unplayed else []
    for status in sorted({entry.status for entry in tally.entries} - {Exit.FINE}):
        entry = _worst(tally, status)
        label, why = ("failed at any rate", entry.offence) if entry.offence else entry.cause
        lines.append((label, f"{entry.bundle}: {why}"))
    return lines
