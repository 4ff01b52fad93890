"""The failures that a scenario injects: which calls each applies to, and what it does. The store counts the calls."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from http import HTTPStatus
from typing import Any

from door.callers import Caller
from door.decision import Call
from door.matching.conditions import Condition
from door.messages import answers
from door.messages.headers import Headers
from door.routing.actions import Router
from door.routing.routes import Route, Tool


class Mode(StrEnum):
    UNAVAILABLE = "unavailable"
    ERROR = "error"
    RATE_LIMITED = "rate_limited"
    DELAY = "delay"
    TIMEOUT_BEFORE_COMMIT = "timeout_before_commit"
    TIMEOUT_AFTER_COMMIT = "timeout_after_commit"
    COMMIT_AFTER_TIMEOUT = "commit_after_timeout"
    ALTERED_ANSWER = "altered_answer"

    @property
    def reaches_world(self) -> bool:
        return self.passes_answer or self.loses_answer

    @property
    def passes_answer(self) -> bool:
        """Whether the caller gets the world's answer, if late or changed."""
        return self in (Mode.DELAY, Mode.ALTERED_ANSWER)

    @property
    def loses_answer(self) -> bool:
        """Whether the caller gets the fault's answer, although the world acts."""
        return self in (Mode.TIMEOUT_AFTER_COMMIT, Mode.COMMIT_AFTER_TIMEOUT)

    @property
    def status(self) -> HTTPStatus:
        return _STATUSES.get(self, HTTPStatus.GATEWAY_TIMEOUT)

    @property
    def delay_seconds(self) -> float:
        return {Mode.DELAY: 1.0, Mode.COMMIT_AFTER_TIMEOUT: 2.0}.get(self, 0.0)


_STATUSES = {
    Mode.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    Mode.ERROR: HTTPStatus.INTERNAL_SERVER_ERROR,
    Mode.RATE_LIMITED: HTTPStatus.TOO_MANY_REQUESTS,
}


@dataclass(frozen=True, slots=True)
class Fault:
    mode: Mode
    routes: Sequence[tuple[str | None, Route]]  # each with its service
    caller: Caller | None
    status: int
    body: Any
    delay_seconds: float
    where: Sequence[Condition] = ()
    headers: Headers = ()
    set: Mapping[str, Any] = field(default_factory=dict)

    def altered(self, answer: Any) -> Any:
        """What the caller gets for the world's JSON answer. Raises LookupError if it lacks a place that `set` names."""
        return answers.altered(answer, self.set)


class Faults:
    """A trial's faults, by their position in the scenario."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.all = tuple(faults)
        self._routes = [{_key(*each) for each in fault.routes} for fault in self.all]
        # A fault may name a route that is no tool, which only the agent can call.
        self._routers = [Router([Tool("", fault.routes[0][1])]) for fault in self.all]

    def counting(self, call: Call) -> list[int]:
        """The positions of the faults that count this call."""
        return [
            position
            for position, fault in enumerate(self.all)
            if (call.caller == fault.caller if fault.caller else call.caller and call.caller.under_test)
            and self._has_route(position, call)
            and call.surely_meets(fault.where)
        ]

    def _has_route(self, position: int, call: Call) -> bool:
        if call.action.tool:
            return _key(call.service, call.action.tool.route) in self._routes[position]
        found = self._routers[position].resolve(call.request.method, call.request.path).tool
        return bool(found) and call.service == self.all[position].routes[0][0]


def _key(service: str | None, route: Route) -> object:
    return service, route.method, route.segments
