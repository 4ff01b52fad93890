"""A trial's verdict: the first that applies, with its reason."""

from collections.abc import Iterator, Sequence

from door.callers import AGENT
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
_NOT_AS_WRITTEN = (NoticeCode.FAULT_NOT_APPLIED, NoticeCode.ACTOR_STEP_NOT_APPLIED, NoticeCode.UNATTRIBUTED_CALL)


def decide(facts: Facts, checks: Sequence[GradedCheck], *, broken: bool) -> Ground:
    """`broken`: a task check has failed for what the agent did, and not for what it left undone."""
    task_checks = [check for check in checks if check.subject == TASK]
    grounds = [*_harness(facts), *_agent(facts), *_task(facts, task_checks)]
    verdict, reason = grounds[0] if grounds else (Verdict.PASSED, "every task check passed")
    if verdict is Verdict.FAILED and not broken:
        for excused, excuse in _notices(facts, [NoticeCode.WORLD_DID_NOT_ANSWER], Verdict.INCONCLUSIVE):
            return excused, f"{excuse}. That may be why {reason}"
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
        yield Verdict.INCONCLUSIVE, "the scenario has no task check"
    yield from _notices(facts, _NOT_AS_WRITTEN, Verdict.INCONCLUSIVE)


def _notices(facts: Facts, codes: Sequence[NoticeCode], verdict: Verdict) -> Iterator[Ground]:
    return ((verdict, f"{notice.code}: {notice.detail}") for notice in facts.notices if notice.code in codes)
