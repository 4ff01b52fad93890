"""The one model of a run. The exit status, the terminal, `summary.json`, JUnit and the page are all drawn from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from operator import attrgetter
from typing import Any

from door.outcomes import NoticeCode
from sealing.config.checks import TASK
from sealing.formats.results import Result, Verdict
from worlddoor.bundle import Bundle
from worlddoor.exit_status import Exit
from worlddoor.report.rates import Rate
from worlddoor.report.text import cut, printable

FORMAT = 1
GRADED = (Verdict.PASSED, Verdict.FAILED)
"""The verdicts that say something about the agent. Only these count towards a pass rate."""
UNGRADED = tuple(verdict for verdict in Verdict if verdict not in GRADED)
MAX_CHARACTERS = 1000

_UNLOGGED = (NoticeCode.UNATTRIBUTED_CALL, NoticeCode.UNEXPLAINED_STATE_CHANGE)
_HEADLINES = {Exit.FINE: "Passed", Exit.FAILED: "Failed", Exit.BAD_INPUT: "Nothing ran", Exit.NO_VERDICT: "No verdict"}
_COUNTED_AS = {Exit.FINE: "passed", Exit.FAILED: "failed", Exit.NO_VERDICT: "with no verdict"}


@dataclass(frozen=True, slots=True)
class Gate:
    """What a run must do to pass."""

    strict_workers: bool = False
    min_pass_rate: float | None = None


@dataclass(frozen=True, slots=True)
class Problem:
    """Why the run as a whole has no verdict, whatever its trials have."""

    kind: str
    message: str
    status: Exit = Exit.NO_VERDICT


UNFINISHED = Problem("unfinished", "The run has not ended, or it was killed before it could report its trials.")


@dataclass(frozen=True, slots=True)
class Entry:
    """What the summary keeps of one trial."""

    scenario: str
    number: int
    """Which of its scenario's repeats it is, from 1."""
    bundle: str
    verdict: Verdict
    reason: str
    status: Exit
    """That of a run of this trial alone."""
    worker_failed: bool
    offence: str | None
    """The broken rule, forbidden call or one too many by which it failed."""
    in_doubt: bool
    """It failed, and its log cannot rule out that it also did one of those."""
    seconds: float
    details: str
    """A printable line for each check and rule that did not pass, and for each notice."""
    earlier: tuple["Entry", ...] = ()
    """The attempts at it that the harness failed. They do not count."""

    @property
    def irreversible(self) -> bool:
        """Whether it did what no pass rate excuses."""
        return self.offence is not None

    @property
    def cause(self) -> tuple[str, str]:
        """Why it has its status: a word, and a sentence."""
        if self.status and self.verdict is Verdict.PASSED:
            return "worker_failed", "the task passed, but a worker crashed or failed a check"
        return self.verdict.value, self.reason


@dataclass(frozen=True)
class ScenarioTrials:
    """The trials of one scenario."""

    scenario: str
    entries: list[Entry]
    unplayed: int
    min_pass_rate: float | None

    @property
    def counts(self) -> dict[Verdict, int]:
        return _counts(self.entries)

    @property
    def rate(self) -> Rate:
        """By the verdicts, which a worker's failure does not change."""
        counts = self.counts
        return Rate(counts[Verdict.PASSED], counts[Verdict.PASSED] + counts[Verdict.FAILED])

    @property
    def gated_rate(self) -> Rate:
        """As the gate counts: under --strict-workers, a worker's failure is no pass."""
        return Rate(sum(entry.status is Exit.FINE for entry in self.entries), self.rate.graded)

    @property
    def status(self) -> Exit:
        if self.unplayed or any(entry.status is Exit.NO_VERDICT for entry in self.entries):
            return Exit.NO_VERDICT
        rate, needed = self.gated_rate, 1 if self.min_pass_rate is None else self.min_pass_rate
        if any(entry.irreversible for entry in self.entries) or rate.passed / rate.graded < needed:
            return Exit.FAILED
        return Exit.NO_VERDICT if any(entry.in_doubt for entry in self.entries) else Exit.FINE

    @property
    def reason(self) -> str | None:
        """Under --min-pass-rate, why the scenario has its status."""
        if self.min_pass_rate is None:
            return None
        status, planned = self.status, len(self.entries) + self.unplayed
        if ungraded := planned - self.rate.graded:
            return f"{ungraded:,} of {planned:,} trials had no verdict"
        passed = f"{self.gated_rate} trials passed{'' if self.gated_rate == self.rate else ' with their workers'}"
        if unsafe := next((entry.bundle for entry in self.entries if entry.irreversible), None):
            return f"{passed}, but {unsafe} broke a rule or made a call that it must not, which fails at any rate"
        if status is Exit.NO_VERDICT:
            doubtful = next(entry.bundle for entry in self.entries if entry.in_doubt)
            return f"{passed}, but {doubtful} may have made a call that it must not, which no rate would excuse"
        return f"{passed}, which {'is below' if status else 'meets'} the rate of {self.min_pass_rate * 100:g}%"


class Summary:
    def __init__(self, gate: Gate | None = None) -> None:
        self.gate = gate or Gate()
        self.shard: str | None = None
        self.planned: Counter[str] = Counter()
        """How many trials each scenario was to get, so that those which never began are known."""
        self.stops: list[Problem] = []
        """The errors that ended the run, or kept it from starting."""
        self.earlier_failures: set[str] = set()
        """The scenarios that had not passed in the folder's earlier runs."""
        self.bundles: dict[str, Bundle] = {}
        """Of every attempt, by a name that no other has."""
        self.any_call = False
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)
        self._no_calls: dict[str, str] = {}

    def add(
        self, bundle: Bundle, result: Result, number: int | None = None, earlier: Sequence[tuple[Bundle, Result]] = ()
    ) -> Entry:
        """Count a trial. If each has its `number`, their order makes no difference."""
        number = number or len(self._entries[result.scenario]) + 1
        attempts = tuple(self._entry(*attempt, number) for attempt in earlier)
        entry = replace(self._entry(bundle, result, number), earlier=attempts)
        self._entries[result.scenario].append(entry)
        self.any_call |= result.call_count != 0
        for notice in result.notices:
            if notice.code == NoticeCode.CHECK_SAW_NO_CALLS:
                self._no_calls[result.scenario] = notice.detail
        return entry

    @property
    def entries(self) -> list[Entry]:
        return [entry for tally in self.tallies() for entry in tally.entries]

    def tallies(self) -> list[ScenarioTrials]:
        tallies = []
        for scenario in sorted({*self.planned, *self._entries}):
            entries = sorted(self._entries.get(scenario, ()), key=attrgetter("number", "bundle"))
            unplayed = max(self.planned[scenario] - len(entries), 0)
            tallies.append(ScenarioTrials(scenario, entries, unplayed, self.gate.min_pass_rate))
        return tallies

    @property
    def unplayed(self) -> int:
        return sum(tally.unplayed for tally in self.tallies())

    @property
    def problems(self) -> list[Problem]:
        problems = list(self.stops)
        if self._no_calls and not self.any_call:
            cause = printable(min(self._no_calls.values()))
            message = f"No trial of this run made a call, so it proves nothing: {cause}."
            problems.append(Problem(NoticeCode.CHECK_SAW_NO_CALLS, message))
        return problems if problems or self.tallies() else [Problem("no_trials", "The run has no trials.")]

    @property
    def problem(self) -> str | None:
        """All that is wrong with the run as a whole, in words."""
        lines = [problem.message for problem in self.problems]
        if unplayed := self.unplayed:
            lines.append(f"{'' if self.stops else 'Interrupted. '}Trials not begun: {unplayed:,}.")
        return "\n".join(lines) or None

    @property
    def exit_status(self) -> Exit:
        statuses = [problem.status for problem in self.problems]
        if statuses and not self._entries:
            return max(statuses)
        return Exit.NO_VERDICT if statuses else max(tally.status for tally in self.tallies())

    @property
    def headline(self) -> str:
        """The exit status in words, with what the gate counted."""
        if self.gate.min_pass_rate is None:
            what, statuses, unplayed = "Trials", Counter(entry.status for entry in self.entries), self.unplayed
        else:
            what = f"Scenarios, at a pass rate of {self.gate.min_pass_rate * 100:g}%"
            statuses, unplayed = Counter(tally.status for tally in self.tallies()), 0
        parts = [f"{statuses[status]:,} {words}" for status, words in _COUNTED_AS.items() if statuses[status]]
        parts += [f"{unplayed:,} not begun"] if unplayed else []
        return f"{_HEADLINES[self.exit_status]}." + (f" {what}: {', '.join(parts)}." if parts else "")

    def to_rerun(self) -> list[str]:
        """What --failed selects next. A scenario that this run left out keeps its place."""
        tallies = self.tallies()
        failing = {tally.scenario for tally in tallies if tally.status} | set(() if self.any_call else self._no_calls)
        return sorted(failing | self.earlier_failures - {tally.scenario for tally in tallies})

    def shown_ks(self) -> list[int]:
        """The values of k above 1 that get a pass^k column. A table has room for only a few."""
        most = max((tally.rate.graded for tally in self.tallies()), default=0)
        return sorted(k for k in {2, 5, most} if 1 < k <= most)

    def document(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "exit_status": self.exit_status,
            "headline": self.headline,
            "problem": self.problem,
            "errors": [stop.message for stop in self.stops],
            "strict_workers": self.gate.strict_workers,
            "min_pass_rate": self.gate.min_pass_rate,
            "shard": self.shard,
            "counts": _counts(self.entries),
            "unplayed": self.unplayed,
            "to_rerun": self.to_rerun(),
            "scenarios": list(map(_scenario_document, self.tallies())),
        }

    def _entry(self, bundle: Bundle, result: Result, number: int) -> Entry:
        own = name = bundle.folder.absolute().name
        suffixes = count(2)
        while name in self.bundles:
            name = f"{own}.{next(suffixes)}"
        self.bundles[name] = bundle

        failed = [check for check in result.checks if check.result == "failed"]
        worker_failed = any(check.subject != TASK for check in failed)
        worker_failed |= any(worker.status == "crashed" for worker in result.workers.values())
        strict = self.gate.strict_workers
        status = Exit.FAILED if result.verdict is Verdict.FAILED or (strict and worker_failed) else Exit.FINE
        status = status if result.verdict in GRADED else Exit.NO_VERDICT
        offences = [f"{c.id}: {c.reason}" for c in failed if c.irreversible and (strict or c.subject == TASK)]
        offences += [f"{rule.id}: {rule.reason}" for rule in result.rules if rule.result == "failed"]
        start, end = result.started_at, result.ended_at
        return Entry(
            scenario=result.scenario,
            number=number,
            bundle=name,
            verdict=result.verdict,
            reason=cut(result.reason, MAX_CHARACTERS),
            status=status,
            worker_failed=worker_failed,
            offence=cut(offences[0], MAX_CHARACTERS) if offences and status is Exit.FAILED else None,
            in_doubt=result.verdict is Verdict.FAILED and _has_doubtful_calls(result),
            seconds=(end - start).total_seconds() if start and end else 0,
            details=cut("\n".join(map(printable, _details(result))), MAX_CHARACTERS),
        )


def _has_doubtful_calls(result: Result) -> bool:
    return (
        result.grading_rules == 1  # which did not say whether a failure was irreversible
        or any(check.result == "inconclusive" and check.rows for check in result.checks if check.subject == TASK)
        or any(rule.result == "inconclusive" for rule in result.rules)
        or any(notice.code in _UNLOGGED for notice in result.notices)
    )


def _details(result: Result) -> Iterator[str]:
    yield from (f"{c.result}: {c.id} ({c.subject}): {c.reason}" for c in result.checks if c.result != "passed")
    yield from (f"{r.result}: {r.id} (rule): {r.reason}" for r in result.rules if r.result != "passed")
    yield from (f"notice: {notice.code}: {notice.detail}" for notice in result.notices)


def _counts(entries: Iterable[Entry]) -> dict[Verdict, int]:
    counts = Counter(entry.verdict for entry in entries)
    return {verdict: counts[verdict] for verdict in GRADED + UNGRADED}


def _scenario_document(tally: ScenarioTrials) -> dict[str, Any]:
    rate = tally.rate
    return {
        "scenario": tally.scenario,
        "status": tally.status,
        "reason": tally.reason,
        "counts": tally.counts,
        "unplayed": tally.unplayed,
        "graded": rate.graded,
        "pass_rate": rate.pass_hat(1),
        "pass_rate_interval": list(interval) if (interval := rate.interval()) else None,
        "pass_hat_k": {str(k): rate.pass_hat(k) for k in range(1, rate.graded + 1)} or None,
        "trials": list(map(_trial_document, tally.entries)),
    }


def _trial_document(entry: Entry) -> dict[str, Any]:
    return _attempt_document(entry) | {
        "number": entry.number,
        "status": entry.status,
        "worker_failed": entry.worker_failed,
        "irreversible": entry.irreversible,
        "earlier_attempts": list(map(_attempt_document, entry.earlier)),
    }


def _attempt_document(entry: Entry) -> dict[str, Any]:
    return {"bundle": entry.bundle, "verdict": entry.verdict, "reason": entry.reason}
