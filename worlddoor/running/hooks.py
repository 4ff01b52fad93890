"""Reset and snapshot, by route or by command, and the wait for writes that would spoil a snapshot."""

import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from datetime import datetime
from functools import partial
from typing import Any

from door import values
from sealing.errors import WorlddoorError
from sealing.formats.records import MAX_SNAPSHOT_BYTES, HookAnswer, UnsettledWrite
from worlddoor.running.plan import RunContext
from worlddoor.running.processes import last_lines
from worlddoor.running.services import WorldError
from worlddoor.running.waiting import in_background
from worlddoor.running.worlds import WorldLauncher

# A write is waited for until it is this old, so one that never settles does not delay each trial that follows.
OWN_WRITE_SECONDS, EARLIER_WRITE_SECONDS = 10, 30

_POLL_SECONDS = 0.05
_LIMIT = f"{MAX_SNAPSHOT_BYTES // 2**20} MiB, which is the limit of a snapshot"
_ROUTE_SECONDS_AFTER_CANCEL, _COMMAND_SECONDS_AFTER_CANCEL = 5, 1


class HookInterruptedError(WorlddoorError):
    """Ctrl-C ended a hook's command, which is no fault of the world's."""


class Hooks:
    def __init__(self, run: RunContext, launchers: Sequence[WorldLauncher], world: str, fixture: Any) -> None:
        self._run, self._client, self._cancelled = run, run.door.client, run.cancelled
        self._launchers, self._world, self._fixture = launchers, world, fixture
        self.commands_began_at: datetime | None = None
        """The database's time just before the latest snapshot's first command."""

    def reset_before_start(self) -> None:
        for launcher in self._launchers:
            if launcher.resets_first and launcher.service.reset:
                self._run_command(launcher, "reset", self._fixture)

    def reset(self) -> None:
        # A new process is a new world, so its route is called only to hand over a fixture, or in evaluation mode.
        always = self._fixture is not None or self._run.door.config.manifest
        for launcher in self._launchers:
            if launcher.service.reset:
                if not launcher.resets_first:
                    self._run_command(launcher, "reset", self._fixture)
            elif self._has_route(launcher, "reset") and (launcher.is_shared or always):
                self._call_route(launcher, "reset", self._fixture)

    def snapshot(self) -> Any:
        """The world's state, or that of each service by its name. None if nothing has a snapshot."""
        by_command = [launcher for launcher in self._launchers if launcher.service.snapshot]
        # The commands come first, so that their time is the earliest.
        self.commands_began_at = self._client.now() if by_command else None
        states = {launcher.name: self._printed_state(launcher) for launcher in by_command}
        for launcher in self._launchers:
            if launcher.name not in states and self._has_route(launcher, "snapshot"):
                states[launcher.name] = self._call_route(launcher, "snapshot")
        return (states or None) if self._run.contract.services else states.get(None)

    def wait_for_earlier_writes(self) -> list[int]:
        """On the services that trials share. Returns the ids of those that are still unsettled."""
        shared = {launcher.name for launcher in self._launchers if launcher.is_shared}
        if not shared:
            return []
        writes = self._wait(lambda write: write.service in shared and write.seconds < EARLIER_WRITE_SECONDS)
        return [write.id for write in writes if write.service in shared]

    def wait_for_writes_of(self, trial_id: str) -> None:
        self._wait(lambda write: write.trial_id == trial_id and write.seconds < OWN_WRITE_SECONDS)

    def _wait(self, is_worth_it: Callable[[UnsettledWrite], bool]) -> list[UnsettledWrite]:
        writes = self._client.unsettled_writes(self._world)
        # Only for these, since a thread that the agent left behind may go on writing for ever.
        awaited = {write.id for write in writes}
        while any(w.id in awaited and is_worth_it(w) for w in writes) and not self._cancelled.wait(_POLL_SECONDS):
            writes = self._client.unsettled_writes(self._world)
        return writes

    def _has_route(self, launcher: WorldLauncher, hook: str) -> bool:
        return hook in self._run.contract.hooks_of(launcher.name) and bool(
            launcher.url or launcher.service.is_registered or self._run.door.config.manifest
        )

    def _call_route(self, launcher: WorldLauncher, hook: str, body: Any = None) -> Any:
        answer = self._unless_cancelled(hook, launcher.name, body)
        what = f"the {hook} hook{_of(launcher)}, {self._run.contract.hooks_of(launcher.name)[hook]},"
        if not 200 <= answer.status < 300:
            cause = "got no answer" if answer.status in (502, 504) else "failed"
            raise WorldError(f"{what} {cause} (status {answer.status})")
        if hook == "snapshot" and answer.result is None:
            raise WorldError(f"{what} did not answer with JSON of at most {_LIMIT}")
        return answer.result

    def _unless_cancelled(self, hook: str, service: str | None, body: Any) -> HookAnswer:
        answer = in_background(partial(self._client.call_hook, self._world, hook, service=service, body=body))
        while not wait([answer], _POLL_SECONDS).done:
            if self._cancelled.is_set() and not wait([answer], _ROUTE_SECONDS_AFTER_CANCEL).done:
                raise WorlddoorError(f"the run was interrupted while it waited for the {hook} hook")
        return answer.result()

    def _printed_state(self, launcher: WorldLauncher) -> Any:
        printed, cause = self._run_command(launcher, "snapshot"), "it is null"
        try:
            if (state := values.parse(printed.encode(), repeats=True)) is not None:
                return state
        except ValueError as error:
            cause = str(error) if printed.strip() else "it is empty"
        raise WorldError(f"the snapshot command{_of(launcher)} must print the state as one JSON value: {cause}")

    def _run_command(self, launcher: WorldLauncher, hook: str, given: Any = None) -> str:
        """Returns what it printed."""
        service, what = launcher.service, f"the {hook} command{_of(launcher)}"
        stdin = "" if given is None else json.dumps(given, ensure_ascii=False) + "\n"
        process = launcher.spawn(getattr(service, hook), stdin=stdin)
        limit = time.monotonic() + service.hook_seconds
        while not process.exited.wait(_POLL_SECONDS) and not (hook == "snapshot" and process.stdout_cut):
            # A moment more, since the last snapshot shows what the cancelled agent had done.
            if self._cancelled.is_set() and not process.exited.wait(_COMMAND_SECONDS_AFTER_CANCEL):
                process.facts()
                raise HookInterruptedError(f"the run was interrupted while it waited for {what}")
            if time.monotonic() > limit and not process.exited.is_set():
                late = f"{what} did not end within {service.hook_seconds:g} s (`hook_seconds` sets that limit)"
                raise WorldError(late + last_lines(process.facts().stderr))
        if (facts := process.facts()).stdout_cut and hook == "snapshot":
            raise WorldError(f"{what} printed more than {_LIMIT}")
        if facts.exit_code:
            raise WorldError(f"{what} ended with status {facts.exit_code}{last_lines(facts.stderr)}")
        return facts.stdout


def _of(launcher: WorldLauncher) -> str:
    return f" of {launcher.label}" if launcher.name else ""
