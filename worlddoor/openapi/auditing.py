"""Finds routes of a service that callers can reach although the contract does not mean them to.

The door knows only the contract's routes. If `GET /orders/export` is no tool, then to the door it is `GET /orders/{id}`
with the id `export`, and a worker that may look up one order may export them all. Each warning of this kind comes with
a request that the contract's own router lets through, and that the service routes elsewhere.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from door.routing.actions import Router
from door.routing.routes import Route, Segment, Tool
from sealing.config.contract import Contract
from sealing.config.toml_text import one_line
from worlddoor.openapi.document import Document, Operation

_HOOK_WORD = re.compile(r"reset|snapshot|(re)?seed|state|fixtures?")
_HARNESS_WORD = re.compile(r"api|v?\d+|admin|test(ing)?|debug|dev|internal|harness|mock|db|data(base)?|world|all")
_ANY_VALUE = "123"


def audit(contract: Contract, path: Path) -> list[str]:
    """Warnings about a contract, given the OpenAPI document of its world."""
    declared = {_shape(tool.route) for tool in contract.tools_by_name.values()}
    document = Document(path)
    # With the base path or without, whichever way the contract has written its own routes.
    readings = document.operations, document.read_operations(keep_base_path=True)
    operations = max(readings, key=lambda each: len(declared & set(map(_shape, _routes(each)))))
    service = _routes(operations)
    undeclared = [route for route in service if _shape(route) not in declared]
    warnings = [*_allow_list_gaps(contract, service, undeclared), *_exposed_hooks(contract, undeclared)]
    warnings += [
        f"{operation} could not be checked: {operation.problem}"
        for operation in operations
        if operation.problem and operation.method in ("*", *contract.methods)
    ]
    if declared and len(undeclared) == len(service):
        warnings.append(f"no tool's route is in {path}. Is it the document of this world?")
    return [one_line(warning) for warning in warnings]


def looks_like_hook(route: Route) -> bool:
    """True of `/_state` and `/admin/reset-db`, but not of `/password/reset` or `/orders/{id}/state`."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", route.template)]
    others = [word for word in words if not _HOOK_WORD.fullmatch(word)]
    private = "/_" in route.template or all(map(_HARNESS_WORD.fullmatch, others))
    return private and others != words and not route.names


def _shape(route: Route) -> object:
    """A key to compare routes by. It ignores the names of variables, and any `+`, which few documents have."""
    return route.method, tuple(segment.texts for segment in route.segments)


def _routes(operations: list[Operation]) -> list[Route]:
    return [operation.route for operation in operations if operation.route]


def _allow_list_gaps(contract: Contract, service: list[Route], undeclared: list[Route]) -> Iterator[str]:
    users: dict[str, list[str]] = defaultdict(list)
    for caller in contract.callers:
        for name in dict.fromkeys(contract.allowed_to(caller) if caller.limited else ()):
            users[name].append(str(caller))
    world = Router(Tool(str(route), route) for route in service)
    for route in undeclared:
        for name, callers in users.items():
            tool = contract.tools_by_name[name]
            if (path := _common_path(route, tool.route)) and _passes_as(contract, tool, path):
                reached = world.resolve(route.method, path).tool
                # The world's router has no winner where another method has a narrower route. Servers differ there.
                if reached is None or reached.route is route:
                    yield (
                        f"{route} is no tool, but {', '.join(callers)} can call it as {name} ({tool.route}), "
                        f"with the path {path}. Declare it as a tool of its own."
                    )


def _passes_as(contract: Contract, tool: Tool, path: str) -> bool:
    action = contract.routers[None].resolve(tool.route.method, path)
    return action.tool is tool and not action.ambiguity and not contract.routers[None].reaches_hook(path, action)


def _common_path(route: Route, other: Route) -> str | None:
    count = max(len(route.segments), len(other.segments))
    ours, theirs = _stretched(route, count), _stretched(other, count)
    if route.method != other.method or len(ours) != len(theirs):
        return None
    path = ""
    for pair in zip(ours, theirs, strict=True):
        if (text := _common_text(*pair)) is None:
            return None
        path += "/" + quote(text, safe=":@,=$()")
    return path


def _stretched(route: Route, count: int) -> tuple[Segment, ...]:
    """The route's segments, with its `{name+}` expanded into enough variables to give `count` segments."""
    extra = count - len(route.segments)
    if route.span is None or not extra:
        return route.segments
    before, after = route.segments[route.span].texts
    spread = (Segment((before, "")), *[Segment(("", ""))] * (extra - 1), Segment(("", after)))
    return (*route.segments[: route.span], *spread, *route.segments[route.span + 1 :])


def _common_text(one: Segment, other: Segment) -> str | None:
    first, second = _ANY_VALUE.join(one.texts), _ANY_VALUE.join(other.texts)
    candidates = (first, second, first + second, second + first)
    return next((text for text in candidates if one.values(text) is not None and other.values(text) is not None), None)


def _exposed_hooks(contract: Contract, undeclared: list[Route]) -> Iterator[str]:
    for name, tool in contract.tools_by_name.items():
        if looks_like_hook(tool.route):
            yield f"{tool.route} looks like a hook, but is the tool {name}, so the agent can call it."
    for route in filter(looks_like_hook, undeclared):
        path = route.fill({})
        closed = contract.routers[None].reaches_hook(path, contract.routers[None].resolve(route.method, path))
        if route.method in contract.methods and not closed:
            yield f"{route} looks like a hook, but is not under [hooks], so the agent can call it."
