"""A trial as a context manager, for an agent that runs in this process."""

import asyncio
import atexit
import os
import threading
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from door.outcomes import NoticeCode
from sealing.config import documents
from sealing.config.contract import AGENT_ENV
from sealing.config.seal import Seal
from sealing.config.settings import Settings
from sealing.errors import InputError, UnavailableError, WorlddoorError
from sealing.formats.records import Row, Trial, World
from sealing.formats.results import ProcessFacts, Result
from worlddoor import acting
from worlddoor.running import door, preflight, references
from worlddoor.running.agents import AGENT, AgentDriver, AgentFacts, mcp_servers
from worlddoor.running.cases import Case
from worlddoor.running.conversation import Conversation
from worlddoor.running.door import Door, DoorConfig
from worlddoor.running.plan import Plan, RunContext, scratch_folder
from worlddoor.running.recording import Recording, new_bundle
from worlddoor.running.services import Service
from worlddoor.running.trial_run import TrialRun
from worlddoor.running.worlds import launchers

StrPath = str | os.PathLike[str]


class NotStartedError(WorlddoorError):
    """The trial was held or the harness failed, so the agent must not run. `result` says why."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"{result.verdict}: {result.reason}")
        self.result = result


class UserMessages:
    """For `for`, and for `async for`, which leaves the event loop free while a simulated user thinks."""

    def __init__(self, next_message: Callable[[], str | None]) -> None:
        self._next_message = next_message

    def __iter__(self) -> Iterator[str]:
        return iter(self._next_message, None)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        if (message := await asyncio.to_thread(self._next_message)) is None:
            raise StopAsyncIteration
        return message


@dataclass(kw_only=True)
class LiveTrial:
    """What `trial` yields. Set `reply` to what the agent answered, and read `result` after the block."""

    trial_id: str
    input: str
    env: dict[str, str] = field(repr=False)
    """`TOOLS_API_URL` and the `address_env` of each separate worker and each service."""
    actors: dict[str, str] = field(repr=False)
    mcp_servers: dict[str, Any] = field(default_factory=dict, repr=False)
    """An `mcpServers` table that leads through the door, as the agent."""
    reply: str = ""
    bundle: Path | None = None
    """Its folder, if `out` was given."""
    calls: list[Row] = field(default_factory=list, repr=False)
    """Its rows, after the block."""
    _result: Result | None = field(default=None, repr=False)
    _next_message: Callable[[], str | None] = field(default=lambda: None, repr=False)

    def conversation(self) -> UserMessages:
        """The user's messages. Each begins a turn, in which you set `reply` to the agent's answer."""
        return UserMessages(self._next_message)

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
    services: Mapping[str, Mapping[str, Any]] | None = None,
    mcp_config: StrPath | None = None,
    evaluation: StrPath | None = None,
    out: StrPath | None = None,
) -> Iterator[LiveTrial]:
    """Run the block as the agent of one trial, in a new world at the URL `world`, and grade it on leaving.

    If the contract has services, `services` and `mcp_config` say where they are, with the keys of `worlddoor.toml`.
    An exception in the block is the agent's crash, and goes on after grading. With `evaluation`, a safety manifest,
    there is no `world`. The sidecar is started once for the process, unless `WORLDDOOR_CONTROL_URL` names one.
    """
    if (world is None) == (evaluation is None) and services is None and mcp_config is None:
        contract = Seal.open(Path(seal)).contract
        if not (contract.services and all(map(contract.is_python, contract.services))):  # functions need no address
            raise InputError("give either `world` or `evaluation`. If the contract has services, give `services`.")
    config = DoorConfig.read(Path(seal), Path(evaluation) if evaluation else None)
    plan = Plan(services=_services(world, world_headers, services), mcp_config=Path(mcp_config) if mcp_config else None)
    plan, [case] = preflight.check(plan, config, [scenario if isinstance(scenario, Mapping) else Path(scenario)])
    with _doors.using(config) as own_door, scratch_folder() as scratch, ExitStack() as cleanup:
        bundle = new_bundle(Path(out or scratch), case.scenario.name)
        context = RunContext(own_door, plan, None, scratch, threading.Event())
        agent = _BlockAgent(context, case, cleanup)
        recording = Recording(context, case, bundle)
        run = TrialRun(context, recording, launchers(context, cleanup), agent)
        if not references.play(context, recording) or not run.begin() or not (live := agent.live):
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


def _services(
    world: str | None, headers: Mapping[str, str] | None, tables: Mapping[str, Mapping[str, Any]] | None
) -> dict[str | None, Service]:
    named = documents.validate(Settings, {"services": dict(tables or {})}, "trial")
    found: dict[str | None, Service] = {
        name: Service(**table.model_dump(), table=f"services.{name}") for name, table in named.services.items()
    }
    if world is not None or headers:
        found[None] = Service(
            url=world, headers=headers or {}, table="world", places={"url": "world", "headers": "world_headers"}
        )
    return found


class _BlockAgent(AgentDriver):
    """The agent is the block of a `with` statement."""

    def __init__(self, run: RunContext, case: Case, cleanup: ExitStack) -> None:
        self._run, self._contract, self._scenario, self._cancelled = run, run.contract, case.scenario, run.cancelled
        self._talk, self._is_talking = Conversation(run, case, cleanup), case.scenario.is_conversation
        self._process, self._earlier_channels = ProcessFacts(exit_code=0), acting.channels.get()
        self._failures: list[str] = []
        self.live: LiveTrial | None = None

    def prepare(self, world: World) -> None:
        self._talk.prepare()

    def start(self, world: World, trial: Trial) -> None:
        self._talk.start(trial)
        self.live = LiveTrial(
            trial_id=trial.trial_id,
            input=self._scenario.input,
            env=dict(world.env),
            actors=world.actors,
            _next_message=self._next_message,
        )
        self.live.mcp_servers = mcp_servers(self._run, world.env[AGENT_ENV])
        workers = {id: world.env[name] for id, name in self._contract.address_envs.items()}
        acting.channels.set(acting.Channels(world.env[AGENT_ENV], workers, world.env, self._failures))

    def crash(self, error: BaseException) -> None:
        self._process = ProcessFacts(exit_code=1, stderr="".join(traceback.format_exception_only(error)))
        if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
            self._cancelled.set()

    def wait(self, trial: Trial) -> float | None:
        if self._cancelled.is_set():
            return None
        if self._is_talking and not self._process.exit_code and self._next_message() is not None:
            cure = "Set `trial.reply` for each message of `trial.conversation()`"
            self._talk.fail(f"the block ended before it answered turn {self._talk.turn}. {cure}")
        return self._talk.ended_at()

    def stop(self) -> AgentFacts:
        acting.channels.set(self._earlier_channels)
        facts = AgentFacts(str(self.live.reply or ""), {AGENT: self._process}) if self.live else AgentFacts()
        facts = replace(facts, harness_failures=self._failures[:1])
        return self._talk.finish(facts) if self._is_talking else facts

    def _next_message(self) -> str | None:
        assert self.live
        self._is_talking = True
        if self._talk.awaits_answer:
            self._talk.answer(str(self.live.reply or ""))
        if (message := self._talk.next_message()) is not None:
            self.live.reply = ""
        return message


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
