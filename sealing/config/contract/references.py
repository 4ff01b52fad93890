"""Checks the names by which rules and scenarios refer to a contract's tools, callers and arguments."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from door.matching import tree
from sealing.config.contract.model import ID_PATTERN, Contract, properties
from sealing.config.documents import Problem, unknown


def unknown_tools(contract: Contract, place: str, *names: str | None) -> Iterator[Problem]:
    for name in names:
        if name is not None and name not in contract.tools:
            yield place, unknown("tool", name, contract.tools)


def selector_problems(contract: Contract, place: str, selectors: Iterable[str]) -> Iterator[Problem]:
    for selector in selectors:
        if contract.select([selector]):
            continue
        kind, _, name = selector.partition(":")
        if re.fullmatch(ID_PATTERN, selector):
            yield place, unknown("tool", selector, contract.tools)
        elif kind == "service" and name not in contract.services:
            yield place, unknown("service", name, contract.services)
        else:
            forms = "a tool's id, a glob of ids, effect:read, effect:write or service:<name>"
            yield place, f'"{selector}" selects no tool. A selector is {forms}.'


def caller_problems(contract: Contract, place: str, name: str, *, workers_only: bool) -> Iterator[Problem]:
    known = [str(caller) for caller in contract.callers if caller.worker_id or not workers_only]
    if name in known:
        return
    if name.startswith("worker:") and (id := name.removeprefix("worker:")) in contract.workers:
        yield place, f"{id} is a shared worker, whose calls are the agent's. Known: {', '.join(known) or 'none'}."
    else:
        yield place, unknown("worker" if workers_only else "caller", name, known)


def argument_problem(contract: Contract, tool: str, name: str) -> str | None:
    """Set if the tool surely lacks the argument. With no schema, only a name close to its route's is wrong."""
    with suppress(LookupError, ValueError, AttributeError):  # a mistake in the tool, which is reported there
        variables, known = contract.tools[tool].build(tool).route.names, contract.arguments_of(tool)
        first = (path := tree.parse_name(name))[0]
        if first in variables or (known is None and not get_close_matches(first, variables, cutoff=0.8)):
            return None
        if lack := _lacking(dict.fromkeys(variables) | (known or {}), path):
            return f'{tool} has no argument "{name}".{lack} If it has, add it to the tool\'s `parameters`.'
    return None


def _lacking(known: dict[str, Any] | None, path: tree.Path) -> str | None:
    """Follows the path for as long as the schemas list their properties. Returns what is known where it leaves them."""
    schema: Any = None
    for step in path:
        if step == tree.ANY_ITEM or step.isdecimal():
            schema = schema.get("items") if isinstance(schema, dict) else None
        elif known is None or any(tree.parse_name(each)[0] == step != each for each in known):
            return None
        elif step in known:
            schema = known[step]
        else:
            return unknown("", step, known).partition(f'"{step}".')[2]
        known = properties(schema)
    return None
