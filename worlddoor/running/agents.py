"""How a trial's agent is run. A new kind of agent is an `AgentDriver`."""

import json
import shlex
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from door.outcomes import NoticeCode
from sealing.config.contract import AGENT_ENV, MCP_PATH
from sealing.config.scenario import Scenario
from sealing.errors import WorlddoorError
from sealing.formats.attempts import Attempt
from sealing.formats.evidence import Evaluation
from sealing.formats.records import Trial, World
from sealing.formats.results import Boundaries, Message, ProcessFacts
from worlddoor.running import ports
from worlddoor.running.plan import MCP_CONFIG, RunContext, worker_variable
from worlddoor.running.processes import ProcessGroup, shell
from worlddoor.running.waiting import Watch

AGENT = "agent"

_NOT_RUN = (126, 127)  # the shell's statuses for a command that it cannot run, or find


@dataclass(frozen=True)
class AgentFacts:
    reply: str = ""
    processes: dict[str, ProcessFacts] = field(default_factory=dict)  # by caller; no `agent` if it never ran
    boundaries: Boundaries = field(default_factory=Boundaries)
    harness_failures: list[str] = field(default_factory=list)
    notices: list[tuple[NoticeCode, str]] = field(default_factory=list)
    transcript: list[Message] = field(default_factory=list)
    cut_messages: list[int] = field(default_factory=list)
    idle: threading.Event | None = None  # of an agent that cannot be stopped: set when its last answer comes


class AgentDriver(Protocol):
    """Its methods are called in this order. `stop` is called however far the others got."""

    def prepare(self, world: World) -> None:
        """Do what must not count towards the agent's time."""
        return

    def start(self, world: World, trial: Trial) -> None: ...

    def wait(self, trial: Trial) -> float | None:
        """Return when the agent ended, by `time.monotonic`, or None if it had to be stopped."""

    def stop(self) -> AgentFacts: ...


@runtime_checkable
class Claimant(Protocol):
    """A driver whose agent takes the attempt to the door by itself, between `prepare` and `start`."""

    def offer(self, attempt: Attempt, trial: Trial) -> Evaluation:
        """Pass the attempt on, and return what the evidence must say of it."""

    def ready_evidence(self) -> bytes | None:
        """Wait for what the door gave the agent. None if the run was cancelled first."""


def mcp_servers(run: RunContext, channel: str) -> dict[str, Any]:
    """An `mcpServers` table whose servers are the door, on this channel."""
    contract, names = run.contract, run.plan.mcp_names
    paths = {names.get(name, name): f"/{name}" for name in contract.services if contract.is_mcp(name)}
    if not paths and contract.mcp:
        paths = {"worlddoor": MCP_PATH}
    return {name: {"type": "http", "url": channel + path} for name, path in paths.items()}


class CommandAgent(AgentDriver):
    """The agent's command, and each worker that is a process of its own."""

    def __init__(self, run: RunContext, scenario: Scenario, cleanup: ExitStack) -> None:
        self._run, self._plan, self._scenario, self._cleanup = run, run.plan, scenario, cleanup
        self._processes: dict[str, ProcessGroup] = {}
        self._ports: dict[str, int] = {}

    def prepare(self, world: World) -> None:
        self._ports = {id: self._cleanup.enter_context(ports.free_port()) for id in self._plan.workers}
        if self._plan.wait_for_workers:
            self._start_workers(world)
            for id in self._ports:
                if problem := ports.await_listener(self._url(id), self._processes[f"worker:{id}"], self._run.cancelled):
                    raise WorlddoorError(f"the worker {id} {problem} (one that never listens needs --no-wait)")

    def start(self, world: World, trial: Trial) -> None:
        if not self._plan.wait_for_workers:
            # Only now, since such a worker may call at once.
            self._start_workers(world)
        apart = {self._run.contract.address_envs[id] for id in self._ports}
        env = {name: address for name, address in world.env.items() if name not in apart}
        env |= {worker_variable(id): self._url(id) for id in self._ports}
        file = self._mcp_file(self._plan.agent, world.env[AGENT_ENV])
        self._start_agent([word.replace(MCP_CONFIG, str(file)) for word in self._plan.agent], env, file)

    def wait(self, trial: Trial) -> float | None:
        agent = self._processes[AGENT]
        watch = Watch(self._run, trial, self._scenario.timeout_seconds, self._stop_late_workers)
        if watch.until(agent.exited.wait):
            return agent.exited_at
        agent.stop(out_of_time=watch.is_out_of_time)
        return None

    def stop(self) -> AgentFacts:
        for process in self._processes.values():
            process.stop()
        facts = {name: process.facts() for name, process in self._processes.items()}
        failures = [
            f"the command of {name} could not be run: {own.stderr}"
            for name, own in facts.items()
            if name != AGENT and not self._plan.wait_for_workers and own.exit_code in _NOT_RUN
        ]
        if AGENT not in facts:
            return AgentFacts(processes=facts, harness_failures=failures)
        all_apart, sandboxed = self._run.contract.address_envs.keys() <= self._ports.keys(), bool(self._run.sandbox)
        leaked = any(process.cleanup == "leaked" for process in facts.values())
        boundaries = Boundaries(
            identity=sandboxed and all_apart,
            evaluator_files=sandboxed,
            execution_timeout=bool(self._ports) and all_apart and not leaked,
        )
        return AgentFacts(facts[AGENT].stdout, facts, boundaries, failures)

    def _start_agent(self, argv: list[str], env: dict[str, str], file: Path | None) -> None:
        self._spawn(AGENT, argv, env, self._plan.agent_folder, file, stdin=self._scenario.input)

    def _stop_late_workers(self, trial: Trial) -> None:
        for id in self._plan.workers.keys() & trial.late_workers:
            self._processes[f"worker:{id}"].stop(out_of_time=True)

    def _url(self, worker_id: str) -> str:
        return f"http://127.0.0.1:{self._ports[worker_id]}"

    def _start_workers(self, world: World) -> None:
        for id, port in self._ports.items():
            variable = self._run.contract.address_envs[id]
            env = {variable: (channel := world.env[variable]), "PORT": str(port)}
            env |= {name: f"{channel}/{service}" for service, name in self._run.contract.service_envs.items()}
            file = self._mcp_file([self._plan.workers[id]], channel)
            command = self._plan.workers[id].replace(MCP_CONFIG, shlex.quote(str(file)))
            # A sandbox ends with its first process, so that shell must sit out SIGTERM for the worker to get its grace.
            argv = shell(f"trap : TERM; {command}" if self._run.sandbox else command, port)
            self._spawn(f"worker:{id}", argv, env, self._plan.worker_folder, file)

    def _mcp_file(self, command: Sequence[str], channel: str) -> Path | None:
        """Written only if the command asks for it. It holds the channel's token, so it ends with the trial."""
        if not any(MCP_CONFIG in word for word in command):
            return None
        file = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(dir=self._run.scratch)), "mcp.json")
        file.touch(0o600)
        file.write_text(json.dumps({"mcpServers": mcp_servers(self._run, channel)}, indent=2) + "\n")
        return file

    def _spawn(
        self,
        name: str,
        argv: list[str],
        env: dict[str, str],
        cwd: Path | None,
        file: Path | None,
        pipes: tuple[int, int] | None = None,
        stdin: str = "",
    ) -> ProcessGroup:
        argv = self._run.sandbox.confine(argv, cwd, file) if self._run.sandbox else argv
        self._processes[name] = ProcessGroup(argv, self._run.agent_env | env, cwd=cwd, stdin=stdin, pipes=pipes)
        self._cleanup.callback(self._processes[name].facts)
        return self._processes[name]
