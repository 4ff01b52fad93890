"""Plays one trial with processes: the world, each worker that has its own, and the agent."""

import secrets
import shlex
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from door.outcomes import NoticeCode, Status
from sealing.addresses import Address
from sealing.errors import WorlddoorError
from sealing.records import Trial, World
from sealing.results import Boundaries, ProcessFacts, Result
from worlddoor.bundle import Bundle
from worlddoor.running import ports
from worlddoor.running.cases import Case
from worlddoor.running.door import Door
from worlddoor.running.episode import Episode
from worlddoor.running.hooks import WorldError
from worlddoor.running.isolation import IsolationError, Sandbox
from worlddoor.running.plan import Plan, worker_variable
from worlddoor.running.processes import Process

AGENT, WORLD = "agent", "world"

_POLL_SECONDS = 0.2
_KEPT_OUTPUT = 64 * 1024
_NOT_RUN = (126, 127)  # the shell's statuses for a command that it cannot run, or find


@dataclass(frozen=True)
class Stage:
    """What all the trials of a run share."""

    door: Door
    plan: Plan
    isolation: Sandbox | IsolationError | None
    scratch: Path  # for worlds' sockets; hidden from sandboxes
    world_env: dict[str, str]
    agent_env: dict[str, str]
    cancelled: threading.Event


class Cast:
    def __init__(self, stage: Stage, case: Case, bundle: Bundle) -> None:
        self._stage, self._plan, self._case = stage, stage.plan, case
        self._contract = stage.door.terms.seal.contract
        self._sandbox = stage.isolation if isinstance(stage.isolation, Sandbox) else None
        self._episode = Episode(stage.door, case, bundle, stage.plan.world_headers, stage.cancelled)
        self._processes: dict[str, Process] = {}
        self._held = ExitStack()
        self._agent_finished = False
        self._url = stage.plan.world

    def play(self) -> Result:
        episode = self._episode
        with self._held:
            if isinstance(self._stage.isolation, IsolationError):
                episode.note(NoticeCode.ISOLATION_UNAVAILABLE, self._stage.isolation)
            else:
                with episode.noting():
                    self._perform()
            cancelled = self._stage.cancelled.is_set() and not self._agent_finished
            world = self._processes.get(WORLD)
            facts = self._stop([name for name in self._processes if name != WORLD])
            for name, own in facts.items():
                if name != AGENT and not self._plan.wait_for_workers and own.exit_code in _NOT_RUN:
                    episode.note(NoticeCode.HARNESS_FAILED, f"the command of {name} could not be run: {own.stderr}")
            if AGENT in facts:
                episode.last_look()
            episode.end(cancelled=cancelled)
            boundaries = self._boundaries(facts)
            facts |= self._stop([WORLD] if world else [])
        return episode.finish(
            reply=facts[AGENT].stdout if AGENT in facts else "",
            processes={
                name: {**own.model_dump(), "stdout": "" if name == AGENT else own.stdout[:_KEPT_OUTPUT]}
                for name, own in facts.items()
            },
            boundaries=boundaries.model_dump(),
            enforcement="isolated" if boundaries.identity else "cooperative",
        )

    def _perform(self) -> None:
        plan, cancelled = self._plan, self._stage.cancelled
        if plan.world_command:
            self._start_world(plan.world_command)
        if cancelled.is_set():
            return
        # A new process is a new world, but evaluation mode resets even that.
        reset = not plan.world_command or bool(self._stage.door.terms.manifest)
        world = self._episode.create_world(self._url, reset=reset, shared=not plan.world_command)
        worker_ports = {id: self._held.enter_context(ports.free_port()) for id in plan.workers}
        worker_urls = {id: f"http://127.0.0.1:{port}" for id, port in worker_ports.items()}
        if plan.wait_for_workers:
            self._start_workers(world, worker_ports)
            for id, worker_url in worker_urls.items():
                if problem := ports.await_listener(worker_url, self._processes[f"worker:{id}"], cancelled):
                    raise WorlddoorError(f"the worker {id} {problem} (one that never listens needs --no-wait)")
        if cancelled.is_set() or not (trial := self._episode.start()):
            return
        if not plan.wait_for_workers:
            # Only now, since such a worker may call at once.
            self._start_workers(world, worker_ports)
        apart = {self._contract.address_envs[id] for id in plan.workers}
        env = {name: address for name, address in world.env.items() if name not in apart}
        env |= {worker_variable(id): worker_url for id, worker_url in worker_urls.items()}
        self._watch(trial, self._start(AGENT, list(plan.agent), env, stdin=self._case.scenario.input))

    def _start_world(self, command: str) -> None:
        port = self._held.enter_context(ports.free_port())
        socket = self._stage.scratch / f"{secrets.token_hex(4)}.sock"
        self._held.callback(socket.unlink, missing_ok=True)
        base = self._plan.world_path or "/"
        self._url = f"unix://{socket}:{base}" if "{socket}" in command else f"http://127.0.0.1:{port}{base}"
        argv = _shell(command.replace("{socket}", shlex.quote(str(socket))), port)
        world = self._start(WORLD, argv, {"PORT": str(port)})
        if problem := ports.await_listener(self._url, world, self._stage.cancelled):
            raise WorldError(f"the world {problem}")

    def _start_workers(self, world: World, worker_ports: dict[str, int]) -> None:
        for id, port in worker_ports.items():
            variable, command = self._contract.address_envs[id], self._plan.workers[id]
            # A sandbox ends with its first process, so that shell must sit out SIGTERM for the worker to get its grace.
            argv = _shell(f"trap : TERM; {command}" if self._sandbox else command, port)
            self._start(f"worker:{id}", argv, {variable: world.env[variable], "PORT": str(port)})

    def _start(self, name: str, argv: list[str], env: dict[str, str], stdin: str = "") -> Process:
        if self._sandbox:
            argv = self._sandbox.tether(argv) if name == WORLD else self._sandbox.confine(argv)
        inherited = self._stage.world_env if name == WORLD else self._stage.agent_env
        process = self._processes[name] = Process(argv, inherited | env, stdin=stdin, cwd=self._plan.cwd)
        self._held.callback(process.facts)
        return process

    def _watch(self, trial: Trial, agent: Process) -> None:
        """Until the agent ends or the trial does, stop each worker whose deadline has come by the database's clock."""
        limit = time.monotonic() + self._case.scenario.timeout_seconds
        while not agent.exited.wait(min(_POLL_SECONDS, max(limit - time.monotonic(), 0))):
            with suppress(WorlddoorError):  # an outage shows in the trial's notices
                trial = self._stage.door.client.get_trial(trial.trial_id)
            for id in self._plan.workers.keys() & trial.late_workers:
                self._processes[f"worker:{id}"].stop(out_of_time=True)
            out_of_time = trial.status is Status.EXPIRED or time.monotonic() >= limit
            if out_of_time or trial.ended_at or self._stage.cancelled.is_set():
                return agent.stop(out_of_time=out_of_time)
        self._agent_finished = True
        self._episode.stop_clock(agent.exited_at)

    def _stop(self, names: list[str]) -> dict[str, ProcessFacts]:
        for name in names:
            self._processes[name].stop()
        return {name: self._processes[name].facts() for name in names}

    def _boundaries(self, facts: dict[str, ProcessFacts]) -> Boundaries:
        if AGENT not in facts:
            return Boundaries()
        all_apart = self._contract.address_envs.keys() <= self._plan.workers.keys()
        leaked = any(process.cleanup == "leaked" for process in facts.values())
        return Boundaries(
            identity=bool(self._sandbox) and all_apart,
            evaluator_files=bool(self._sandbox),
            execution_timeout=bool(self._plan.workers) and all_apart and not leaked,
            world_unreachable=bool(self._sandbox) and self._world_is_guarded(),
        )

    def _world_is_guarded(self) -> bool:
        """Whether it listens only where sandboxes cannot see, or turns away a read without the door's headers."""
        if self._url is None:
            return False
        if Address.parse(self._url).socket:
            return WORLD in self._processes and not self._processes[WORLD].listens_on_tcp()
        if not self._plan.world_headers:
            return False
        # A tool's route, since many a server forbids its root to everyone.
        tools = self._contract.tools_by_name.items()
        reads = (t.route for name, t in tools if t.route.method == "GET" and self._contract.effect(name) == "read")
        path = next((route.fill(dict.fromkeys(route.names, "0")) for route in reads), "/")
        try:
            return httpx.get(self._url.rstrip("/") + path, trust_env=False).status_code in (401, 403)
        except httpx.HTTPError:
            return False


def _shell(command: str, port: int) -> list[str]:
    return ["/bin/sh", "-c", command.replace("{port}", str(port))]
