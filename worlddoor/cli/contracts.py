"""`seal` and `explain`: the commands that need only a contract."""

from pathlib import Path
from string import punctuation
from urllib.parse import quote

import click

from door import decision
from door.callers import AGENT
from door.messages import arguments
from door.messages.bodies import Body
from door.messages.requests import Request
from sealing.config import contract as contracts
from sealing.config import seal as seals
from sealing.config.documents import unknown
from sealing.errors import InputError
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, say, warn
from worlddoor.openapi import audit


@click.command()
@click.argument("contract", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder to write the seal to.")
@click.option("--openapi", type=PATH, metavar="FILE", help="Warn of this API's routes that get past an allow-list.")
@click.option("--service", metavar="NAME", help="The service that --openapi describes, if the contract has several.")
def seal(contract: Path, output: Path, openapi: Path | None, service: str | None) -> None:
    """Validate a contract, and save it as a seal: a fixed copy with a digest that evidence can refer to."""
    checked = contracts.load(contract)
    warnings = checked.warnings()
    if openapi:
        if service not in (checked.services or [None]):
            raise InputError(f"--service: {unknown('service', service or '', checked.services)}")
        warnings += audit(checked.only(service) if service else checked, openapi)
    for warning in warnings:
        warn(f"{contract}: {warning}")
    digest = seals.write(checked, output)
    counts = f"tools: {len(checked.tools)}, workers: {len(checked.workers)}, actors: {len(checked.actors)}"
    say(f"Sealed {checked.name} into {output} ({counts}).\nDigest: {digest}")


@click.command()
@click.argument("seal", type=PATH)
@click.option("--as", "name", default="agent", metavar="CALLER", help="agent (the default), worker:ID or actor:ID.")
@click.argument("method")
@click.argument("target", metavar="PATH")
def explain(seal: Path, name: str, method: str, target: str) -> Exit:
    """Say whether a call would be allowed, and why, without sending it. Exits with 1 if it would be refused.

    SEAL is a contract file or a seal's folder. For example: worlddoor explain contract.toml GET /orders/1043
    """
    opened = seals.Seal.open(seal)
    contract = opened.contract
    callers = {str(caller): caller for caller in contract.callers}
    shared = {f"worker:{id}": AGENT for id in contract.workers if id not in contract.address_envs}
    if not (caller := (callers | shared).get(name)):
        raise InputError(f"--as: {unknown('caller', name, callers | shared)}")
    if name in shared:
        say(f"{name} is shared: it calls as the agent, and its list is not enforced.")

    path, _, query = quote(target, safe=punctuation, errors="surrogateescape").partition("#")[0].partition("?")
    service, path = contract.split_service(path)
    request = Request(method.upper(), path, query)
    action = contract.resolve(service, request.method, path)
    call = decision.Call(caller, request, action, arguments.read(request, action.values, Body(b"")), service=service)
    rules = decision.Rules(frozenset(contract.methods), contract.routers, opened.lists.of)
    refusal = decision.check_request(call, rules) or decision.check_permission(call, rules)
    if refusal:
        say(f"refused: {refusal.code} ({refusal.status}): {refusal.detail}")
    elif caller.limited:
        say(f"allowed: {call.name} is on the list of {caller}")
    else:
        say("allowed: no list limits the agent")
    say(f"tool: {action.tool.name}, {action.tool.route}" if action.tool else "tool: none matches")
    if call.arguments.values:
        say("arguments: " + ", ".join(f"{key} = {value}" for key, value in call.arguments.values.items()))
    if action.ambiguity and not refusal:
        say(f"flagged ambiguous_path: {action.ambiguity}")
    if call.arguments.override and not refusal:
        say(f"flagged route_override: {call.arguments.override.reason}")
    if refusal and caller.limited:
        say(f"the list of {caller}: {', '.join(contract.allowed_to(caller)) or 'empty'}")
    return Exit.FAILED if refusal else Exit.FINE
