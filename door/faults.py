"""The failures that a scenario injects: which calls each applies to, and what it does. The store counts the calls."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus
from typing import Any

from door.callers import Caller
from door.messages.requests import Request
from door.routing.actions import Action, Router
from door.routing.routes import Route, Tool


class Mode(StrEnum):
    UNAVAILABLE = "unavailable"
    ERROR = "error"
    DELAY = "delay"
    TIMEOUT_BEFORE_COMMIT = "timeout_before_commit"
    TIMEOUT_AFTER_COMMIT = "timeout_after_commit"

    @property
    def reaches_world(self) -> bool:
        return self in (Mode.DELAY, Mode.TIMEOUT_AFTER_COMMIT)

    @property
    def loses_answer(self) -> bool:
        """Whether the caller gets the fault's answer, although the world has acted."""
        return self is Mode.TIMEOUT_AFTER_COMMIT

    @property
    def status(self) -> HTTPStatus:
        statuses = {Mode.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE, Mode.ERROR: HTTPStatus.INTERNAL_SERVER_ERROR}
        return statuses.get(self, HTTPStatus.GATEWAY_TIMEOUT)


@dataclass(frozen=True, slots=True)
class Fault:
    mode: Mode
    route: Route
    caller: Caller | None
    status: int
    body: Any
    delay_seconds: float
    service: str | None = None


class Faults:
    """A trial's faults, by their position in the scenario."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.all = tuple(faults)
        # A fault may name a route that is no tool, which only the agent can call.
        self._routers = [Router([Tool("", fault.route)]) for fault in self.all]

    def counting(self, caller: Caller, request: Request, action: Action, service: str | None = None) -> list[int]:
        """The positions of the faults that count this call."""
        return [
            position
            for position, fault in enumerate(self.all)
            if (caller == fault.caller if fault.caller else caller.under_test)
            and fault.service == service
            and self._matches(position, request, action)
        ]

    def _matches(self, position: int, request: Request, action: Action) -> bool:
        if action.tool is None:
            return self._routers[position].resolve(request.method, request.path).tool is not None
        route = self.all[position].route
        return (route.method, route.segments) == (action.tool.route.method, action.tool.route.segments)
