"""A call as the pipeline is handed it, by HTTP, MCP, the harness or an actor's step."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from door.callers import Caller
from door.decision import Refusal
from door.messages.requests import Request
from door.routing.actions import Action
from proxy.pipeline.world_cache import CachedWorld
from proxy.upstream import Upstream


@dataclass(frozen=True, slots=True)
class Trigger:
    """Why an actor acts: a step of this world's scenario, set off by the row `parent_id`."""

    world: CachedWorld
    step: int
    parent_id: int


@dataclass(slots=True)
class IncomingRequest:
    world: str | None  # its id, or `default` at the bare address
    caller: Caller | None
    request: Request
    channel: str = ""  # as the caller gave it: `/w/<token>`
    action: Action | None = None  # if the request was built from a tool's name
    excess: Refusal | None = None  # why it could not be read in full
    trigger: Trigger | None = None
    has_left: Callable[[], bool] = bool  # whether the caller has hung up
    until_left: Callable[[], Awaitable[object]] = asyncio.Future
    service: str | None = None  # taken off the start of the path
    process: Upstream | None = None  # the caller's own, if it runs Python functions
    held: asyncio.Task[None] | None = None  # set by a fault that sends the call on after it has been answered
    is_due: bool = False  # a held call can wait no longer
    received_at: float = field(default_factory=time.monotonic)

    async def wait(self, seconds: float) -> None:
        """Wait out a fault's delay, but not past the caller's leaving."""
        if seconds:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.until_left(), seconds)
