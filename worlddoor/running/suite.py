"""Runs many trials at one door, some at a time, and stops them all in good order on Ctrl-C."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from door.outcomes import NoticeCode
from sealing.config import home, seal
from sealing.config.settings import FILE_NAME
from sealing.formats.results import Result, Verdict
from worlddoor.bundle import Bundle
from worlddoor.client import URL_VARIABLE
from worlddoor.running import interruption, isolation, processes, references
from worlddoor.running.agents import AgentDriver, CommandAgent
from worlddoor.running.cases import Case
from worlddoor.running.door import Door
from worlddoor.running.isolation import IsolationError, Sandbox
from worlddoor.running.line_agent import LineAgent
from worlddoor.running.plan import Plan, RunContext, scratch_folder
from worlddoor.running.recording import Recording, new_bundle
from worlddoor.running.trial_run import TrialRun
from worlddoor.running.url_agent import UrlAgent
from worlddoor.running.worlds import launchers

DEFAULT_OUT = Path("worlddoor-out")

BARE_ADDRESS = (
    f"the sidecar at {URL_VARIABLE} was started with --world, so a call that drops its channel reaches that world"
    " as the agent, unseen by these trials. Unset the variable, or serve without --world."
)


@dataclass(frozen=True, slots=True)
class Played:
    case: Case
    number: int
    """Which of the case's repeats it is, from 1."""
    bundle: Bundle
    result: Result
    earlier: Sequence[tuple[Bundle, Result]] = ()
    """The attempts before this one, which the harness failed."""


class Runner:
    """Plays cases at one door. `opened` makes one."""

    def __init__(self, run: RunContext, out: Path, pool: ThreadPoolExecutor, obstacle: IsolationError | None) -> None:
        self._run, self._out, self._pool, self._obstacle = run, out, pool, obstacle
        self.cancelled, self.jobs = run.cancelled, run.plan.jobs
        self.error: BaseException | None = None
        """The first that no trial could take as a notice, such as a full disk. It cancels the run."""

    def play(self, case: Case, number: int = 1) -> Played:
        """One trial, which is tried again only if the harness failed."""
        earlier: list[tuple[Bundle, Result]] = []
        while True:
            bundle = new_bundle(self._out, case.scenario.name, number)
            result = self._attempt(case, bundle)
            may_retry = len(earlier) < self._run.plan.retries and not self.cancelled.is_set()
            if result.verdict is not Verdict.INFRASTRUCTURE_FAILURE or not may_retry:
                return Played(case, number, bundle, result, earlier)
            earlier.append((bundle, result))

    def play_all(self, trials: Iterable[tuple[Case, int]]) -> Iterator[Played]:
        """Yield each trial as it ends. The next is taken only when a job is free, and none once it is cancelled."""
        waiting, under_way = iter(trials), set[Future[Played]]()
        while True:
            free = 0 if self.cancelled.is_set() else self.jobs - len(under_way)
            under_way |= {self._pool.submit(self.play, *trial) for trial in islice(waiting, free)}
            if not under_way:
                return
            done, under_way = wait(under_way, return_when=FIRST_COMPLETED)
            for future in done:
                if error := future.exception():
                    self._stop(error)
                else:
                    yield future.result()

    def _attempt(self, case: Case, bundle: Bundle) -> Result:
        recording = Recording(self._run, case, bundle)
        try:
            return _play(self._run, recording, self._obstacle)
        except Exception as error:  # noqa: BLE001 - `opened` raises it again
            self._stop(error)
            return recording.abandon(error)

    def _stop(self, error: BaseException) -> None:
        self.error = self.error or error
        self.cancelled.set()


@contextmanager
def opened(door: Door, plan: Plan, cases: Sequence[Case], out: Path) -> Iterator[Runner]:
    """`cases` are those whose files no sandbox may show. Leaving the block waits for the trials under way."""
    out.mkdir(parents=True, exist_ok=True)
    with (
        interruption.before_giving_up(processes.kill_all),
        scratch_folder() as scratch,
        ThreadPoolExecutor(plan.jobs) as pool,
    ):
        sandbox = obstacle = None
        try:
            sandbox = _sandbox(door, plan, cases, [out, DEFAULT_OUT, scratch]) if plan.isolate else None
        except IsolationError as error:
            obstacle = error
        runner = Runner(RunContext(door, plan, sandbox, scratch, interruption.cancelled), out, pool, obstacle)
        try:
            yield runner
        except BaseException:
            runner.cancelled.set()
            raise
    if runner.error:
        raise runner.error


def _play(run: RunContext, recording: Recording, obstacle: IsolationError | None) -> Result:
    case = recording.case
    with ExitStack() as cleanup:
        trial = TrialRun(run, recording, launchers(run, cleanup), _driver(run, case, cleanup))
        if obstacle:
            recording.note(NoticeCode.ISOLATION_UNAVAILABLE, obstacle)
        elif references.play(run, recording):
            trial.begin()
        return trial.finish()


def _driver(run: RunContext, case: Case, cleanup: ExitStack) -> AgentDriver:
    if run.plan.livekit:
        from worlddoor.running.livekit_agent import LiveKitAgent  # only here, since it needs the extra

        return LiveKitAgent(run, case, cleanup)
    if run.plan.agent_url:
        return UrlAgent(run, case, cleanup)
    return LineAgent(run, case, cleanup) if case.scenario.is_conversation else CommandAgent(run, case.scenario, cleanup)


def _sandbox(door: Door, plan: Plan, cases: Sequence[Case], folders: list[Path]) -> Sandbox:
    config = door.config
    if door.has_bare_address:
        raise IsolationError(BARE_ADDRESS)
    sealed = [config.seal_path / name for name in (seal.INDEX, seal.CONTRACT, seal.PERMISSIONS)]
    files = [*(sealed if config.seal_path.is_dir() else [config.seal_path]), *filter(None, [config.manifest_path])]
    files += [file for case in cases for file in case.files]
    files += [file for file in (Path(FILE_NAME), *plan.private_files) if file.is_file()]
    hidden = [home.path(), *folders, *door.database_folders, *(trace for f in files for trace in isolation.traces(f))]
    users = [(case.scenario.user_command, case.folder) for case in cases if case.scenario.user_command]
    working = filter(None, [plan.agent_folder, plan.worker_folder, *(folder for _, folder in users)])
    return Sandbox(hidden, [*plan.agent, *plan.workers.values(), *{command for command, _ in users}], working)
