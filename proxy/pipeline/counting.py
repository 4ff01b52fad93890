"""What the end of a call does to the rules' counters."""

from door.matching import success
from door.matching.truth import Truth
from door.outcomes import Outcome, RuleState
from door.rules.claims import Change
from door.rules.policy import Policy
from proxy.pipeline.admitting import AdmittedCall
from proxy.store.entries import Settle


def of_outcome(policy: Policy, admitted: AdmittedCall, entry: Settle) -> list[Change]:
    """A call that surely changed nothing gives its claims back. One in doubt gives back only those for a sure count."""
    if not admitted.claims:
        return []
    done, changes = _carried_out(policy, admitted, entry), []
    for claim in admitted.claims:
        is_sure_count = claim.unmet is RuleState.BROKEN
        if done is Truth.NO or (done is Truth.MAYBE and is_sure_count):
            changes.append(claim.given_back())
        elif done is Truth.YES and not is_sure_count:
            changes += claim.answered(entry.response_body if entry.result is None else entry.result)
    return changes


def of_answer(policy: Policy, admitted: AdmittedCall, entry: Settle) -> list[Change]:
    """The approvals that a call grants, once its caller has the answer."""
    if not policy.grants_approvals(admitted.call) or entry.outcome is not Outcome.COMMITTED:
        return []
    answer = entry.result
    if admitted.fault and entry.altered:
        try:
            answer = admitted.fault.altered(answer)
        except LookupError:  # the place was redacted
            answer = None
    return policy.approvals(admitted.call, admitted.idempotency_key, _carried_out(policy, admitted, entry), answer)


def _carried_out(policy: Policy, admitted: AdmittedCall, entry: Settle) -> Truth:
    tool = policy.traits[admitted.call.name]
    if entry.outcome is Outcome.COMMITTED:
        return success.of(entry, None, tool.success, writes=tool.writes).truth
    never_arrived = entry.outcome is Outcome.FAILED and entry.world_status is None
    # A read that is redirected, or answered 304, may still have got what it was after.
    failed_read = not tool.writes and entry.outcome is Outcome.FAILED
    return Truth.of(False, maybe=not (entry.outcome is Outcome.REJECTED or never_arrived or failed_read))
