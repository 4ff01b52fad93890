"""Advice that is added to a refusal when the likely cause is a mistake in the contract, and not in the call."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from door.messages.requests import Request
from door.routing import paths
from door.routing.actions import Action, Router
from door.routing.routes import Rank, Tool, by_text

_LONGEST_BASE_PATH = 4


def for_refusal(router: Router, request: Request, action: Action, allowed: Container[str] | None) -> str:
    """Text to append to the refusal, possibly empty. `allowed` is the caller's allow-list, if it has one."""
    if action.flaw or (action.tool and not action.ambiguity):
        return ""
    hint = _slash_hint(router, request, allowed) or (None if action.tool else _base_path_hint(router, request))
    return f". {hint}" if hint else ""


def _slash_hint(router: Router, request: Request, allowed: Container[str] | None) -> str | None:
    count = len(paths.lenient(request.path))
    candidates = [tool for tool in _widened(router).lookalikes(request.path) if tool.route.method == request.method]
    # The most specific route comes first. Of one tool's variables, the last is the likeliest to hold a path.
    candidates.sort(key=lambda tool: (by_text(ranks := tool.route.ranks_over(count)), ranks), reverse=True)
    for wide in (tool for tool in candidates if tool.name == candidates[0].name):
        tool = next(tool for tool in router.tools if tool.name == wide.name)
        action = _router_with(router, wide).resolve(request.method, request.path)
        permitted = allowed is None or str(tool.route) in allowed
        if permitted and action.tool == wide and not action.ambiguity:
            name = wide.route.span_name
            return f'If {name} may hold slashes, write {{{name}+}} in the contract: "{wide.route}" would allow this'
    return None


def _base_path_hint(router: Router, request: Request) -> str | None:
    parts = request.path.split("/", _LONGEST_BASE_PATH + 1)
    for cut in range(2, len(parts)):
        base_path, rest = "/".join(parts[:cut]), "/" + "/".join(parts[cut:])
        action = router.resolve(request.method, rest)
        if not action.tool:
            action = _widened(router).resolve(request.method, rest)
        if action.tool and action.tool.route.ranks[0] is Rank.LITERAL and not paths.ambiguity(base_path):
            return (
                f"It is {action.tool.name} below {base_path}. If the client adds that base path itself, put it in the "
                "contract's routes (worlddoor init --keep-base-path) and take it off the world's URL"
            )
    return None


@lru_cache(maxsize=8)
def _widened(router: Router) -> Router:
    """Every tool, once for each variable that could have a `+`."""
    tools = []
    for tool in router.tools:
        for name in () if tool.route.span_name else tool.route.names:
            with suppress(ValueError):
                tools.append(replace(tool, route=tool.route.widened(name)))
    return Router(tools)


@lru_cache(maxsize=32)
def _router_with(router: Router, changed: Tool) -> Router:
    return Router(changed if tool.name == changed.name else tool for tool in router.tools)
