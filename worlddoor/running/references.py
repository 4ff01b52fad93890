"""The reference calls of `state_like` checks. Each check's are a trial of their own, with the harness as its agent."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from door.callers import HARNESS
from door.matching.truth import Truth
from door.outcomes import Impact, NoticeCode, Outcome, Status
from sealing.config.checks import ReferenceCall
from sealing.config.scenario import Scenario
from sealing.errors import WorlddoorError
from sealing.formats.records import Trial, World
from sealing.formats.results import ProcessFacts, Result
from worlddoor.bundle import Bundle
from worlddoor.grading import differences
from worlddoor.grading.calls import Call, Tool
from worlddoor.running.agents import AGENT, AgentDriver, AgentFacts
from worlddoor.running.cases import Case
from worlddoor.running.plan import RunContext
from worlddoor.running.recording import Recording
from worlddoor.running.trial_run import TrialRun
from worlddoor.running.waiting import Watch, in_background
from worlddoor.running.worlds import launchers

_SECONDS = 300


def play(run: RunContext, recording: Recording) -> bool:
    """Before the agent's trial, so that a wrong reference costs no run of a model. False if that must not begin."""
    for check in recording.case.scenario.checks:
        if check.state_like is None:
            continue
        with tempfile.TemporaryDirectory(dir=run.scratch) as folder:
            result = _play(run, recording.case, check.state_like, bundle := Bundle(Path(folder)))
            obstacle = next(_obstacles(result, bundle), None)
        if run.cancelled.is_set():
            return False
        if obstacle:
            recording.note(obstacle[0], f"the reference of the check {check.id} failed: {obstacle[1]}")
            return False
        recording.references[check.id] = result
    return True


def _play(run: RunContext, case: Case, calls: Sequence[ReferenceCall], bundle: Bundle) -> Result:
    name = f"reference of {case.scenario.name}"[:200]
    scenario = Scenario(name=name, fixture=case.scenario.fixture, timeout_seconds=_SECONDS)
    recording = Recording(run, replace(case, scenario=scenario, check_sources={}), bundle)
    with ExitStack() as cleanup:
        trial = TrialRun(run, recording, launchers(run, cleanup), _Harness(run, calls))
        trial.begin()
        return trial.finish()


def _obstacles(result: Result, bundle: Bundle) -> Iterator[tuple[NoticeCode, str]]:
    """Why its last snapshot is not that of a fresh world after just those calls."""
    grave = NoticeCode.having(Impact.HARNESS_FAILED) | NoticeCode.having(Impact.HELD)
    yield from ((grave[notice.code], notice.detail) for notice in result.notices if notice.code in grave)
    if result.status is not Status.CLOSED:
        yield NoticeCode.HARNESS_FAILED, f"its trial was {result.status}"
    if result.call_count or result.earlier_writes:
        yield NoticeCode.HARNESS_FAILED, "an earlier trial's call may have landed in its world"
    tools = {name: Tool(name, facts) for name, facts in result.tools.items()}
    rows = (row for row in bundle.rows() if row.caller == str(HARNESS) and row.agent_tool)
    # A call that did nothing would leave a reference that an idle agent matches.
    for at, call in enumerate(Call(row, tools) for row in rows):
        if call.carried_out.truth is not Truth.YES:
            yield NoticeCode.HARNESS_FAILED, f"state_like[{at}], {call.row.agent_tool}, {_failure(call)}"


def _failure(call: Call) -> str:
    row = call.row
    said = "" if row.result is None else f": {differences.show(row.result)}"
    if row.outcome is Outcome.COMMITTED:
        return f"got an answer that is no sure success{said}"
    return f"got status {row.status}{said}"


class _Harness(AgentDriver):
    """Makes the calls in order. No list, rule, fault or stub applies to them."""

    def __init__(self, run: RunContext, calls: Sequence[ReferenceCall]) -> None:
        self._run, self._calls = run, calls
        self._facts, self._ended = AgentFacts(), False

    def start(self, world: World, trial: Trial) -> None:
        done = in_background(lambda: self._call_all(world))
        if Watch(self._run, trial, _SECONDS).until(lambda seconds: wait([done], seconds).done):
            done.result()
            self._facts = AgentFacts(processes={AGENT: ProcessFacts(exit_code=0)})
        elif not self._run.cancelled.is_set():
            raise WorlddoorError(f"its calls did not end within {_SECONDS} s")

    def wait(self, trial: Trial) -> float | None:
        return time.monotonic() if self._facts.processes else None

    def stop(self) -> AgentFacts:
        self._ended = True
        return self._facts

    def _call_all(self, world: World) -> None:
        for at, call in enumerate(self._calls):
            if self._ended:
                return
            try:
                self._run.door.client.call_tool(world.name, call.tool, call.arguments)
            except WorlddoorError as error:
                raise WorlddoorError(f"state_like[{at}], {call.tool}: {error}") from error
