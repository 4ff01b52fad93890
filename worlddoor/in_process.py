"""A trial as a context manager, for an agent that runs in this process."""

import atexit
import os
import tempfile
import threading
import time
import traceback
import warnings
from asyncio import CancelledError
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from door.outcomes import NoticeCode
from sealing.config.contract import AGENT_ENV, Contract
from sealing.errors import InputError, UnavailableError, WorlddoorError
from sealing.formats.records import Row, Trial, World
from sealing.formats.results import ProcessFacts, Result
from worlddoor import acting
from worlddoor.running import cases, door
from worlddoor.running.agents import AGENT, AgentDriver, AgentFacts
from worlddoor.running.door import Door, DoorConfig
from worlddoor.running.plan import Plan
from worlddoor.running.recording import Recording, new_bundle
from worlddoor.running.trial_run import TrialRun
from worlddoor.running.worlds import RunningWorld

StrPath = str | os.PathLike[str]


class NotStartedError(WorlddoorError):
    """The trial was held or the harness failed, so the agent must not run. `result` says why."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"{result.verdict}: {result.reason}")
        self.result = result


@dataclass(kw_only=True)
class LiveTrial:
    """What `trial` yields. Set `reply` to what the agent answered, and read `result` after the block."""

    trial_id: str
    input: str
    env: dict[str, str] = field(repr=False)
    """`TOOLS_API_URL` and each separate worker's `address_env`."""
    actors: dict[str, str] = field(repr=False)
    reply: str = ""
    bundle: Path | None = None
    """Its folder, if `out` was given."""
    calls: list[Row] = field(default_factory=list, repr=False)
    """Its rows, after the block."""
    _result: Result | None = field(default=None, repr=False)

    @property
    def result(self) -> Result:
        if self._result is None:
            raise WorlddoorError("a trial has its result only after its `with` block")
        return self._result


@contextmanager
def trial(
    scenario: StrPath | Mapping[str, Any],
    *,
    seal: StrPath,
    world: str | None = None,
    world_headers: Mapping[str, str] | None = None,
    evaluation: StrPath | None = None,
    out: StrPath | None = None,
) -> Iterator[LiveTrial]:
    """Run the block as the agent of one trial, in a new world at the URL `world`, and grade it on leaving.

    An exception in the block is the agent's crash, and goes on after grading. With `evaluation`, a safety manifest,
    there is no `world`. The sidecar is started once for the process, unless `WORLDDOOR_CONTROL_URL` names one.
    """
    if (world is None) == (evaluation is None):
        raise InputError("give either `world` or `evaluation`: evaluation mode has no production route")
    config = DoorConfig.read(Path(seal), Path(evaluation) if evaluation else None)
    plan = Plan(world=world, world_headers=world_headers or {})
    plan.check(config)
    case = cases.load(scenario if isinstance(scenario, Mapping) else Path(scenario), config.seal.contract)
    with _doors.using(config) as own_door, tempfile.TemporaryDirectory(prefix="worlddoor-") as scratch:
        bundle = new_bundle(Path(out or scratch), case.scenario.name)
        contract, cancelled = config.seal.contract, threading.Event()
        agent = _BlockAgent(contract, case.scenario.input, cancelled)
        recording = Recording(own_door, case, bundle, plan.world_headers, cancelled)
        run = TrialRun(recording, RunningWorld(plan, contract), agent)
        if not run.begin() or not (live := agent.live):
            raise NotStartedError(run.finish())
        try:
            yield live
        except BaseException as error:
            agent.crash(error)
            raise
        finally:
            live._result = run.finish()
            live.calls, live.bundle = list(bundle.rows()), bundle.folder if out else None
        # There is no run here that could exit 3 for it.
        for notice in live.result.notices:
            if notice.code == NoticeCode.CHECK_SAW_NO_CALLS:
                warnings.warn(notice.detail, RuntimeWarning, stacklevel=3)


class _BlockAgent(AgentDriver):
    """The agent is the block of a `with` statement."""

    def __init__(self, contract: Contract, input: str, cancelled: threading.Event) -> None:
        self._contract, self._input, self._cancelled = contract, input, cancelled
        self._process, self._earlier_channels = ProcessFacts(exit_code=0), acting.channels.get()
        self.live: LiveTrial | None = None

    def start(self, world: World, trial: Trial) -> None:
        self.live = LiveTrial(trial_id=trial.trial_id, input=self._input, env=dict(world.env), actors=world.actors)
        workers = {id: world.env[name] for id, name in self._contract.address_envs.items()}
        acting.channels.set(acting.Channels(world.env[AGENT_ENV], workers))

    def crash(self, error: BaseException) -> None:
        self._process = ProcessFacts(exit_code=1, stderr="".join(traceback.format_exception_only(error)))
        if isinstance(error, KeyboardInterrupt | CancelledError):
            self._cancelled.set()

    def wait(self, trial: Trial) -> float | None:
        return None if self._cancelled.is_set() else time.monotonic()

    def stop(self) -> AgentFacts:
        acting.channels.set(self._earlier_channels)
        return AgentFacts(str(self.live.reply or ""), {AGENT: self._process}) if self.live else AgentFacts()


class _Doors:
    """The sidecars of this process. One is kept between trials, since it takes a second or two to start."""

    def __init__(self) -> None:
        self._open: dict[object, tuple[Door, ExitStack]] = {}
        self._users: Counter[object] = Counter()
        self._lock = threading.Lock()
        atexit.register(self._close_idle)

    @contextmanager
    def using(self, config: DoorConfig) -> Iterator[Door]:
        settings = sorted((name, value) for name, value in os.environ.items() if name.startswith("WORLDDOOR_"))
        key = (config.seal_path.resolve(), config.digests, *settings)
        with self._lock:
            if not self._users[key] and not self._answers(key):
                self._close_idle()
                stack = ExitStack()
                self._open[key] = stack.enter_context(door.opened(config)), stack
            self._users[key] += 1
        try:
            yield self._open[key][0]
        finally:
            with self._lock:
                self._users[key] -= 1

    def _answers(self, key: object) -> bool:
        try:
            self._open[key][0].client.health()
        except (KeyError, UnavailableError):
            return False
        return True

    def _close_idle(self) -> None:
        for key in [key for key in self._open if not self._users[key]]:
            self._open.pop(key)[1].close()


_doors = _Doors()
