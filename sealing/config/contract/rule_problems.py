"""The mistakes in a contract's rules that can be seen before any call."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from door.callers import Caller
from door.matching import conditions, equality, tree
from door.matching.truth import Truth
from sealing.config.contract.model import ID_PATTERN, Contract
from sealing.config.contract.references import argument_problem, caller_problems, selector_problems, unknown_tools
from sealing.config.contract.rules import RuleEntry
from sealing.config.documents import Problem


def problems(contract: Contract) -> Iterator[Problem]:
    for id, count in Counter(rule.id for rule in contract.rules).items():
        if count > 1:
            yield "rules", f'{count} rules have the id "{id}"'
    blocked = _blocked(contract)
    for position, rule in enumerate(contract.rules):
        place, tools = f"rules[{position}]", contract.select(rule.tools)
        if not re.fullmatch(ID_PATTERN, rule.id):
            yield f"{place}.id", "an id is 1 to 128 characters of A-Z, a-z, 0-9, _, . and -"
        if not (rule.require or rule.after or rule.at_most):
            yield place, "a rule needs a `require`, an `after` or an `at_most`"
        yield from selector_problems(contract, f"{place}.tools", rule.tools)
        yield from _caller_problems(contract, place, rule, tools)
        yield from _argument_problems(contract, place, rule, tools)
        yield from _contradictions(place, rule)
        yield from _after_problems(contract, place, rule, blocked)


def _caller_problems(contract: Contract, place: str, rule: RuleEntry, tools: Sequence[str]) -> Iterator[Problem]:
    for name in rule.callers or ():
        yield from caller_problems(contract, f"{place}.callers", name, workers_only=False)
    covered = rule.covered(contract.callers)
    if tools and covered and all(contract.allowed_sets[caller].isdisjoint(tools) for caller in covered):
        yield f"{place}.callers", "the rule can never apply, since none of these callers is allowed any of its tools"


def _argument_problems(contract: Contract, place: str, rule: RuleEntry, tools: Sequence[str]) -> Iterator[Problem]:
    lists = {"after.same": rule.after and rule.after.same, "at_most.per": rule.at_most and rule.at_most.per}
    for key, names in {"where": rule.where, "require": rule.require, **lists}.items():
        for name in names or ():
            if key in lists and tree.ANY_ITEM in tree.parse_name(name):
                yield f"{place}.{key}", f'"{name}" may be many values, and this needs one'
            asked = [*tools, rule.after.tool] if key == "after.same" and rule.after else tools
            lacking = [found for tool in asked if (found := argument_problem(contract, tool, name))]
            # `present` and `empty` are there to ask about an argument that some of the tools lack.
            if lacking and not (_may_be_absent(names, name) and len(lacking) < len(asked)):
                yield f"{place}.{key}", lacking[0]


def _may_be_absent(table: object, name: str) -> bool:
    return isinstance(table, dict) and all(c.if_absent is not None for c in conditions.parse({name: table[name]}))


def _contradictions(place: str, rule: RuleEntry) -> Iterator[Problem]:
    where, require = rule.where or {}, rule.require or {}
    if name := impossible(where):
        yield f"{place}.where", f"the rule can never apply, since no {name} meets all of these conditions"
    elif name := impossible(require):
        yield f"{place}.require", f"the rule can never hold, since no {name} meets all of these conditions"
    elif name := impossible(where, require):
        cure = "To forbid such calls, write at_most = { calls = 0 }."
        yield f"{place}.require", f"the rule can never hold, since no {name} meets both this and `where`. {cure}"
    if rule.after and (name := impossible(rule.after.answer or {})):
        yield f"{place}.after.answer", f"the rule can never hold, since no {name} meets all of these conditions"


def impossible(*tables: Mapping[str, Any]) -> str | None:
    """A name whose conditions no value can meet together. It misses some, but never names a possible one."""
    for name in {name for table in tables for name in table}:
        given = [table[name] for table in tables if name in table]
        own = [condition for each in given for condition in conditions.parse({name: each})]
        operands = [pair for each in given if isinstance(each, dict) for pair in each.items()]
        ends = {end: [equality.decimal(bound) or 0 for key, bound in operands if key == end] for end in ("min", "max")}
        if all(ends.values()) and max(ends["min"]) > min(ends["max"]):
            return name
        if ("present", False) in operands and any(each.if_absent is not Truth.YES for each in own):
            return name
        if any(c.wanted and not any(all(each.test(value) for each in own) for value in c.wanted) for c in own):
            return name
    return None


def _after_problems(contract: Contract, place: str, rule: RuleEntry, blocked: Container[str]) -> Iterator[Problem]:
    if not rule.after:
        return
    yield from unknown_tools(contract, f"{place}.after.tool", first := rule.after.tool)
    if first in blocked:
        cause = f"{first} is forbidden, or would have to come after itself or after such a tool"
        yield f"{place}.after.tool", f"the rule can never hold, since {cause}. See which rules' `tools` select it."


def _blocked(contract: Contract) -> set[str]:
    """The tools that some rule must come after, and that no caller can call while keeping the rules."""
    blocked = {rule.after.tool for rule in contract.rules if rule.after} & contract.tools.keys()
    # For each of those tools and each caller that may call it, the tools that must come first.
    ways: dict[tuple[str, Caller], set[str]] = {
        (tool, caller): set() for caller in contract.callers for tool in blocked & contract.allowed_sets[caller]
    }
    for rule in (rule for rule in contract.rules if not rule.where):
        for way in ways.keys() & product(blocked & {*contract.select(rule.tools)}, rule.covered(contract.callers)):
            if rule.at_most and not rule.at_most.calls:
                del ways[way]
            elif rule.after:
                ways[way].add(rule.after.tool)
    while freed := {tool for (tool, _), first in ways.items() if tool in blocked and blocked.isdisjoint(first)}:
        blocked -= freed
    return blocked
