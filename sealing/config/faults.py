"""What a scenario makes happen at the door: faults, stubs and actors' steps."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from door.callers import Caller
from door.faults import Fault, Mode
from door.matching import conditions
from door.routing.routes import Route
from door.stubs import Stub
from sealing.config.addresses import check_headers
from sealing.config.checks import where_problems
from sealing.config.contract import Contract, caller_problems, selector_problems, unknown_tools
from sealing.config.documents import (
    MANY,
    ONE,
    ONE_OR_MANY,
    Conditions,
    Document,
    Json,
    Pointer,
    Problem,
    RouteText,
    Selectors,
    unknown,
)

Ordinal = Annotated[int, Field(ge=1, lt=2**31)]
OnCall = Annotated[Annotated[Ordinal, ONE] | Annotated[list[Ordinal], Field(min_length=1), MANY], ONE_OR_MANY]
Status = Annotated[int, Field(ge=200, le=599)]


class _Aimed(Document):
    tool: str | None = None
    tools: Selectors | None = None
    """Selectors, in place of `tool`."""
    where: Conditions | None = None
    """Only calls whose arguments surely meet these conditions."""
    on_call: OnCall | None = None
    """Which of the matching calls, counted from 1. Refused calls do not count. Absent: every call."""
    headers: dict[str, str] = Field(default={})
    """Added to the answer."""

    def selected(self, contract: Contract) -> list[str]:
        return [self.tool] if self.tool else contract.select(self.tools or [])

    @property
    def head(self) -> dict[bytes, bytes]:
        return {name.lower().encode(): value.strip().encode() for name, value in self.headers.items()}


class FaultEntry(_Aimed):
    route: RouteText | None = None
    """In place of `tool`. The route need not belong to a tool."""
    service: str | None = None
    """With `route`, in a contract with services: whose route it is."""
    caller: str | None = None
    """`agent`, `worker:<id>` or `actor:<id>`. Absent: the agent and its workers."""
    mode: Annotated[Mode, Field(strict=False)]
    status: Status | None = None
    body: Json = None
    delay_seconds: Annotated[float, Field(ge=0, le=3600)] | None = None
    """How long the answer is held back: by default 1 for `delay`, else 0. For `commit_after_timeout`, the call (2)."""
    set: dict[Pointer, Json] = Field(default={})
    """For `altered_answer`: JSON Pointers into the world's answer, and the values to put there."""
    optional: bool = False
    """The trial may pass although this fault never fired."""

    @property
    def answer(self) -> Any:
        return {"error": self.mode.status.phrase} if self.body is None else self.body

    @property
    def delay(self) -> float:
        return self.mode.delay_seconds if self.delay_seconds is None else self.delay_seconds

    def fault(self, contract: Contract) -> Fault:
        tools = [contract.tools_by_name[name] for name in self.selected(contract)]
        return Fault(
            mode=self.mode,
            routes=[(self.service, Route.parse(self.route))] if self.route else [(t.service, t.route) for t in tools],
            caller=Caller.parse(self.caller) if self.caller else None,
            status=self.status or self.mode.status,
            body=self.answer,
            delay_seconds=self.delay,
            where=conditions.parse(self.where or {}),
            headers=list(self.head.items()),
            set=self.set,
        )


class StubEntry(_Aimed):
    """An answer that the door gives in the world's place."""

    status: Status = 200
    body: Json = None
    """Sent as JSON. Text goes as it is if `headers` has a Content-Type."""

    def stub(self, contract: Contract) -> Stub:
        head = self.head
        if isinstance(self.body, str) and b"content-type" in head:
            body = self.body.encode()
        elif body := b"" if self.body is None else json.dumps(self.body).encode():
            head.setdefault(b"content-type", b"application/json")
        head[b"content-length"] = b"%d" % len(body)
        tools, where = frozenset(self.selected(contract)), conditions.parse(self.where or {})
        return Stub(tools, where, self.status, list(head.items()), body)


class ActorStep(Document):
    actor: str
    on_tool: str
    """The step runs after the first committed call of this tool, before that call is answered."""
    tool: str
    arguments: dict[str, Json] = Field(default={})


def fault_problems(contract: Contract, place: str, fault: FaultEntry) -> Iterator[Problem]:
    if sum(each is not None for each in (fault.tool, fault.tools, fault.route)) != 1:
        yield place, "name either a `tool` or a `route`, or give `tools`"
    yield from _aim_problems(contract, place, fault)
    if fault.route is not None:
        try:
            Route.parse(fault.route)
        except ValueError as error:
            yield f"{place}.route", str(error)
    if fault.route is None and fault.service is not None:
        yield f"{place}.service", "a tool has its own. This key goes with `route`."
    elif fault.route is not None and fault.service not in (contract.services or [None]):
        yield f"{place}.service", unknown("service", fault.service or "", contract.services)
    if fault.caller is not None:
        yield from caller_problems(contract, f"{place}.caller", fault.caller, workers_only=False)
    if fault.mode.passes_answer and (fault.status or fault.body is not None):
        yield place, f"{fault.mode} passes the world's answer on, so it has no `status` or `body`"
    if (fault.mode is Mode.ALTERED_ANSWER) != bool(fault.set):
        yield place, 'altered_answer, and no other mode, has a `set`, such as { "/status" = "lost" }'
    if fault.status in (204, 304):
        yield f"{place}.status", f"a fault's answer has a body, which {fault.status} forbids"


def stub_problems(contract: Contract, place: str, stub: StubEntry) -> Iterator[Problem]:
    if (stub.tool is None) == (stub.tools is None):
        yield place, "give either `tool` or `tools`"
    yield from _aim_problems(contract, place, stub)
    yield from where_problems(contract, place, [stub.tool] if stub.tool else stub.tools or [], stub.where)
    if stub.status in (204, 304) and stub.body is not None:
        yield f"{place}.body", f"an answer with status {stub.status} has no body"


def step_problems(contract: Contract, place: str, step: ActorStep) -> Iterator[Problem]:
    if step.actor not in contract.actors:
        yield f"{place}.actor", unknown("actor", step.actor, contract.actors)
    yield from unknown_tools(contract, f"{place}.on_tool", step.on_tool)
    yield from unknown_tools(contract, f"{place}.tool", step.tool)
    if tool := contract.tools_by_name.get(step.tool):
        for name in tool.route.names:
            if name not in step.arguments:
                yield f"{place}.arguments", f"{tool.route} needs {name}"


def _aim_problems(contract: Contract, place: str, entry: _Aimed) -> Iterator[Problem]:
    yield from unknown_tools(contract, f"{place}.tool", entry.tool)
    yield from selector_problems(contract, f"{place}.tools", entry.tools or [])
    try:
        check_headers(entry.headers)
    except ValueError as error:
        yield f"{place}.headers", str(error)
