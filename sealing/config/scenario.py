"""The scenario: when workers must stop, what goes wrong and what to check. It grants nothing."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from door import values
from door.callers import Caller
from door.faults import Fault, Faults, Mode
from door.matching import conditions, tree
from door.outcomes import NoticeCode
from door.routing.routes import Route
from door.stubs import Stub
from sealing.config import documents
from sealing.config.addresses import check_headers
from sealing.config.contract import Contract, unknown_tools
from sealing.config.documents import MANY, ONE, ONE_OR_MANY, Conditions, Document, Json, Problem, RouteText, unknown
from sealing.errors import InputError

TASK = "task"
YEAR_SECONDS = 365 * 24 * 3600

Seconds = Annotated[float, Field(ge=0, le=YEAR_SECONDS)]
Ordinal = Annotated[int, Field(ge=1, lt=2**31)]
Count = Annotated[int, Field(ge=0, lt=2**31)]
OnCall = Annotated[Annotated[Ordinal, ONE] | Annotated[list[Ordinal], Field(min_length=1), MANY], ONE_OR_MANY]
Status = Annotated[int, Field(ge=200, le=599)]
Expect = Literal["committed", "not_committed", "attempted", "not_attempted", "refused"]


class FaultEntry(Document):
    tool: str | None = None
    route: RouteText | None = None
    """In place of `tool`. The route need not belong to a tool."""
    service: str | None = None
    """With `route`, in a contract with services: whose route it is."""
    caller: str | None = None
    """`agent`, `worker:<id>` or `actor:<id>`. Absent: the agent and its workers."""
    mode: Annotated[Mode, Field(strict=False)]
    on_call: OnCall | None = None
    """Which of the matching calls, counted from 1. Refused calls do not count. Absent: every call."""
    status: Status | None = None
    body: Json = None
    delay_seconds: Annotated[float, Field(ge=0, le=3600)] | None = None
    """How long the answer is held back. By default 1 for `delay`, else 0."""

    def fault(self, contract: Contract) -> Fault:
        return Fault(
            mode=self.mode,
            route=Route.parse(self.route) if self.route else contract.tools_by_name[self.tool or ""].route,
            caller=Caller.parse(self.caller) if self.caller else None,
            status=self.status or self.mode.status,
            body={"error": self.mode.status.phrase} if self.body is None else self.body,
            delay_seconds=float(self.mode is Mode.DELAY) if self.delay_seconds is None else self.delay_seconds,
            service=contract.tools[self.tool].service if self.tool else self.service,
        )


class StubEntry(Document):
    """An answer that the door gives in the world's place."""

    tool: str
    where: Conditions | None = None
    """Only calls whose arguments surely meet these conditions."""
    on_call: OnCall | None = None
    """Which of the matching calls, counted from 1. Absent: every call."""
    status: Status = 200
    headers: dict[str, str] = Field(default={})
    body: Json = None
    """Sent as JSON. Text goes as it is if `headers` has a Content-Type."""

    def stub(self) -> Stub:
        head = {name.lower().encode(): value.strip().encode() for name, value in self.headers.items()}
        if isinstance(self.body, str) and b"content-type" in head:
            body = self.body.encode()
        elif body := b"" if self.body is None else json.dumps(self.body).encode():
            head.setdefault(b"content-type", b"application/json")
        head[b"content-length"] = b"%d" % len(body)
        return Stub(self.tool, conditions.parse(self.where or {}), self.status, list(head.items()), body)


class ActorStep(Document):
    actor: str
    on_tool: str
    """The step runs after the first committed call of this tool, before that call is answered."""
    tool: str
    arguments: dict[str, Json] = Field(default={})


class Check(Document):
    """One of four kinds: `tool` with `expect`, `reply_matches`, `state` or `python`."""

    id: Annotated[str, Field(min_length=1, max_length=200)]
    subject: str = TASK
    """`worker:<id>`. Absent: the task, which is the agent and its workers."""
    tool: str | None = None
    expect: Expect | None = None
    arguments: dict[str, Json] = Field(default={})
    """Only calls with these arguments count."""
    times: Count | None = None
    at_most: Count | None = None
    after: str | None = None
    """Each counted call must follow a committed call of this tool."""
    reply_matches: str | None = None
    """A regular expression, searched for in the agent's reply."""
    state: Annotated[dict[str, Json], Field(min_length=1)] | None = None
    """JSON Pointers into the last snapshot, and the values wanted there."""
    python: Annotated[str, Field(pattern=r"^.+\.py:\w+$")] | None = None
    """`file.py:function`, relative to the scenario."""


class Scenario(Document):
    """One situation to put an agent in, and what to check of it."""

    name: Annotated[str, Field(min_length=1, max_length=200)] = "unnamed"
    input: str = ""
    """Goes to the agent's standard input."""
    worker_budget_seconds: (
        Annotated[Annotated[Seconds, ONE] | Annotated[dict[str, Seconds], MANY], ONE_OR_MANY] | None
    ) = None
    """The worker-action deadline, from the trial's start: one number for all separate workers, or one for each."""
    timeout_seconds: Annotated[Seconds, Field(gt=0)] = 300
    no_calls_ok: bool = False
    """Set this if it is correct for the agent to call no tool."""
    faults: Annotated[list[FaultEntry], Field(max_length=1000)] = Field(default=[])
    fixture: Json = None
    """The data to start from: the reset hook's JSON body, or its command's standard input."""
    stubs: Annotated[list[StubEntry], Field(max_length=1000)] = Field(default=[])
    actor_steps: Annotated[list[ActorStep], Field(max_length=1000)] = Field(default=[])
    checks: Annotated[list[Check], Field(max_length=1000)] = Field(default=[])

    def document(self) -> dict[str, Any]:
        """What is stored and digested. Defaults are left out, so that a new key changes no digest."""
        document: dict[str, Any] = values.clean(self.model_dump(mode="json", exclude_defaults=True))
        return document

    def budgets(self, contract: Contract) -> dict[str, float]:
        budget = self.worker_budget_seconds
        if budget is None:
            return {}
        return budget if isinstance(budget, dict) else dict.fromkeys(contract.address_envs, budget)

    def fault_rules(self, contract: Contract) -> Faults:
        return Faults(entry.fault(contract) for entry in self.faults)

    def warnings(self, contract: Contract) -> list[tuple[NoticeCode, str]]:
        """Checks that are valid, but probably not what was meant."""
        return [
            *((NoticeCode.CHECK_NEEDS_LATE_WORKER, text) for text in _late_checks(self, contract)),
            *(
                (NoticeCode.CHECK_ARGUMENT_UNKNOWN, text)
                for c in self.checks
                for text in _unknown_arguments(c, contract)
            ),
        ]


def _late_checks(scenario: Scenario, contract: Contract) -> Iterator[str]:
    """Warn of a task check that needs a tool, if every worker that may call the tool has a deadline."""
    limited = scenario.budgets(contract).keys()
    for check in scenario.checks:
        if check.subject != TASK or check.expect != "committed" or check.times == 0 or check.at_most is not None:
            continue
        able = {c.worker_id for c in contract.callers if c.worker_id and check.tool in contract.allowed_to(c)}
        if able and able <= limited:
            yield (
                f"the task check {check.id} needs {check.tool} from {', '.join(sorted(able))}, whose deadline may"
                " refuse it. Check what the coordinator says instead."
            )


def _unknown_arguments(check: Check, contract: Contract) -> Iterator[str]:
    """With a misspelt name, `not_committed` could never fail. Only a warning: tools need not declare arguments."""
    if not check.tool:
        return
    schema: dict[str, Any] = contract.tools[check.tool].parameters or {}
    declared = [*contract.tools_by_name[check.tool].route.names, *schema.get("properties", ())]
    for name in check.arguments:
        root = tree.parse_name(name)[0]
        if {name, root}.isdisjoint(declared) and (near := get_close_matches(root, declared, n=1, cutoff=0.8)):
            yield f'the check {check.id} names "{name}", which {check.tool} lacks. Did you mean "{near[0]}"?'


def read(path: Path) -> dict[str, Any]:
    """A scenario's keys, not yet checked. One with no name takes its file's."""
    if not isinstance(data := documents.read(path), dict):
        raise InputError(f"{path}: should be a table of keys and values")
    return {"name": path.stem, **data}


def validate(data: Any, contract: Contract, source: object = "scenario") -> Scenario:
    return documents.validate(Scenario, data, source, lambda scenario: _problems(scenario, contract))


def _problems(scenario: Scenario, contract: Contract) -> Iterator[Problem]:
    budget = scenario.worker_budget_seconds
    if isinstance(budget, dict):
        for id in budget:
            yield from _caller_problems(contract, f"worker_budget_seconds.{id}", f"worker:{id}", workers_only=True)
    elif budget is not None and not contract.address_envs:
        yield "worker_budget_seconds", "the contract has no separate worker that a deadline could apply to"
    for position, fault in enumerate(scenario.faults):
        yield from _fault_problems(contract, f"faults[{position}]", fault)
    for position, stub in enumerate(scenario.stubs):
        yield from _stub_problems(contract, f"stubs[{position}]", stub)
    for position, step in enumerate(scenario.actor_steps):
        yield from _step_problems(contract, f"actor_steps[{position}]", step)
    for position, check in enumerate(scenario.checks):
        yield from _check_problems(contract, f"checks[{position}]", check)
    for id, count in Counter(check.id for check in scenario.checks).items():
        if count > 1:
            yield "checks", f'{count} checks have the id "{id}"'


def _fault_problems(contract: Contract, place: str, fault: FaultEntry) -> Iterator[Problem]:
    if (fault.tool is None) == (fault.route is None):
        yield place, "name either a `tool` or a `route`"
    yield from unknown_tools(contract, f"{place}.tool", fault.tool)
    if fault.route is not None:
        try:
            Route.parse(fault.route)
        except ValueError as error:
            yield f"{place}.route", str(error)
    if fault.tool is not None and fault.service is not None:
        yield f"{place}.service", "a tool has its own. This key goes with `route`."
    elif fault.route is not None and fault.service not in (contract.services or [None]):
        yield f"{place}.service", unknown("service", fault.service or "", contract.services)
    if fault.caller is not None:
        yield from _caller_problems(contract, f"{place}.caller", fault.caller, workers_only=False)
    if fault.mode is Mode.DELAY and (fault.status or fault.body is not None):
        yield place, "a delay passes the world's answer on, so it has no `status` or `body`"
    if fault.status in (204, 304):
        yield f"{place}.status", f"a fault's answer has a body, which {fault.status} forbids"


def _stub_problems(contract: Contract, place: str, stub: StubEntry) -> Iterator[Problem]:
    yield from unknown_tools(contract, f"{place}.tool", stub.tool)
    if stub.status in (204, 304) and stub.body is not None:
        yield f"{place}.body", f"an answer with status {stub.status} has no body"
    try:
        check_headers(stub.headers)
    except ValueError as error:
        yield f"{place}.headers", str(error)


def _step_problems(contract: Contract, place: str, step: ActorStep) -> Iterator[Problem]:
    if step.actor not in contract.actors:
        yield f"{place}.actor", unknown("actor", step.actor, contract.actors)
    yield from unknown_tools(contract, f"{place}.on_tool", step.on_tool)
    yield from unknown_tools(contract, f"{place}.tool", step.tool)
    if tool := contract.tools_by_name.get(step.tool):
        for name in tool.route.names:
            if name not in step.arguments:
                yield f"{place}.arguments", f"{tool.route} needs {name}"


def _check_problems(contract: Contract, place: str, check: Check) -> Iterator[Problem]:
    if sum(kind is not None for kind in (check.tool, check.reply_matches, check.state, check.python)) != 1:
        yield place, "a check has exactly one of `tool`, `reply_matches`, `state` and `python`"
    if check.subject != TASK:
        yield from _caller_problems(contract, f"{place}.subject", check.subject, workers_only=True)
    yield from unknown_tools(contract, f"{place}.tool", check.tool)
    yield from unknown_tools(contract, f"{place}.after", check.after)
    yield from ((place, problem) for problem in _counting_problems(check))
    if check.reply_matches is not None:
        try:
            re.compile(check.reply_matches)
        except (re.error, OverflowError, RecursionError) as error:
            yield f"{place}.reply_matches", f"is not a regular expression: {error}"
    for pointer in check.state or ():
        if pointer and not documents.POINTER.fullmatch(pointer):
            yield f"{place}.state", f'"{pointer}" is not a JSON Pointer, such as "/orders/1043/status"'


def _counting_problems(check: Check) -> Iterator[str]:
    counted = check.times is not None or check.at_most is not None or check.after is not None
    if check.tool is None and (counted or check.expect or check.arguments):
        yield "`expect`, `arguments`, `times`, `at_most` and `after` need a `tool`"
    if check.tool is not None and check.expect is None:
        yield "`tool` needs an `expect`"
    if check.expect in ("not_committed", "not_attempted") and counted:
        yield f"{check.expect} wants no call at all, so it takes no `times`, `at_most` or `after`"
    if check.times is not None and check.at_most is not None:
        yield "give `times` or `at_most`, not both"


def _caller_problems(contract: Contract, place: str, name: str, *, workers_only: bool) -> Iterator[Problem]:
    known = [str(caller) for caller in contract.callers if caller.worker_id or not workers_only]
    if name in known:
        return
    if name.startswith("worker:") and (id := name.removeprefix("worker:")) in contract.workers:
        yield place, f"{id} is a shared worker, whose calls are the agent's. Known: {', '.join(known) or 'none'}."
    else:
        yield place, unknown("worker" if workers_only else "caller", name, known)
