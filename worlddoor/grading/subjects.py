"""Whom a check is about: the task, which is the agent and its workers, or one worker."""

from door.callers import AGENT
from door.decision import Code
from door.outcomes import Status
from sealing.records import Row
from sealing.results import Facts, ProcessFacts, WorkerResult, WorkerStatus
from sealing.scenario import TASK
from worlddoor.grading import doubt
from worlddoor.grading.answers import RowIds

WORKER = "worker:"

_INTERRUPTIONS: dict[WorkerStatus, str] = {
    "stopped": "the worker was stopped at its deadline",
    "cancelled": "the trial was cancelled",
    "deadline_passed": "the worker had a call refused as late",
}


def of(row: Row) -> tuple[str, ...]:
    """The subjects that a row belongs to."""
    if row.caller and row.caller.startswith(WORKER):
        return TASK, row.caller
    return (TASK,) if row.caller == str(AGENT) else ()


class Subject:
    """What a subject's rows add up to. The rows themselves are kept only if a Python check needs them."""

    def __init__(self, name: str, facts: Facts, *, keeps_rows: bool) -> None:
        self.name, self._facts, self._keeps_rows = name, facts, keeps_rows
        self.rows: list[Row] = []
        self.in_doubt = RowIds()
        self.called = False
        self._late = False

    def see(self, row: Row) -> None:
        self.called = True
        self._late |= self.name != TASK and row.refusal_code == Code.DEADLINE_PASSED
        if self._keeps_rows:
            self.rows.append(row)
            if doubt.is_doubtful(row, self._facts.tools):
                self.in_doubt.add(row.id)

    @property
    def status(self) -> WorkerStatus:
        process = self._facts.processes.get(self.name, ProcessFacts())
        if process.stopped:
            return "stopped"
        if self._facts.status is Status.CANCELLED:
            return "cancelled"
        if self._late:
            return "deadline_passed"
        if process.crashed:
            return "crashed"
        return "completed" if self.called else "no_calls"

    @property
    def interruption(self) -> str | None:
        """Why the subject did not get to finish, if it did not."""
        return _INTERRUPTIONS.get(self.status)

    def as_worker(self) -> WorkerResult:
        processes = self._facts.processes
        process = processes.get(self.name) or processes.get(str(AGENT)) or ProcessFacts()
        return WorkerResult(status=self.status, cleanup=process.cleanup)
