"""Plays the trials that a search asks for, as `run` would."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace

from sealing.formats.results import Verdict
from worlddoor.exploring.runs import Run
from worlddoor.exploring.search import Search
from worlddoor.running.cases import Case
from worlddoor.running.suite import Played, Runner


def play(search: Search, runner: Runner, cases: Sequence[Case]) -> Iterator[Played]:
    """Yield each trial as it ends, until the search wants no more or the run is cancelled."""
    origins, schedule = {case.scenario.name: case for case in cases}, search.schedule
    under_way: dict[Future[Played], int] = {}
    with ThreadPoolExecutor(runner.jobs) as pool:
        while True:
            while len(under_way) < runner.jobs and not runner.cancelled.is_set() and (begun := schedule.next()):
                number, trial = begun
                origin, in_python = origins[trial.origin], any(check.python for check in trial.scenario.checks)
                case = replace(origin, scenario=trial.scenario, check_sources=origin.check_sources if in_python else {})
                under_way[pool.submit(runner.play, case)] = number
            if not under_way:
                return
            for future in wait(under_way, return_when=FIRST_COMPLETED).done:
                number, played = under_way.pop(future), future.result()
                # A Ctrl-C may have reached the agent or the world too, so nothing that ends after it is judged.
                is_whole = played.result.verdict is not Verdict.CANCELLED and not runner.cancelled.is_set()
                run = Run(number, played.bundle.folder.name, played.result, played.bundle.rows()) if is_whole else None
                schedule.record(number, run)
                yield played
