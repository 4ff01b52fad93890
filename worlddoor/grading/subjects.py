"""A check's subject is whose calls it looks at: one worker, or the task (the agent and all its workers)."""

from door.callers import AGENT
from door.decision import Code
from door.matching.truth import Doubt
from door.outcomes import Status
from sealing.config.checks import TASK
from sealing.formats.records import Row
from sealing.formats.results import Facts, ProcessFacts, WorkerResult, WorkerStatus
from worlddoor.grading.answers import DoubtfulRows, RowIds
from worlddoor.grading.calls import Call

WORKER = "worker:"

_MORE_TIME = "raise its `worker_budget_seconds`"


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
        self.in_doubt = DoubtfulRows()
        self.call_count = 0
        self._late = RowIds()

    def observe(self, call: Call) -> None:
        row = call.row
        self.call_count += 1
        if self.name != TASK and row.refusal_code == Code.DEADLINE_PASSED:
            self._late.add(row.id)
        if self._keeps_rows:
            self.rows.append(row)
            if doubt := call.misleading():
                self.in_doubt.add_doubt(row.id, doubt)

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
        return "completed" if self.call_count else "no_calls"

    @property
    def interruption(self) -> Doubt | None:
        """Why the subject did not get to finish, if it did not."""
        return {
            "stopped": Doubt("the worker was stopped at its deadline", f"{_MORE_TIME}, or have it exit when done"),
            "cancelled": Doubt("the trial was cancelled", "run it again"),
            "deadline_passed": Doubt(f"the worker had a call refused as late ({self._late})", _MORE_TIME),
        }.get(self.status)

    def as_worker(self) -> WorkerResult:
        processes = self._facts.processes
        process = processes.get(self.name) or processes.get(str(AGENT)) or ProcessFacts()
        return WorkerResult(status=self.status, cleanup=process.cleanup)
