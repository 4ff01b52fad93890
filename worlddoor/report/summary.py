"""A run's trials, counted by scenario: the exit status and `summary.json`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from math import comb
from operator import attrgetter
from typing import Any

from door.outcomes import NoticeCode
from sealing.config.checks import TASK
from sealing.formats.results import Result, Verdict
from worlddoor.report.text import cut, printable

FORMAT = 1
GRADED = (Verdict.PASSED, Verdict.FAILED)
"""The verdicts that say something about the agent. Only these count towards a pass rate."""
UNGRADED = tuple(verdict for verdict in Verdict if verdict not in GRADED)
MAX_CHARACTERS = 1000


@dataclass(frozen=True, slots=True)
class Entry:
    """What the summary keeps of one trial."""

    scenario: str
    bundle: str
    verdict: Verdict
    reason: str
    worker_failed: bool
    seconds: float
    details: str
    """A printable line for each check that did not pass, and for each notice."""


@dataclass(frozen=True)
class ScenarioTrials:
    """The trials of one scenario."""

    scenario: str
    entries: list[Entry]
    counts: dict[Verdict, int]

    @property
    def graded(self) -> int:
        return sum(self.counts[verdict] for verdict in GRADED)

    def pass_hat(self, k: int) -> float | None:
        """The unbiased estimate of pass^k, the chance that k trials all pass. pass^1 is the pass rate."""
        return comb(self.counts[Verdict.PASSED], k) / comb(self.graded, k) if k <= self.graded else None


class Summary:
    def __init__(self, *, strict_workers: bool = False) -> None:
        self.strict_workers = strict_workers
        self.unplayed = 0
        """Trials that an interrupted run never began. With any, the run has no verdict."""
        self.any_call, self._no_calls = False, list[str]()
        self.entries: list[Entry] = []

    def add(self, name: str, result: Result) -> None:
        """Count a trial under its bundle's folder name. The order of trials makes no difference."""
        lines = [f"{c.result}: {c.id} ({c.subject}): {c.reason}" for c in result.checks if c.result != "passed"]
        lines += [f"notice: {notice.code}: {notice.detail}" for notice in result.notices]
        start, end = result.started_at, result.ended_at
        entry = Entry(
            scenario=result.scenario,
            bundle=name,
            verdict=result.verdict,
            reason=cut(result.reason, MAX_CHARACTERS),
            worker_failed=any(check.subject != TASK and check.result == "failed" for check in result.checks)
            or any(worker.status == "crashed" for worker in result.workers.values()),
            seconds=(end - start).total_seconds() if start and end else 0,
            details=cut("\n".join(map(printable, lines)), MAX_CHARACTERS),
        )
        self.entries.append(entry)
        self.any_call |= result.call_count != 0
        self._no_calls += (n.detail for n in result.notices if n.code == NoticeCode.CHECK_SAW_NO_CALLS)

    @property
    def problem(self) -> str | None:
        """Why the run has no verdict, although its trials have: the agent may never have used the door."""
        if self.any_call or not self._no_calls:
            return None
        return f"No trial of this run made a call, so it proves nothing: {printable(min(self._no_calls))}."

    def status(self, entry: Entry) -> int:
        """The exit status of a run of this trial alone."""
        if entry.verdict not in GRADED:
            return 3
        return int(entry.verdict is Verdict.FAILED or (self.strict_workers and entry.worker_failed))

    @property
    def exit_status(self) -> int:
        return 3 if self.unplayed or self.problem else max(map(self.status, self.entries), default=3)

    def tallies(self) -> list[ScenarioTrials]:
        ordered = sorted(self.entries, key=attrgetter("scenario", "bundle"))
        groups = ((scenario, list(entries)) for scenario, entries in groupby(ordered, attrgetter("scenario")))
        return [ScenarioTrials(scenario, entries, _counts(entries)) for scenario, entries in groups]

    def shown_ks(self) -> list[int]:
        """The values of k above 1 that get a pass^k column. A table has room for only a few."""
        most = max((tally.graded for tally in self.tallies()), default=0)
        return sorted(k for k in {2, 5, most} if 1 < k <= most)

    def document(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "exit_status": self.exit_status,
            "strict_workers": self.strict_workers,
            "counts": _counts(self.entries),
            "unplayed": self.unplayed,
            "problem": self.problem,
            "scenarios": list(map(_scenario_document, self.tallies())),
        }


def _counts(entries: Iterable[Entry]) -> dict[Verdict, int]:
    counts = Counter(entry.verdict for entry in entries)
    return {verdict: counts[verdict] for verdict in GRADED + UNGRADED}


def _scenario_document(tally: ScenarioTrials) -> dict[str, Any]:
    return {
        "scenario": tally.scenario,
        "counts": tally.counts,
        "graded": tally.graded,
        "pass_rate": tally.pass_hat(1),
        "pass_hat_k": {str(k): tally.pass_hat(k) for k in range(1, tally.graded + 1)} or None,
        "trials": [
            {"bundle": e.bundle, "verdict": e.verdict, "reason": e.reason, "worker_failed": e.worker_failed}
            for e in tally.entries
        ],
    }
