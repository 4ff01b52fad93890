"""Runs many trials at one door, some at a time, and stops them all in good order on Ctrl-C."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from door.outcomes import NoticeCode
from sealing.config import home, seal
from sealing.config.settings import FILE_NAME
from sealing.formats.results import Result
from worlddoor.bundle import Bundle
from worlddoor.client import URL_VARIABLE
from worlddoor.running import isolation, processes
from worlddoor.running.agents import CommandAgent
from worlddoor.running.cases import Case
from worlddoor.running.door import Door
from worlddoor.running.isolation import IsolationError, Sandbox
from worlddoor.running.plan import Plan, RunContext, scratch_folder
from worlddoor.running.recording import Recording, new_bundle
from worlddoor.running.trial_run import TrialRun
from worlddoor.running.worlds import launchers

DEFAULT_OUT = Path("worlddoor-out")
STOP_SECONDS = 30
"""How long an interrupted run has to close its trials."""

BARE_ADDRESS = (
    f"the sidecar at {URL_VARIABLE} was started with --world, so a call that drops its channel reaches that world"
    " as the agent, unseen by these trials. Unset the variable, or serve without --world."
)

Played = tuple[Bundle, Result]


def run(door: Door, plan: Plan, cases: Sequence[Case], out: Path, repeat: int = 1) -> Iterator[Played]:
    """Yield each trial as it ends. After Ctrl-C or SIGTERM, those under way are cancelled and no more are begun."""
    out.mkdir(parents=True, exist_ok=True)
    with scratch_folder() as scratch, _interruptible() as cancelled, ThreadPoolExecutor(plan.jobs) as pool:
        sandbox = obstacle = None
        try:
            sandbox = _sandbox(door, plan, cases, [out, DEFAULT_OUT, scratch]) if plan.isolate else None
        except IsolationError as error:
            obstacle = error
        context = RunContext(door, plan, sandbox, scratch, cancelled)
        under_way: set[Future[Played]] = set()
        try:
            for case, number in ((case, number) for case in cases for number in range(1, repeat + 1)):
                under_way.add(pool.submit(_play, context, case, new_bundle(out, case.scenario.name, number), obstacle))
                if len(under_way) == plan.jobs:
                    done, under_way = wait(under_way, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in done)
                if cancelled.is_set():
                    break
            yield from (future.result() for future in as_completed(under_way))
        finally:
            cancelled.set()


def _play(run: RunContext, case: Case, bundle: Bundle, obstacle: IsolationError | None) -> Played:
    recording = Recording(run, case, bundle)
    with ExitStack() as cleanup:
        trial = TrialRun(run, recording, launchers(run, cleanup), CommandAgent(run, case.scenario, cleanup))
        if obstacle:
            recording.note(NoticeCode.ISOLATION_UNAVAILABLE, obstacle)
        else:
            trial.begin()
        return bundle, trial.finish()


def _sandbox(door: Door, plan: Plan, cases: Sequence[Case], folders: list[Path]) -> Sandbox:
    config = door.config
    if door.has_bare_address:
        raise IsolationError(BARE_ADDRESS)
    sealed = [config.seal_path / name for name in (seal.INDEX, seal.CONTRACT, seal.PERMISSIONS)]
    files = [*(sealed if config.seal_path.is_dir() else [config.seal_path]), *filter(None, [config.manifest_path])]
    files += [file for case in cases for file in case.files]
    files += [file for file in (Path(FILE_NAME), *plan.private_files) if file.is_file()]
    hidden = [home.path(), *folders, *door.database_folders, *(trace for f in files for trace in isolation.traces(f))]
    return Sandbox(hidden, [*plan.agent, *plan.workers.values()], filter(None, [plan.agent_folder, plan.worker_folder]))


@contextmanager
def _interruptible() -> Iterator[threading.Event]:
    cancelled = threading.Event()
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        signals.append(signal.SIGHUP)
    last_resort = threading.Timer(STOP_SECONDS, _give_up)

    def cancel(*_: object) -> None:
        cancelled.set()
        with suppress(RuntimeError):  # on a second signal
            last_resort.start()

    earlier = {number: signal.signal(number, cancel) for number in signals}
    try:
        yield cancelled
    finally:
        last_resort.cancel()
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _give_up() -> None:
    """A thread that waits for a frozen database cannot be ended, and Python would wait for it."""
    processes.kill_all()
    with suppress(OSError):
        os.write(sys.stderr.fileno(), b"error: interrupted, and the trials could not be closed in time\n")
    os._exit(3)
