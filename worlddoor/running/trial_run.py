"""The lifecycle of one trial, whatever its agent and its world: `begin`, then `finish`."""

import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from datetime import UTC, datetime

from door.outcomes import NoticeCode, Status
from sealing.errors import WorlddoorError
from sealing.formats.attempts import Authority
from sealing.formats.envelopes import Packet
from sealing.formats.records import Trial, World
from sealing.formats.results import Result
from worlddoor.running.agents import AGENT, AgentDriver, AgentFacts, Claimant
from worlddoor.running.hooks import HookInterruptedError, Hooks
from worlddoor.running.plan import RunContext
from worlddoor.running.recording import Recording
from worlddoor.running.services import WorldError
from worlddoor.running.worlds import WorldLauncher

# An attempt outlives its trial's timeout by this much, so that its evidence is issued before it expires.
_ATTEMPT_MARGIN_SECONDS = 600
_NOWHERE = "unix:///nonexistent"


class TrialRun:
    def __init__(
        self, run: RunContext, recording: Recording, launchers: Sequence[WorldLauncher], agent: AgentDriver
    ) -> None:
        self._run, self._recording, self._launchers, self._agent = run, recording, launchers, agent
        self._door, self._client, self._cancelled = run.door, run.door.client, run.cancelled
        self._name = Authority.new_room()
        self._fixed = run.door.fixed_world
        self._hooks = Hooks(
            run, launchers, self._fixed.name if self._fixed else self._name, recording.case.scenario.fixture
        )
        self._world: World | None = None
        self._trial: Trial | None = None
        self._in_time_until = 0.0
        self._started = False

    def begin(self) -> bool:
        """Set up the world, open the trial and start the agent. False if it did not get that far."""
        with self._recording.noting_failures(), suppress(HookInterruptedError):
            self._hooks.reset_before_start()
            for launcher in self._launchers:
                if not self._cancelled.is_set():
                    launcher.start()
            if not self._cancelled.is_set():
                self._agent.prepare(world := self._create_world())
            if not self._cancelled.is_set():
                trial = self._open(world)
            if not self._cancelled.is_set() and trial.status is not Status.HELD:
                self._agent.start(world, trial)
                self._started = True
        return self._started

    def finish(self) -> Result:
        """Wait for the agent, take the last snapshot and close the trial. Then grade it, and write its bundle."""
        ended_by_itself = self._started and self._wait_for_agent()
        cancelled = self._cancelled.is_set() and not ended_by_itself
        agent = self._agent.stop()
        for failure in agent.harness_failures:
            self._recording.note(NoticeCode.HARNESS_FAILED, failure)
        for code, detail in agent.notices:
            self._recording.note(code, detail)
        with self._recording.noting_failures(), suppress(HookInterruptedError) if cancelled else nullcontext():
            if self._trial:  # even if it was held, as when a server crashed or hung while its tools were listed
                self._check_worlds()
            if AGENT in agent.processes:
                self._last_snapshot()
        self._close(cancelled=cancelled)
        self._note_late_calls(agent)
        guarded = agent.boundaries.evaluator_files and all(launcher.is_guarded() for launcher in self._launchers)
        stopped = {f"service:{each.name}" if each.name else "world": each.stop() for each in self._launchers}
        servers = {name: facts for name, facts in stopped.items() if facts}
        result = self._recording.finish(self._trial, agent, servers, world_unreachable=guarded)
        if self._world and self._world.name == self._name:
            with suppress(WorlddoorError):
                self._client.delete_world(self._name)
        return result

    def _create_world(self) -> World:
        secrets = self._run.plan.withheld
        if self._fixed:
            self._world = self._fixed.take(self._cancelled)
        elif self._run.contract.services:
            services = {
                each.name: {"url": each.service.url or each.url, "headers": dict(each.service.headers)}
                for each in self._launchers
                if each.name and (each.url or self._door.config.manifest)
            }
            self._world = self._client.create_world(self._name, services=services, secrets=secrets)
        else:
            [only] = self._launchers
            self._world = self._client.create_world(self._name, only.url, headers=only.service.headers, secrets=secrets)
        self._recording.facts["earlier_writes"] = self._hooks.wait_for_earlier_writes()
        self._hooks.reset()
        self._recording.keep_state("state_before", self._hooks.snapshot())
        return self._world

    def _open(self, world: World) -> Trial:
        """Start the trial's clock. In evaluation mode that takes a signed attempt."""
        authority, manifest, recording = self._door.authority, self._door.config.manifest, self._recording
        timeout = recording.case.scenario.timeout_seconds
        attempt = authority and authority.prepare(world.name, lifetime_seconds=timeout + _ATTEMPT_MARGIN_SECONDS)
        self._in_time_until, asked_at = time.monotonic() + timeout, datetime.now(UTC)
        trial = self._trial = self._client.start_trial(world.name, recording.scenario_document)
        recording.set_clock(trial.created_at, asked_at)
        if authority and attempt and manifest and trial.status is not Status.HELD:
            if isinstance(self._agent, Claimant):
                recording.facts["evaluation"] = self._agent.offer(attempt, trial)
                ready: Packet | None = self._agent.ready_evidence()
            else:
                recording.facts["evaluation"] = authority.expect(attempt, trial, manifest.summary()).evaluation
                ready = self._client.admit(trial.trial_id, authority.sign(attempt, trial))
            if ready is not None:
                self._door.verifier.verify(ready, recording.expectation(trial))
        return trial

    def _wait_for_agent(self) -> bool:
        """From then on the time is the harness's, and must not make the trial expire."""
        assert self._trial
        if (ended_at := self._agent.wait(self._trial)) is None:
            return False
        with self._recording.noting_failures():
            self._trial = self._client.stop_clock(self._trial.trial_id)
            if self._trial.status is Status.EXPIRED and ended_at < self._in_time_until:
                raise WorlddoorError("the agent ended in time, but the runner told the door too late")
        return True

    def _last_snapshot(self) -> None:
        assert self._trial
        if self._fixed:
            self._fixed.wait_for_quiet(self._trial, self._cancelled)
        self._hooks.wait_for_writes_of(self._trial.trial_id)
        self._recording.keep_state("state_after", self._hooks.snapshot())
        self._recording.facts["snapshot_at"] = self._hooks.commands_began_at

    def _note_late_calls(self, agent: AgentFacts) -> None:
        if self._fixed and self._trial and self._trial.ended_at and (own := agent.processes.get(AGENT)):
            with self._recording.noting_failures():
                for code, detail in self._fixed.notices(self._trial, was_cut_off=own.exit_code != 0, idle=agent.idle):
                    self._recording.note(code, detail)

    def _check_worlds(self) -> None:
        """A world that died under the agent may be why it failed, so that is the harness's fault."""
        if problems := [problem for each in self._launchers if (problem := each.problem())]:
            raise WorldError("; ".join(problems))

    def _close(self, *, cancelled: bool) -> None:
        with self._recording.noting_failures():
            if self._trial is None:
                # Even a trial that could not start gets a record at the door, so that its result is signed.
                nowhere = None if self._door.config.manifest or self._run.contract.services else _NOWHERE
                if self._fixed or not self._world:
                    self._world = self._client.create_world(self._name, nowhere)
                self._trial = self._client.start_trial(self._name, self._recording.scenario_document)
            end = self._client.cancel_trial if cancelled else self._client.close_trial
            self._trial = end(self._trial.trial_id)
            if self._trial.started_at is None:  # its attempt was never consumed, so the evidence names none
                self._recording.facts.pop("evaluation", None)
