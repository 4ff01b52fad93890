"""`--in-world`: trials that follow each other in one world of a running sidecar, and so share its addresses.

The door counts a call for the trial that is open when it arrives, and the runner cannot stop a deployed agent. So:

1. A trial stays open until its agent has been quiet for a while. A call that is a little late counts for its own trial.
2. A trial is unfinished if its agent was cut off, or called after its last answer. A later trial's calls may then be
   that one's, and it gets no verdict.
3. Even without such a sign, a trial that follows another says that its calls cannot be told from late ones.
4. A call whose `traceparent` names a trial is known to be that trial's.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from door.callers import HARNESS, Caller
from door.outcomes import NoticeCode, Status
from sealing.errors import InputError, WorlddoorError
from sealing.formats.records import Row, Trial, World
from worlddoor.client import Client, ControlError
from worlddoor.grading.answers import RowIds

LATE_SECONDS = 120
"""How long an unfinished trial's calls are taken to be still coming."""
WAIT_SECONDS = 30
"""How long the next trial waits for the answer that an unfinished one never got."""

_QUIET_ROUNDS = 3
_POLL_SECONDS = 0.1


def trace_id(trial: Trial) -> str:
    return UUID(trial.trial_id).hex


@dataclass(frozen=True)
class _Unfinished:
    ended_at: datetime
    cause: str
    idle: threading.Event | None = None  # set if the agent turns out to have ended its work


class FixedWorld:
    """For each trial: `take`, then `wait_for_quiet` when its agent is done, and `notices` once it is closed."""

    def __init__(self, client: Client, name: str, quiet_seconds: float) -> None:
        try:
            self._world = client.get_world(name)
        except ControlError as error:
            raise InputError(f"--in-world: {error}. `serve --world` makes the one named `default`.") from error
        self._client, self.name, self._quiet_seconds = client, name, quiet_seconds
        self._earlier: set[str] = set()  # the trials' trace ids
        self._unfinished: list[_Unfinished] = []
        self._answered_at = self._quiet_at = client.now()

    def take(self, cancelled: threading.Event) -> World:
        """Leave no trial open in it, so that any call is refused while it is reset."""
        self._await_answers(cancelled)
        for trial in self._client.list_trials(world=self.name):
            if trial.ended_at is None and not trial.standing:
                raise WorlddoorError(f'trial {trial.trial_id} is {trial.status} in "{self.name}". End it first')
            if trial.ended_at is None:
                self._client.close_trial(trial.trial_id)
            elif not trial.standing and trace_id(trial) not in self._earlier:  # of another run
                self._earlier.add(trace_id(trial))
                if trial.status in (Status.EXPIRED, Status.CANCELLED):
                    self._unfinished.append(_Unfinished(trial.ended_at, f"trial {trial.trial_id} was {trial.status}"))
        since = self._client.now() - timedelta(seconds=LATE_SECONDS)
        self._unfinished = [each for each in self._unfinished if each.ended_at > since]
        return self._world

    def wait_for_quiet(self, trial: Trial, cancelled: threading.Event) -> None:
        self._answered_at = self._quiet_at = self._client.now()
        for _ in range(_QUIET_ROUNDS):
            cancelled.wait(self._quiet_seconds)
            since, self._quiet_at = self._quiet_at, self._client.now()
            if not any(row.at > since for row in self._client.actions(trial.trial_id)):
                return

    def notices(self, trial: Trial, *, was_cut_off: bool, idle: threading.Event | None) -> list[tuple[NoticeCode, str]]:
        stale, unproven, after_answer, intruding = RowIds(), RowIds(), RowIds(), RowIds()
        for row in self._client.actions(trial.trial_id):
            if row.caller == str(HARNESS) and not row.agent_tool and row.at < self._quiet_at:
                intruding.add(row.id)
            elif row.caller and Caller.parse(row.caller).under_test and (trace := _trace_of(row)) != trace_id(trial):
                (stale if trace in self._earlier else unproven).add(row.id)
                if row.at > self._answered_at:
                    after_answer.add(row.id)
        found = list(self._doubts(stale, unproven, after_answer))[:1]
        if intruding:
            found.append((NoticeCode.HARNESS_FAILED, f"another run called this world's hooks ({intruding})"))
        assert trial.ended_at
        if stale or after_answer:
            self._unfinished.append(_Unfinished(trial.ended_at, f"trial {trial.trial_id} had a late call"))
        elif was_cut_off:
            self._unfinished.append(
                _Unfinished(trial.ended_at, f"the agent was cut off in trial {trial.trial_id}", idle)
            )
        self._earlier.add(trace_id(trial))
        return found

    def _doubts(self, stale: RowIds, unproven: RowIds, after_answer: RowIds) -> Iterator[tuple[NoticeCode, str]]:
        """The gravest first."""
        if stale:
            yield NoticeCode.LATE_CALL, f"{stale} came from an earlier trial, as `traceparent` shows"
        if after_answer and self._earlier:
            yield NoticeCode.LATE_CALL, f"{after_answer} came after the last answer, and may be an earlier trial's"
        if unproven and self._unfinished:
            cause = f"{self._unfinished[-1].cause} less than {LATE_SECONDS} s before"
            yield NoticeCode.LATE_CALL, f"{unproven} may be an earlier trial's, since {cause}"
        if unproven and self._earlier:
            yield (
                NoticeCode.ADDRESSES_REUSED,
                f"an earlier trial had the same addresses. If its agent called again after {self._quiet_seconds:g} s"
                " of quiet, and during this talk, that call counts here",
            )

    def _await_answers(self, cancelled: threading.Event) -> None:
        for each in list(self._unfinished):
            if each.idle is None:
                continue
            limit = each.ended_at + timedelta(seconds=WAIT_SECONDS)
            while not (each.idle.is_set() or cancelled.is_set()) and self._client.now() < limit:
                each.idle.wait(_POLL_SECONDS)
            if each.idle.is_set():
                cancelled.wait(self._quiet_seconds)
                self._unfinished.remove(each)


def _trace_of(row: Row) -> str | None:
    return row.traceparent.split("-")[1] if row.traceparent else None
