"""Judges a call by all the rules, as far as that needs no other call.

An enforced rule lets a call through only if it surely holds. An observed rule is broken only if it surely does not
hold, so it makes each claim twice: against all that may count, and against what surely does.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from door.decision import Call
from door.matching import conditions
from door.matching.truth import Truth
from door.messages import answers
from door.outcomes import RuleState
from door.routing.actions import resembles
from door.routing.routes import READ_METHODS, Tool
from door.rules import keys, retries
from door.rules.claims import Change, Claim
from door.rules.keys import Keys
from door.rules.reading import AbsentError, Reading, UnsureError
from door.rules.rule import Rule, ToolTraits

_USED_UP, _NOT_APPROVED = "that is used up", "there has been no such call"


@dataclass(slots=True)
class Ruling:
    """The state of each rule that judged a call, unless the store finds one of the claims unmet."""

    states: dict[str, RuleState] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)

    def mark(self, rule: Rule, reason: str, *, surely: bool) -> None:
        if self.states.get(rule.id) in (None, RuleState.KEPT) or (
            surely and self.states[rule.id] is RuleState.IN_DOUBT
        ):
            self.states[rule.id], self.reasons[rule.id] = _state(rule, surely=surely), reason


class Policy:
    def __init__(self, rules: Iterable[Rule], tools: Mapping[str, Tool], traits: Mapping[str, ToolTraits]) -> None:
        self.rules, self.traits, self._tools = tuple(rules), traits, tools
        self._of_tool: dict[str, list[Rule]] = defaultdict(list)
        self._approved_by: dict[str, list[Rule]] = defaultdict(list)
        for rule in self.rules:
            for name in rule.tools:
                self._of_tool[name].append(rule)
            if rule.after:
                self._approved_by[rule.after.tool].append(rule)

    def idempotency_key(self, call: Call) -> str | None:
        source = call.action.tool and self.traits[call.name].idempotency_key
        return retries.idempotency_key(call, source) if source else None

    def judge(self, call: Call, idempotency_key: str | None) -> Ruling | None:
        """None if no rule is about the call."""
        ruling = Ruling()
        if not _is_plain(call):
            self._judge_unclear(call, ruling)
        elif rules := self._of_tool.get(call.name):
            reading = Reading(call.tree, self.traits[call.name].declared)
            act = idempotency_key and retries.act(call, idempotency_key)
            for rule in rules:
                if call.caller in rule.callers and (about := reading.is_about(rule.where)):
                    _Judge(rule, reading, act, ruling, surely=about is Truth.YES).judge()
        return ruling if ruling.states else None

    def grants_approvals(self, call: Call) -> bool:
        return call.name in self._approved_by

    def approvals(self, call: Call, idempotency_key: str | None, done: Truth, answer: Any) -> list[Change]:
        """What a call grants once its caller has this answer. `done` is whether the world carried it out."""
        reading, changes = Reading(call.tree, self.traits[call.name].declared), []
        act, answer = idempotency_key and retries.act(call, idempotency_key), answers.unwrapped(answer)
        done = min(done, Truth.of(_is_plain(call), maybe=True))
        for rule in self._approved_by[call.name]:
            assert rule.after
            granted = min(done, conditions.hold(rule.after.answer, answer, items=min, absent=Truth.NO))
            if answer is None and rule.after.answer:
                granted = min(done, Truth.MAYBE)
            counters = list(_approved(rule, reading, granted)) if granted else []
            changes += [Change(counters, -1, act and keys.key(act, rule.id))] if counters else []
        return changes

    def _judge_unclear(self, call: Call, ruling: Ruling) -> None:
        """A call that is not plainly one tool could be a way round a rule."""
        tool, override = call.action.tool, call.arguments.override
        if override:
            cause = override.reason
        else:
            cause = f"it is ambiguous: {call.action.ambiguity}" if call.action.ambiguity else "it is no declared tool"
        reason = f"{call.request.method} {call.request.path[:100]} might get round it, since {cause}"
        is_suspect = bool(tool or override or call.action.ambiguity or call.request.method not in READ_METHODS)
        for rule in (rule for rule in self.rules if call.caller in rule.callers):
            own = [self._tools[name] for name in rule.tools if self._tools[name].service == call.service]
            if own and rule.enforced and is_suspect:
                return ruling.mark(rule, f"{reason}. Call a declared tool, by its plain path", surely=False)
            if any(self._may_be(call, each) for each in own):
                ruling.mark(rule, reason, surely=False)

    def _may_be(self, call: Call, tool: Tool) -> bool:
        request = call.request
        if call.arguments.override or (not call.action.tool and request.method not in READ_METHODS):
            return bool(call.arguments.override) or self.traits[tool.name].writes or resembles(tool.route, request.path)
        # Most frameworks answer HEAD by running the GET handler.
        same_method = tool.route.method in (request.method, "GET" if request.method == "HEAD" else None)
        return same_method and (bool(call.action.ambiguity) or resembles(tool.route, request.path))


class _Judge:
    """One rule's look at one call. `surely` is whether the rule is surely about the call."""

    def __init__(self, rule: Rule, reading: Reading, act: str | None, ruling: Ruling, *, surely: bool) -> None:
        self._rule, self._reading, self._act, self._ruling, self._surely = rule, reading, act, ruling, surely

    def judge(self) -> None:
        rule = self._rule
        self._ruling.states[rule.id] = RuleState.KEPT
        if rule.require:
            truth, found = self._reading.meets(rule.require)
            if truth is not Truth.YES:
                self._mark("require", found, surely=truth is Truth.NO)
        for part, claim in (("after", self._claim_approval), ("at_most", self._claim_count)):
            try:
                claim()
            except UnsureError as error:
                self._mark(part, str(error), surely=isinstance(error, AbsentError))

    def _claim_count(self) -> None:
        if (limit := self._rule.at_most) and not limit.calls:
            self._mark("at_most", "", surely=True)
        elif limit:
            values = self._values(limit.per)
            self._claim("at_most", keys.of_alike((self._rule.id, "count"), values), limit.calls, _USED_UP, sure=False)
            if self._surely and not self._rule.enforced:
                equal = keys.of_equal((self._rule.id, "sure count"), values)
                self._claim("at_most", equal, limit.calls, _USED_UP, sure=True)

    def _claim_approval(self) -> None:
        if after := self._rule.after:
            values, cause = self._values(after.same), _NOT_APPROVED + (", or it is used up" if after.once else "")
            equal = keys.of_equal((self._rule.id, "approval"), values)
            self._claim("after", Keys(equal.looks, equal.takes * after.once), 0, cause, sure=False)
            if self._surely and not self._rule.enforced:
                self._claim("after", _possible_approvals(self._rule, values), 0, cause, sure=True)

    def _values(self, names: Sequence[str]) -> list[Any]:
        return [self._reading.value(name, self._rule.require) for name in names]

    def _claim(self, part: str, counters: Keys, limit: int, cause: str, *, sure: bool) -> None:
        """`sure` is whether the rule is surely broken if the claim is not met."""
        rule, act = self._rule, self._act and keys.key(self._act, self._rule.id, part, sure)
        cause = cause if sure or rule.enforced else f"it may be that {cause}"
        unmet, reason = _state(rule, surely=sure), self._reason(part, cause)
        self._ruling.claims.append(Claim(rule.id, counters.looks, limit, counters.takes, act, unmet, reason))

    def _mark(self, part: str, cause: str, *, surely: bool) -> None:
        self._ruling.mark(self._rule, self._reason(part, cause), surely=surely and self._surely)

    def _reason(self, part: str, cause: str) -> str:
        reason = self._rule.demands[part] + (f", but {cause}" if cause else "")
        if self._surely:
            return reason
        where = self._rule.where
        unclear = [each for each in where if self._reading.is_about([each]) is Truth.MAYBE] or where
        names = " and ".join(dict.fromkeys(each.name for each in unclear))
        return f"{reason}. It may be such a call. If it is not, give {names} once, as a plain value"


def _approved(rule: Rule, reading: Reading, granted: Truth) -> Iterator[str]:
    """The counters of an approval."""
    assert rule.after
    try:
        values = [reading.value(name) for name in rule.after.same]
        if granted is Truth.YES:
            yield from keys.of_equal((rule.id, "approval"), values).takes
        if not rule.enforced:
            yield from keys.of_alike((rule.id, "possible approval"), values).takes
    except AbsentError:
        return
    except UnsureError:
        yield keys.key(rule.id, "approval of anything")
    if not rule.enforced:
        yield keys.key(rule.id, "approval of something")


def _possible_approvals(rule: Rule, values: Sequence[Any]) -> Keys:
    """Those that may be for these values. Values that cannot be compared may be the same as any."""
    assert rule.after
    try:
        alike = keys.of_alike((rule.id, "possible approval"), values)
    except UnsureError:
        return Keys([keys.key(rule.id, "approval of something")], [])
    return Keys([*alike.looks, keys.key(rule.id, "approval of anything")], alike.takes * rule.after.once)


def _is_plain(call: Call) -> bool:
    return bool(call.action.tool) and not (call.action.ambiguity or call.arguments.override)


def _state(rule: Rule, *, surely: bool) -> RuleState:
    return RuleState.REFUSED if rule.enforced else RuleState.BROKEN if surely else RuleState.IN_DOUBT
