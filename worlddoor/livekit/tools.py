"""Bound functions as LiveKit's tools."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import Any

from livekit.agents import llm

from worlddoor.functions import binding
from worlddoor.functions.calling import ToolError


def bind_tools(
    functions: Iterable[Callable[..., Any]], *, unlogged: Collection[str] = ()
) -> list[llm.Tool | llm.Toolset]:
    """As `worlddoor.bind_tools`, but ready for `Agent(tools=...)`."""
    return [llm.function_tool(_readable(bound)) for bound in binding.bind_tools(functions, unlogged=unlogged)]


def _readable(bound: Callable[..., Any]) -> Callable[..., Any]:
    """LiveKit shows a model only its own `ToolError`, and calls any other an internal error."""

    @wraps(bound)
    async def tool(*args: Any, **kwargs: Any) -> Any:
        try:
            if inspect.iscoroutinefunction(bound):
                return await bound(*args, **kwargs)
            return await asyncio.to_thread(bound, *args, **kwargs)
        except ToolError as error:
            raise llm.ToolError(str(error)) from error

    return tool
