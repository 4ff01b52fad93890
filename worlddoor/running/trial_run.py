"""The lifecycle of one trial, whatever its agent and its world: `begin`, then `finish`."""

import time
from contextlib import suppress

from door.outcomes import NoticeCode, Status
from sealing.errors import WorlddoorError
from sealing.formats.attempts import Authority
from sealing.formats.records import Trial, World
from sealing.formats.results import Result
from worlddoor.running import ports
from worlddoor.running.agents import AGENT, AgentDriver
from worlddoor.running.hooks import Hooks, WorldError
from worlddoor.running.recording import Recording
from worlddoor.running.worlds import WorldLauncher

# An attempt outlives its trial's timeout by this much, so that its evidence is issued before it expires.
_ATTEMPT_MARGIN_SECONDS = 600
_NOWHERE = "unix:///nonexistent"


class TrialRun:
    def __init__(self, recording: Recording, launcher: WorldLauncher, agent: AgentDriver) -> None:
        self._recording, self._launcher, self._agent = recording, launcher, agent
        self._door, self._client, self._cancelled = recording.door, recording.door.client, recording.cancelled
        self._url: str | None = None
        self._world: World | None = None
        self._trial: Trial | None = None
        self._in_time_until = 0.0
        self._started = False

    def begin(self) -> bool:
        """Set up the world, open the trial and start the agent. False if it did not get that far."""
        with self._recording.noting_failures():
            self._url = self._launcher.start()
            if not self._cancelled.is_set():
                self._agent.prepare(world := self._create_world())
            if not self._cancelled.is_set() and (trial := self._open(world)).status is not Status.HELD:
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
        if AGENT in agent.processes:
            self._last_snapshot()
        self._close(cancelled=cancelled)
        guarded = agent.boundaries.evaluator_files and self._launcher.is_guarded()
        result = self._recording.finish(self._trial, agent, self._launcher.stop(), world_unreachable=guarded)
        if self._world:
            with suppress(WorlddoorError):
                self._client.delete_world(self._world.name)
        return result

    def _create_world(self) -> World:
        if self._url and not ports.listens(self._url):
            raise WorldError(f"nothing listens at {self._url}")
        self._world = self._client.create_world(Authority.new_room(), self._url, headers=self._recording.world_headers)
        hooks, facts = self._hooks(), self._recording.facts
        if self._launcher.is_shared:
            facts["earlier_writes"] = hooks.wait_for_earlier_writes()
        # A new process is a new world, but evaluation mode resets even that.
        if self._launcher.is_shared or self._door.config.manifest:
            hooks.call("reset")
        facts["state_before"] = hooks.call("snapshot")
        return self._world

    def _open(self, world: World) -> Trial:
        """Start the trial's clock. In evaluation mode that takes a signed attempt."""
        authority, manifest, recording = self._door.authority, self._door.config.manifest, self._recording
        timeout = recording.case.scenario.timeout_seconds
        attempt = authority and authority.prepare(world.name, lifetime_seconds=timeout + _ATTEMPT_MARGIN_SECONDS)
        self._in_time_until = time.monotonic() + timeout
        trial = self._trial = self._client.start_trial(world.name, recording.scenario_document)
        if authority and attempt and manifest and trial.status is not Status.HELD:
            ready = self._client.admit(trial.trial_id, authority.sign(attempt, trial))
            recording.facts["evaluation"] = authority.expect(attempt, trial, manifest.summary()).evaluation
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
        """A world that died under the agent may be why it failed, so that is the harness's fault."""
        assert self._trial
        with self._recording.noting_failures():
            if self._url and not ports.listens(self._url):
                raise WorldError(f"the world died: nothing listens at {self._url} any more")
            self._hooks().wait_for_writes_of(self._trial.trial_id)
            self._recording.facts["state_after"] = self._hooks().call("snapshot")

    def _close(self, *, cancelled: bool) -> None:
        with self._recording.noting_failures():
            if self._trial is None:
                # Even a trial that could not start gets a record at the door, so that its result is signed.
                nowhere = None if self._door.config.manifest else _NOWHERE
                self._world = self._world or self._client.create_world(Authority.new_room(), nowhere)
                self._trial = self._client.start_trial(self._world.name, self._recording.scenario_document)
            end = self._client.cancel_trial if cancelled else self._client.close_trial
            self._trial = end(self._trial.trial_id)

    def _hooks(self) -> Hooks:
        assert self._world
        return Hooks(self._client, self._door.config.seal.contract, self._world.name, self._cancelled)
