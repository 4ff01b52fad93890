"""One pass over a trial's rows, and the result that follows from it."""

import re
from collections.abc import Iterable, Mapping

from door import values
from door.outcomes import NoticeCode
from door.redaction import is_redacted
from sealing.records import Notice, Row
from sealing.results import Facts, GradedCheck, Result
from sealing.scenario import TASK, Check, Scenario
from worlddoor.grading import doubt, python_checks, state, subjects, verdicts
from worlddoor.grading.answers import Answer, RowIds, one_line
from worlddoor.grading.changes import Ledger
from worlddoor.grading.counting import Tally
from worlddoor.grading.python_checks import TrialRecord
from worlddoor.grading.subjects import WORKER, Subject


def grade(facts: Facts, scenario: Scenario, rows: Iterable[Row], check_sources: Mapping[str, bytes]) -> Result:
    """Grade a trial from its rows, in id order. `facts` may be an earlier result, whose grades are ignored."""
    own = facts.model_dump(include=set(Facts.model_fields))
    storable = Facts.model_validate({name: values.clean(value) for name, value in own.items()})
    grader = _Grader(storable, scenario.checks, check_sources)
    for row in rows:
        grader.see(row)
    return grader.result()


class _Grader:
    def __init__(self, facts: Facts, checks: list[Check], sources: Mapping[str, bytes]) -> None:
        self._facts, self._checks, self._sources = facts, checks, sources
        self._workers = [caller for caller in facts.callers if caller.startswith(WORKER)]
        in_python = {check.subject for check in checks if check.python}
        names = {*self._workers, *(check.subject for check in checks)}
        self._subjects = {name: Subject(name, facts, keeps_rows=name in in_python) for name in names}
        self._tallies = {
            name: {check.id: Tally(check, facts.tools) for check in checks if check.tool and check.subject == name}
            for name in names
        }
        self._ledger = Ledger(facts.callers, facts.tools)
        self._never_arrived, self._broken_off, self._unanswered_writes = RowIds(), RowIds(), RowIds()

    def see(self, row: Row) -> None:
        self._ledger.see(row)
        if doubt.never_arrived(row):
            self._never_arrived.add(row.id)
        if doubt.was_broken_off(row):
            self._broken_off.add(row.id)
        if doubt.is_unanswered(row) and doubt.is_unconfirmed_write(row, self._facts.tools):
            self._unanswered_writes.add(row.id)
        for name in self._subjects.keys() & subjects.of(row):
            self._subjects[name].see(row)
            for tally in self._tallies[name].values():
                tally.see(row)

    def result(self) -> Result:
        facts = self._facts.model_copy(update={"notices": self._notices()})
        obstacle = verdicts.obstacle(facts)
        answers = [(c, Answer("unmeasured", obstacle) if obstacle else self._answer(c)) for c in self._checks]
        checks = [_graded(check, answer) for check, answer in answers]
        broken = any(answer.irreversible for check, answer in answers if check.subject == TASK)
        verdict, reason = verdicts.decide(facts, checks, broken=broken)
        state_changes, omitted = state.changes(facts.state_before, facts.state_after)
        return Result(
            **dict(facts),
            verdict=verdict,
            reason=one_line(reason),
            checks=checks,
            workers={name.removeprefix(WORKER): self._subjects[name].as_worker() for name in self._workers},
            changes=self._ledger.close(),
            state_changes=state_changes,
            state_changes_omitted=omitted,
        )

    def _notices(self) -> list[Notice]:
        notices = list(self._facts.notices)
        for code, rows, what in (
            (NoticeCode.WORLD_UNAVAILABLE, self._never_arrived, "did not reach the world"),
            (NoticeCode.WORLD_DID_NOT_ANSWER, self._broken_off, "reached the world, which broke off or was too slow"),
        ):
            if rows and all(notice.code != code for notice in notices):
                notices.append(Notice(code=code.value, detail=f"{rows} {what}"))
        return notices

    def _answer(self, check: Check) -> Answer:
        subject = self._subjects[check.subject]
        if subject.name != TASK and not subject.called:
            return Answer("inconclusive", "the worker made no call")
        if check.id in self._facts.obscured_checks:
            return Answer("inconclusive", "the answer hangs on text that was redacted from the reply")
        answer = self._measure(check, subject)
        if subject.interruption and not answer.irreversible and answer.result != "unmeasured":
            return Answer("inconclusive", f"{subject.interruption}. Until then: {answer.reason}")
        return answer

    def _measure(self, check: Check, subject: Subject) -> Answer:
        facts = self._facts
        if check.python:
            record = TrialRecord(
                calls=subject.rows, reply=facts.reply, state_before=facts.state_before, state_after=facts.state_after
            )
            return python_checks.run(check.python, self._sources, record, self._doubts(subject))
        if check.reply_matches is not None:
            if re.search(check.reply_matches, facts.reply):
                return Answer("passed", f"the reply matches {check.reply_matches}")
            return Answer("failed", f"the reply does not match {check.reply_matches}")
        if check.state:
            if facts.state_after is None:
                return Answer("unmeasured", "there is no snapshot of the world")
            if self._unanswered_writes:
                return Answer("inconclusive", self._outrun())
            return state.check(check.state, facts.state_after)
        return self._tallies[subject.name][check.id].answer()

    def _doubts(self, subject: Subject) -> dict[str, str]:
        """Why a field of the subject's `TrialRecord` cannot be taken at its word, for each that cannot."""
        snapshots = {"state_before": self._facts.state_before, "state_after": self._facts.state_after}
        doubts = {name: f"the check read redacted text in {name}" for name in snapshots if is_redacted(snapshots[name])}
        if subject.in_doubt:
            doubts["calls"] = f"the check read the calls, with {subject.in_doubt} in doubt"
        if self._unanswered_writes:
            doubts["state_after"] = self._outrun()
        return doubts

    def _outrun(self) -> str:
        return f"an unanswered write may land after the snapshot ({self._unanswered_writes})"


def _graded(check: Check, answer: Answer) -> GradedCheck:
    id = values.clean_text(check.id)
    return GradedCheck(id=id, subject=check.subject, result=answer.result, reason=one_line(answer.reason))
