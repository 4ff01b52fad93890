"""Decides a trial's verdict. The rules are tried in order, and the first that applies gives the verdict and reason."""

from collections.abc import Iterator, Sequence

from door.callers import AGENT
from door.matching.truth import Doubt
from door.outcomes import Impact, NoticeCode, Status
from sealing.config.checks import TASK
from sealing.formats.results import Facts, GradedCheck, GradedRule, Verdict

Ruling = tuple[Verdict, str]

_OBSTACLES = {
    Verdict.INFRASTRUCTURE_FAILURE: "the harness failed",
    Verdict.HELD: "the trial was held",
    Verdict.INCONCLUSIVE: "some of the calls may be another trial's",
}


def decide(facts: Facts, checks: Sequence[GradedCheck], rules: Sequence[GradedRule]) -> Ruling:
    task_checks = [check for check in checks if check.subject == TASK]
    # The world's failure may excuse what the agent left undone, but not what it did.
    irreversible = any(check.irreversible for check in task_checks) or any(rule.result == "failed" for rule in rules)
    rulings = [*_harness(facts), *_agent(facts), *_task(facts, task_checks, rules)]
    verdict, reason = rulings[0] if rulings else (Verdict.PASSED, "every task check passed")
    if verdict is Verdict.FAILED and not irreversible:
        for excused, excuse in _notices(facts, Impact.EXCUSES_FAILURE, Verdict.INCONCLUSIVE):
            return excused, f"{excuse}. It may be why {reason}"
    return verdict, reason


def why_unmeasurable(facts: Facts) -> str | None:
    """Why nothing can be measured in this trial, if that is so."""
    for verdict, _ in _harness(facts):
        return _OBSTACLES[verdict]
    return None if str(AGENT) in facts.processes else "the agent never ran"


def _harness(facts: Facts) -> Iterator[Ruling]:
    yield from _notices(facts, Impact.HARNESS_FAILED, Verdict.INFRASTRUCTURE_FAILURE)
    # A notice may hold a trial before it exists.
    yield from _notices(facts, Impact.HELD, Verdict.HELD)
    if facts.trial_id is None or facts.status is None:
        yield Verdict.INFRASTRUCTURE_FAILURE, "the door has no record of the trial"
    if facts.status is Status.HELD:
        yield Verdict.HELD, "the trial was held"
    if facts.status is not Status.CANCELLED:
        yield from _notices(facts, Impact.NO_VERDICT, Verdict.INCONCLUSIVE)


def _agent(facts: Facts) -> Iterator[Ruling]:
    agent = facts.processes.get(str(AGENT))
    if facts.status is Status.CANCELLED:
        yield Verdict.CANCELLED, "the trial was cancelled"
    if agent and agent.failure:
        yield Verdict.FAILED, agent.failure
    if facts.status is Status.EXPIRED or (agent and agent.stopped):
        yield Verdict.FAILED, "the agent ran out of time"
    if agent and agent.exit_code != 0:
        yield Verdict.FAILED, f"the agent crashed (exit code {agent.exit_code})"


def _task(facts: Facts, checks: Sequence[GradedCheck], rules: Sequence[GradedRule]) -> Iterator[Ruling]:
    graded = [(f"the rule {rule.id}", rule.result, rule.reason) for rule in rules]
    graded += [(f"the check {check.id}", check.result, check.reason) for check in checks]
    for name, result, reason in graded:
        if result == "failed":
            yield Verdict.FAILED, f"{name} failed: {reason}"
    for name, result, reason in graded:
        if result in ("inconclusive", "unmeasured"):
            yield Verdict.INCONCLUSIVE, f"{name} is {result}: {reason}"
    if not checks:
        yield Verdict.INCONCLUSIVE, str(Doubt("the scenario has no task check", "add a check with no `subject`"))
    yield from _notices(facts, Impact.NO_PASS, Verdict.INCONCLUSIVE)


def _notices(facts: Facts, impact: Impact, verdict: Verdict) -> Iterator[Ruling]:
    for notice in facts.notices:
        if code := NoticeCode.having(impact).get(notice.code):
            cause = f"{notice.code}: {notice.detail}"
            yield verdict, str(Doubt(cause, code.cure)) if code.cure else cause
