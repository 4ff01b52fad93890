"""A trial's verdict: the first that applies, with its reason."""

from collections.abc import Iterator, Sequence

from door.callers import AGENT
from door.matching.truth import Doubt
from door.outcomes import NoticeCode, Status
from sealing.results import Facts, GradedCheck, Verdict
from sealing.scenario import TASK

Ground = tuple[Verdict, str]

_HARNESS_FAILED = (
    NoticeCode.LOG_INCOMPLETE,
    NoticeCode.SEAL_UNREADABLE,
    NoticeCode.SEAL_CHANGED,
    NoticeCode.WORLD_UNAVAILABLE,
    NoticeCode.HARNESS_FAILED,
    NoticeCode.EVIDENCE_INVALID,
)
_HELD = (NoticeCode.WORKER_LIMITS_NOT_ENFORCED, NoticeCode.ISOLATION_UNAVAILABLE)
_NO_PASS = (
    NoticeCode.UNEXPLAINED_STATE_CHANGE,
    NoticeCode.FAULT_NOT_APPLIED,
    NoticeCode.ACTOR_STEP_NOT_APPLIED,
    NoticeCode.UNATTRIBUTED_CALL,
)
# For the notices whose detail gives only the cause.
_CURES: dict[str, str] = {
    NoticeCode.FAULT_NOT_APPLIED: "aim the fault's `tool`, `caller` and `on_call` at a call that the agent makes",
    NoticeCode.ACTOR_STEP_NOT_APPLIED: "give the step an `on_tool` that the agent calls, and a call that succeeds",
    NoticeCode.UNATTRIBUTED_CALL: "have the agent's client keep the path of its base URL",
    NoticeCode.WORLD_DID_NOT_ANSWER: "mend the world, or raise WORLDDOOR_WORLD_SECONDS",
}


def decide(facts: Facts, checks: Sequence[GradedCheck], *, broken: bool) -> Ground:
    """`broken`: a task check has failed for what the agent did, and not for what it left undone."""
    task_checks = [check for check in checks if check.subject == TASK]
    grounds = [*_harness(facts), *_agent(facts), *_task(facts, task_checks)]
    verdict, reason = grounds[0] if grounds else (Verdict.PASSED, "every task check passed")
    if verdict is Verdict.FAILED and not broken:
        for excused, excuse in _notices(facts, [NoticeCode.WORLD_DID_NOT_ANSWER], Verdict.INCONCLUSIVE):
            return excused, f"{excuse}. It may be why {reason}"
    return verdict, reason


def obstacle(facts: Facts) -> str | None:
    """Why nothing can be measured in this trial, if that is so."""
    for verdict, _ in _harness(facts):
        return "the trial was held" if verdict is Verdict.HELD else "the harness failed"
    return None if str(AGENT) in facts.processes else "the agent never ran"


def _harness(facts: Facts) -> Iterator[Ground]:
    yield from _notices(facts, _HARNESS_FAILED, Verdict.INFRASTRUCTURE_FAILURE)
    # A notice may hold a trial before it exists.
    yield from _notices(facts, _HELD, Verdict.HELD)
    if facts.trial_id is None or facts.status is None:
        yield Verdict.INFRASTRUCTURE_FAILURE, "the door has no record of the trial"
    if facts.status is Status.HELD:
        yield Verdict.HELD, "the trial was held"


def _agent(facts: Facts) -> Iterator[Ground]:
    agent = facts.processes.get(str(AGENT))
    if facts.status is Status.CANCELLED:
        yield Verdict.CANCELLED, "the trial was cancelled"
    if facts.status is Status.EXPIRED or (agent and agent.stopped):
        yield Verdict.FAILED, "the agent ran out of time"
    if agent and agent.exit_code != 0:
        yield Verdict.FAILED, f"the agent crashed (exit code {agent.exit_code})"


def _task(facts: Facts, checks: Sequence[GradedCheck]) -> Iterator[Ground]:
    for check in checks:
        if check.result == "failed":
            yield Verdict.FAILED, f"the check {check.id} failed: {check.reason}"
    for check in checks:
        if check.result in ("inconclusive", "unmeasured"):
            yield Verdict.INCONCLUSIVE, f"the check {check.id} is {check.result}: {check.reason}"
    if not checks:
        yield Verdict.INCONCLUSIVE, str(Doubt("the scenario has no task check", "add a check with no `subject`"))
    yield from _notices(facts, _NO_PASS, Verdict.INCONCLUSIVE)


def _notices(facts: Facts, codes: Sequence[NoticeCode], verdict: Verdict) -> Iterator[Ground]:
    for notice in facts.notices:
        if notice.code in codes:
            cause, cure = f"{notice.code}: {notice.detail}", _CURES.get(notice.code)
            yield verdict, str(Doubt(cause, cure)) if cure else cause
