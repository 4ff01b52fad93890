"""Reads runs back from their folders. `summary.json` says which bundles make up a run, and they give the verdicts."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from sealing.errors import InputError
from sealing.formats.records import Record
from sealing.formats.results import Result, Verdict
from worlddoor.bundle import Bundle, find
from worlddoor.exit_status import Exit
from worlddoor.report import excerpt
from worlddoor.report.saving import SUMMARY
from worlddoor.report.summary import FORMAT, UNFINISHED, Gate, Problem, Summary

Count = Annotated[int, Field(ge=0)]


class _Attempt(Record):
    bundle: Annotated[str, Field(pattern=r"^[^/\x00]*[^/\x00.][^/\x00]*$")]


class _Trial(_Attempt):
    verdict: Verdict
    worker_failed: bool = False
    number: Annotated[int, Field(ge=1)] | None = None
    earlier_attempts: list[_Attempt] = Field(default=[])


class _Scenario(Record):
    scenario: str
    unplayed: Count = 0
    trials: list[_Trial]


class SavedRun(Record):
    """What is read of `summary.json`. The first release wrote none of the keys that have a default."""

    format: Annotated[int, Field(le=FORMAT)]
    exit_status: Exit
    strict_workers: bool
    unplayed: Count
    scenarios: list[_Scenario]
    errors: list[str] = Field(default=[])
    min_pass_rate: Annotated[float, Field(ge=0, le=1)] | None = None
    shard: Annotated[str, Field(pattern=r"^[1-9][0-9]{0,3}/[1-9][0-9]{0,3}$")] | None = None
    to_rerun: list[str] | None = None

    def failures(self) -> set[str]:
        """The scenarios that had not passed."""
        if self.to_rerun is not None:
            return set(self.to_rerun)
        return {
            scenario.scenario
            for scenario in self.scenarios
            for trial in scenario.trials
            if trial.verdict is not Verdict.PASSED or (self.strict_workers and trial.worker_failed)
        }


def index(folder: Path) -> SavedRun | None:
    """The folder's `summary.json`, if it has one."""
    if not (path := folder / SUMMARY).is_file():
        return None
    try:
        return SavedRun.model_validate(json.loads(path.read_bytes()))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, error["loc"])), error["msg"]]))
        raise InputError(f"{path}: is not a summary that this worlddoor can read: {cause}") from invalid
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON: {error}") from error


def failures(folder: Path) -> set[str]:
    """For a new run to carry on. A summary that cannot be read is no reason to stop one."""
    with suppress(InputError, OSError):
        if run := index(folder):
            return run.failures()
    return set()


def retried(folder: Path) -> set[str]:
    """The bundles of the attempts that do not count."""
    with suppress(InputError, OSError):
        if run := index(folder):
            return {each.bundle for s in run.scenarios for trial in s.trials for each in trial.earlier_attempts}
    return set()


def read(folders: Sequence[Path], gate: Gate | None = None, *, whole: bool = False) -> Summary:
    """One model of the latest run in each folder. Without a `gate`, the strictest of theirs applies.

    One shard alone is read as itself, unless it is to stand for the `whole` run.
    """
    runs = {folder: index(folder) for folder in {folder.resolve(): folder for folder in folders}.values()}
    indexed = list(filter(None, runs.values()))
    summary = Summary(gate or _strictest(indexed))
    for folder, run in runs.items():
        if run:
            _add_run(summary, folder, run)
        # A run that was killed has listed none of its bundles.
        if not run or UNFINISHED.message in run.errors:
            for bundle in _bundles(folder, required=not run):
                summary.add(*_attempt(bundle))
    if len(runs) == len(indexed) == 1 and not whole:
        summary.shard = indexed[0].shard
    elif missing := list(_missing_shards(indexed)):
        summary.stops.append(Problem("shard_missing", f"These shards are missing: {', '.join(missing)}."))
    return summary


def _strictest(runs: Sequence[SavedRun]) -> Gate:
    rates = (run.min_pass_rate for run in runs)
    rate = max(rates, key=lambda rate: math.inf if rate is None else rate, default=None)
    return Gate(any(run.strict_workers for run in runs), rate)


def _add_run(summary: Summary, folder: Path, run: SavedRun) -> None:
    status = Exit.BAD_INPUT if run.exit_status is Exit.BAD_INPUT else Exit.NO_VERDICT
    summary.stops += (Problem("error", message, status) for message in run.errors)
    summary.earlier_failures |= run.failures()
    if unnamed := run.unplayed - sum(scenario.unplayed for scenario in run.scenarios):
        summary.stops.append(Problem("error", f"Interrupted. Trials not begun: {unnamed:,}."))
    for scenario in run.scenarios:
        name = scenario.scenario
        before = summary.planned[name]
        summary.planned[name] += len(scenario.trials) + scenario.unplayed
        for position, trial in enumerate(scenario.trials, 1):
            *earlier, last = (_attempt(Bundle(folder / each.bundle), name) for each in [*trial.earlier_attempts, trial])
            summary.add(*last, before + (trial.number or position), earlier)


def _bundles(folder: Path, *, required: bool) -> Iterable[Bundle]:
    try:
        return find(folder)
    except InputError as error:
        if not required:
            return ()
        if inner := sorted(folder.glob(f"*/{SUMMARY}")):
            raise InputError(f"{folder}: is not a run, but holds some. Name them, as in {inner[0].parent}.") from error
        raise


def _attempt(bundle: Bundle, scenario: str | None = None) -> tuple[Bundle, Result]:
    """Read as the page reads it, so that both find the same bundles unreadable."""
    result, _ = excerpt.read(bundle, lambda _: None)
    return bundle, result.model_copy(update={"scenario": scenario}) if scenario else result


def _missing_shards(runs: Sequence[SavedRun]) -> Iterator[str]:
    given = {run.shard for run in runs if run.shard}
    for total in sorted({int(shard.partition("/")[2]) for shard in given}):
        yield from (shard for number in range(1, total + 1) if (shard := f"{number}/{total}") not in given)
