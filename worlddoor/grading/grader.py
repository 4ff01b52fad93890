"""Grades a trial in one pass over its rows."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from door import values
from door.matching.truth import Doubt
from door.outcomes import FROM_GRADING, NoticeCode
from door.redaction import is_redacted
from sealing.config.checks import TASK, Check
from sealing.config.scenario import Scenario
from sealing.formats.records import Notice, Row
from sealing.formats.results import Facts, GradedCheck, Result
from worlddoor.grading import python_checks, replies, state, subjects, verdicts
from worlddoor.grading.answers import REDACTION_CURE, Answer, one_line
from worlddoor.grading.calls import Call, Tool, turn_of
from worlddoor.grading.changes import ChangeCollector
from worlddoor.grading.completeness import Completeness
from worlddoor.grading.counting import CallCounter
from worlddoor.grading.python_checks import TrialRecord
from worlddoor.grading.replies import Reply
from worlddoor.grading.rules import RuleGrader
from worlddoor.grading.subjects import WORKER, Subject
from worlddoor.time_limit import TimeLimit, UnfinishedError

RULES = 2
"""The revision of the grading rules. Raise it whenever the same bundle could get a different grade."""

_SNAPSHOTS = {"state_before", "state_after"}


def grade(
    facts: Facts,
    scenario: Scenario,
    rows: Iterable[Row],
    check_sources: Mapping[str, bytes],
    cancelled: threading.Event | None = None,
) -> Result:
    """Grade a trial from its rows, in id order. `facts` may be an earlier result, whose grades are ignored."""
    # The snapshots are plain JSON, and may be too large to copy.
    own = facts.model_dump(include=Facts.model_fields.keys() - _SNAPSHOTS) | {n: getattr(facts, n) for n in _SNAPSHOTS}
    own["notices"] = [notice for notice in own["notices"] if notice["code"] not in FROM_GRADING]
    storable = Facts.model_validate({name: values.clean(value) for name, value in own.items()})
    grader = _Grader(storable, scenario, check_sources, TimeLimit(cancelled))
    for row in rows:
        grader.observe(row)
    return grader.result()


class _Grader:
    def __init__(self, facts: Facts, scenario: Scenario, sources: Mapping[str, bytes], limit: TimeLimit) -> None:
        self._facts, self._scenario, self._sources, self._limit = facts, scenario, sources, limit
        checks = scenario.checks
        self._tools = tools = {name: Tool(name, tool) for name, tool in facts.tools.items()}
        self._workers = [caller for caller in facts.callers if caller.startswith(WORKER)]
        in_python = {check.subject for check in checks if check.python}
        names = {TASK, *self._workers, *(check.subject for check in checks)}
        self._subjects = {name: Subject(name, facts, keeps_rows=name in in_python) for name in names}
        self._counters = {
            name: {check.id: CallCounter(check, tools) for check in checks if check.selectors and check.subject == name}
            for name in names
        }
        self._state_changes, self._omitted = state.changes(facts.state_before, facts.state_after, facts.ignored_state)
        self._changes, self._completeness = ChangeCollector(facts.callers), Completeness(facts)
        self._rules = {rule.id: RuleGrader(rule) for rule in facts.policy}
        self._turns = max(sum(message.role == "user" for message in facts.transcript), 1)

    def observe(self, row: Row) -> None:
        call = Call(row, self._tools)
        self._turns = max(self._turns, turn_of(row))
        self._changes.observe(call)
        self._completeness.observe(call)
        for id in self._rules.keys() & (row.rules or ()):
            self._rules[id].observe(call)
        for name in self._subjects.keys() & subjects.of(row):
            self._subjects[name].observe(call)
            for counter in self._counters[name].values():
                counter.observe(call)

    def result(self) -> Result:
        facts = _with_notices(self._facts, self._notices())
        obstacle = verdicts.why_unmeasurable(facts)
        answers = [(c, Answer("unmeasured", obstacle) if obstacle else self._answer(c)) for c in self._scenario.checks]
        facts = _with_notices(facts, self._no_calls(answers))
        if self._completeness.gave_out_channel:
            # The agent may have handed that body, and so its own channel, to a worker.
            boundaries = facts.boundaries.model_copy(update={"identity": False})
            facts = facts.model_copy(update={"boundaries": boundaries, "enforcement": "cooperative"})
        checks = [_graded(check, answer) for check, answer in answers]
        rules = [rule.graded(obstacle) for rule in self._rules.values()]
        verdict, reason = verdicts.decide(facts, checks, rules)
        return Result(
            **dict(facts),
            grading_rules=RULES,
            verdict=verdict,
            reason=one_line(reason),
            checks=checks,
            rules=rules,
            call_count=self._subjects[TASK].call_count,
            workers={name.removeprefix(WORKER): self._subjects[name].as_worker() for name in self._workers},
            changes=self._changes.close(),
            state_changes=self._state_changes,
            state_changes_omitted=self._omitted,
        )

    def _notices(self) -> Iterator[tuple[NoticeCode, str]]:
        yield from self._completeness.notices()
        if replies.of_turn(self._facts, None).doubt or self._facts.cut_messages:
            yield NoticeCode.REPLY_CUT, str(replies.CUT)

    def _no_calls(self, answers: list[tuple[Check, Answer]]) -> Iterator[tuple[NoticeCode, str]]:
        """An agent that bypasses the door leaves the same empty log as one that correctly does nothing."""
        if self._subjects[TASK].call_count or self._scenario.no_calls_ok:
            return
        if passed := [check.id for check, answer in answers if answer.result == "passed" and answer.read_calls]:
            yield (
                NoticeCode.CHECK_SAW_NO_CALLS,
                f"the check {passed[0]} passed, but no call came through the door. The agent's tools must take their"
                f" base URL from {', '.join(self._facts.address_variables)}, or be functions from `bind_tools`. If it"
                " is right to make no call, set `no_calls_ok = true` in the scenario",
            )

    def _answer(self, check: Check) -> Answer:
        subject = self._subjects[check.subject]
        if subject.name != TASK and not subject.call_count:
            cure = "see that it calls its own `address_env`, or take the check's `subject` out"
            return Answer("inconclusive", str(Doubt("the worker made no call", cure)))
        if check.id in self._facts.obscured_checks:
            cause = "the answer hangs on text that was redacted from the reply"
            return Answer("inconclusive", str(Doubt(cause, REDACTION_CURE)))
        try:
            answer = replies.if_claimed(check.if_reply, self._facts, self._limit, self._measure(check, subject))
        except UnfinishedError as error:
            return Answer("unmeasured", str(error))
        if subject.interruption and not answer.irreversible and answer.result != "unmeasured":
            return Answer("inconclusive", f"{subject.interruption}. Until then: {answer.reason}")
        return answer

    def _measure(self, check: Check, subject: Subject) -> Answer:
        if check.state_key:
            return self._measure_state(check)
        if check.turn and check.turn > self._turns:
            cause = f"the conversation ended before turn {check.turn}"
            return Answer("inconclusive", str(Doubt(cause, "have the user go on, or check an earlier turn")))
        reply = replies.of_turn(self._facts, check.turn)
        if check.python:
            return self._run_python(check, subject, reply)
        if check.reply_matches is not None:
            return replies.check(check.reply_matches, reply, self._limit)
        answer = self._counters[subject.name][check.id].answer(self._completeness.unseen_write)
        return replace(answer, read_calls=True)

    def _measure_state(self, check: Check) -> Answer:
        facts, completeness = self._facts, self._completeness
        if facts.state_after is None or (facts.state_before is None and not check.state):
            return Answer("unmeasured", "there is no snapshot of the world")
        if completeness.unsettled_write:
            return Answer("inconclusive", str(completeness.unsettled_write))
        if check.state:
            return state.check(check.state, facts.state_after)
        # What changed by itself is not the agent's doing.
        if completeness.unseen_write:
            return Answer("inconclusive", str(completeness.unseen_write))
        if check.changes_only is not None:
            return state.changes_only(check.changes_only, facts.state_before, facts.state_after, facts.ignored_state)
        if reference := facts.references.get(check.id):
            return state.like(reference, facts.state_after, facts.ignored_state)
        return Answer("unmeasured", "its reference calls were not made, since `state_like` needs `worlddoor run`")

    def _run_python(self, check: Check, subject: Subject, reply: Reply) -> Answer:
        record = TrialRecord(
            calls=[row for row in subject.rows if check.turn in (None, turn_of(row))],
            reply=reply.text,
            transcript=self._facts.transcript,
            state_before=self._facts.state_before,
            state_after=self._facts.state_after,
        )
        return self._limit.run(python_checks.run, check, dict(self._sources), record, self._doubts(subject, reply))

    def _doubts(self, subject: Subject, reply: Reply) -> dict[str, str]:
        """For each field of the subject's `TrialRecord` that cannot be trusted, the reason why."""
        facts, completeness = self._facts, self._completeness
        in_doubt = subject.in_doubt and f"{subject.in_doubt} may mislead. {subject.in_doubt.explained()}"
        redacted = Doubt("it holds redacted text", REDACTION_CURE)
        doubts = {
            "calls": in_doubt or completeness.unseen_write,
            "reply": reply.doubt,
            "transcript": facts.cut_messages and replies.CUT,
            "state_before": completeness.earlier_write or (is_redacted(facts.state_before) and redacted),
            "state_after": completeness.unsettled_write or (is_redacted(facts.state_after) and redacted),
        }
        return {name: f"the check read `{name}`, but {doubt}" for name, doubt in doubts.items() if doubt}


def _with_notices(facts: Facts, found: Iterable[tuple[NoticeCode, str]]) -> Facts:
    known = {notice.code for notice in facts.notices}
    new = [Notice(code=code.value, detail=one_line(detail)) for code, detail in found if code not in known]
    return facts.model_copy(update={"notices": [*facts.notices, *new]})


def _graded(check: Check, answer: Answer) -> GradedCheck:
    id, reason = values.clean_text(check.id), one_line(answer.reason)
    rows = sorted(set(answer.rows))
    return GradedCheck(
        id=id, subject=check.subject, result=answer.result, reason=reason, irreversible=answer.irreversible, rows=rows
    )
