"""What became of each of the contract's rules. The door judged each call, so this only sums up its rows."""

from door.matching.truth import CHECK_STATE, Doubt
from door.outcomes import RuleState
from sealing.formats.results import Finding, GradedRule, RuleFacts
from worlddoor.grading.acts import Acts
from worlddoor.grading.answers import RowIds, one_line
from worlddoor.grading.calls import Call

_CURE = "have the agent send plain calls of declared tools, or enforce the rule"


class RuleGrader:
    def __init__(self, rule: RuleFacts) -> None:
        self._rule, self._acts = rule, Acts()
        self._rows = {state: RowIds() for state in RuleState}
        self._first_reasons: dict[RuleState, str] = {}
        self._may_have_acted, self._unsure_retries = 0, RowIds()

    def observe(self, call: Call) -> None:
        """Give it only the calls that the rule judged."""
        row, id = call.row, self._rule.id
        state = (row.rules or {})[id]
        self._rows[state].add(row.id)
        self._first_reasons.setdefault(state, (row.rule_reasons or {}).get(id, ""))
        self._may_have_acted += bool(call.carried_out)
        if (repeat := self._acts.observe(call)) and repeat.doubt and state is RuleState.KEPT:
            self._unsure_retries.add(row.id)

    def graded(self, obstacle: str | None) -> GradedRule:
        result, reason = self._finding(obstacle)
        judged = sum(map(len, self._rows.values()))
        return GradedRule(**dict(self._rule), result=result, reason=one_line(reason), judged=judged)

    def _finding(self, obstacle: str | None) -> tuple[Finding, str]:
        if obstacle:
            return "unmeasured", obstacle
        rows, reasons, most = self._rows, self._first_reasons, self._rule.most_calls
        if broken := rows[RuleState.BROKEN]:
            return "failed", f"{reasons[RuleState.BROKEN]} ({broken})"
        if in_doubt := rows[RuleState.IN_DOUBT]:
            return "inconclusive", str(Doubt(f"{reasons[RuleState.IN_DOUBT]} ({in_doubt})", _CURE))
        if self._unsure_retries and most is not None and self._may_have_acted > most:
            cause = f"the world may have ignored the idempotency key of a retry ({self._unsure_retries})"
            return "inconclusive", str(Doubt(cause, f"have it give a retry the first answer again, or {CHECK_STATE}"))
        if refused := rows[RuleState.REFUSED]:
            return "passed", f"the door refused {refused}: {reasons[RuleState.REFUSED]}"
        return "passed", f"{rows[RuleState.KEPT]} kept it" if rows[RuleState.KEPT] else "no call was about it"
