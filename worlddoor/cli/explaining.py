"""`explain`: what the door would decide about a call, from the contract alone."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from string import punctuation
from typing import Any
from urllib.parse import quote

import click

from door import decision, values
from door.callers import AGENT, Caller
from door.decision import Call, Code, Refusal
from door.messages import arguments, requests
from door.messages.bodies import Body
from door.messages.requests import Request
from door.outcomes import RuleState
from door.rules.policy import Ruling
from sealing.config.contract import Contract
from sealing.config.documents import unknown
from sealing.config.seal import Seal
from sealing.errors import InputError
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, say


@click.command()
@click.argument("seal", type=PATH)
@click.option("--as", "name", default="agent", metavar="CALLER", help="agent (the default), worker:ID or actor:ID.")
@click.argument("words", metavar="(METHOD PATH | TOOL) [NAME=VALUE]...", nargs=-1, required=True)
def explain(seal: Path, name: str, words: Sequence[str]) -> Exit:
    """Say whether a call would be allowed, and why, without sending it. Exits with 1 if it would be refused.

    SEAL is a contract file or a seal's folder. A VALUE is JSON, or else text. Rules take the call for a trial's first.
    For example: worlddoor explain contract.toml POST /refunds order_id=1043 amount=900
    """
    opened = Seal.open(seal)
    contract = opened.contract
    call = _call(contract, caller := _caller(contract, name), words)
    permissions = decision.Permissions(frozenset(contract.methods), contract.routers, opened.lists.of)
    unlisted = decision.check_request(call, permissions) or decision.check_permission(call, permissions)
    ruling = Ruling() if unlisted else _as_first_call(contract.policy.judge(call, None) or Ruling())
    if refusal := unlisted or _refusal(ruling):
        say(f"refused: {refusal.code} ({refusal.status}): {refusal.detail}")
    elif caller.limited:
        say(f"allowed: {call.name} is on the list of {caller}")
    else:
        say("allowed: no list limits the agent")
    for line in _details(call, flags=not refusal):
        say(line)
    for rule in () if unlisted else contract.rules:
        if state := ruling.states.get(rule.id):
            why = "" if state in (RuleState.KEPT, RuleState.REFUSED) else f": {ruling.reasons[rule.id]}"
            say(f"rule {rule.id}: {state}{why}")
        elif call.name in contract.select(rule.tools) and caller in rule.covered(contract.callers):
            say(f"rule {rule.id}: is not about this call")
    if unlisted and caller.limited:
        say(f"the list of {caller}: {', '.join(contract.allowed_to(caller)) or 'empty'}")
    return Exit.FAILED if refusal else Exit.FINE


def _caller(contract: Contract, name: str) -> Caller:
    callers = {str(caller): caller for caller in contract.callers}
    shared = {f"worker:{id}": AGENT for id in contract.workers if id not in contract.address_envs}
    if not (caller := (callers | shared).get(name)):
        raise InputError(f"--as: {unknown('caller', name, callers | shared)}")
    if name in shared:
        say(f"{name} is shared: it calls as the agent, and its list is not enforced.")
    return caller


def _call(contract: Contract, caller: Caller, words: Sequence[str]) -> Call:
    first, *rest = words
    if by_name := not rest or (not rest[0].startswith("/") and ("=" in rest[0] or first in contract.tools)):
        if not (tool := contract.tools_by_name.get(first)):
            raise InputError(f"{unknown('tool', first, contract.tools)} Or give a method and a path.")
        service, (request, action) = tool.service, requests.build(contract.routers[tool.service], tool, _given(rest))
    else:
        path, _, query = quote(rest[0], safe=punctuation, errors="surrogateescape").partition("#")[0].partition("?")
        service, path = contract.split_service(path)
        request = Request(first.upper(), path, query, (), json.dumps(_given(rest[1:])).encode() if rest[1:] else b"")
        action = contract.resolve(service, request.method, path)
    found = arguments.read(request, action.values, Body(request.body))
    return Call(caller, request, action, found, by_name=by_name, service=service)


def _given(words: Sequence[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals or name in given:
            raise InputError(f'"{word}": give each argument once, as NAME=VALUE')
        given[name] = text
        with suppress(ValueError):
            given[name] = values.parse(text.encode())
    return given


def _as_first_call(ruling: Ruling) -> Ruling:
    """What the store makes of the claims while every counter is 0."""
    for claim in ruling.claims:
        if claim.limit == 0 and ruling.states[claim.rule] in (RuleState.KEPT, RuleState.IN_DOUBT):
            ruling.states[claim.rule], ruling.reasons[claim.rule] = claim.unmet, claim.reason
    return ruling


def _refusal(ruling: Ruling) -> Refusal | None:
    refusing = sorted(id for id, state in ruling.states.items() if state is RuleState.REFUSED)
    detail = "; ".join(f"the rule {id}: {ruling.reasons[id]}" for id in refusing)
    return Refusal(Code.RULE_VIOLATED, detail) if refusing else None


def _details(call: Call, *, flags: bool) -> Iterator[str]:
    action = call.action
    yield f"tool: {action.tool.name}, {action.tool.route}" if action.tool else "tool: none matches"
    if call.arguments.values:
        yield "arguments: " + ", ".join(f"{key} = {values.as_text(v)}" for key, v in call.arguments.values.items())
    if action.ambiguity and flags:
        yield f"flagged ambiguous_path: {action.ambiguity}"
    if call.arguments.override and flags:
        yield f"flagged route_override: {call.arguments.override.reason}"
