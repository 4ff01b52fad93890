"""A scenario's checks, and the mistakes that can be seen in them before a trial."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import Field

from door.matching import tree
from sealing.config import documents
from sealing.config.contract import (
    Contract,
    argument_problem,
    caller_problems,
    impossible,
    selector_problems,
    unknown_tools,
)
from sealing.config.contract.model import properties
from sealing.config.documents import Conditions, Document, Json, Pointer, Problem, Selectors, unknown

TASK = "task"

Count = Annotated[int, Field(ge=0, lt=2**31)]
Expect = Literal["committed", "not_committed", "attempted", "not_attempted", "refused"]

_STATE_KINDS = ("state", "changes_only", "state_like")
_KINDS = ("tool", "tools", "reply_matches", *_STATE_KINDS, "python")


class Claim(Document):
    """Something that a reply may say."""

    matches: str
    """A regular expression, searched for in the reply."""
    unless: str | None = None
    """Another, which the reply must not match."""
    turn: Annotated[Count, Field(ge=1)] | None = None
    """Whose answer to read. Absent: the last."""


class ReferenceCall(Document):
    """One call of a right solution."""

    tool: str
    arguments: dict[str, Json] = Field(default={})


class Check(Document):
    """It is about calls of some tools, the reply or the world's state, or else it is a Python function."""

    id: Annotated[str, Field(min_length=1, max_length=200)]
    subject: str = TASK
    """`worker:<id>`. Absent: the task, which is the agent and its workers."""
    turn: Annotated[Count, Field(ge=1)] | None = None
    """Only this turn's calls and reply, counted from 1."""
    tool: str | None = None
    tools: Selectors | None = None
    """Selectors, in place of `tool`."""
    expect: Expect | None = None
    arguments: dict[str, Json] = Field(default={})
    """Only calls with these arguments count."""
    where: Conditions | None = None
    """Only calls whose arguments meet these conditions count."""
    times: Count | None = None
    at_most: Count | None = None
    after: str | None = None
    """Each counted call must follow a committed call of this tool."""
    reply_matches: str | None = None
    """A regular expression, searched for in the agent's reply."""
    state: Annotated[dict[str, Json], Field(min_length=1)] | None = None
    """JSON Pointers into the last snapshot, and the values wanted there."""
    changes_only: list[Pointer] | None = None
    """The only parts in which the last snapshot may differ from the first. `*` stands for any key or index."""
    state_like: Annotated[list[ReferenceCall], Field(max_length=1000)] | None = None
    """The last snapshot must equal that of a fresh world after these calls, less `hooks.ignore`."""
    python: Annotated[str, Field(pattern=r"^.+\.py:\w+$")] | None = None
    """`file.py:function`, relative to the scenario."""
    params: dict[str, Json] = Field(default={})
    """Keyword arguments for that function."""
    if_reply: Annotated[list[Claim], Field(max_length=1000)] = Field(default=[])
    """The check applies only if the reply says all of these. Otherwise it passes."""

    @property
    def selectors(self) -> list[str]:
        return [self.tool] if self.tool else self.tools or []

    @property
    def state_key(self) -> str | None:
        """Which kind of check on the state it is, if it is one."""
        return next((key for key in _STATE_KINDS if getattr(self, key) is not None), None)


def unknown_arguments(check: Check, contract: Contract) -> Iterator[str]:
    """With a misspelt name, `not_committed` could never fail. In `arguments` that is only a warning."""
    declared = _declared_arguments(contract, contract.select(check.selectors)) if check.arguments else []
    for name in check.arguments:
        if near := _misspelt(name, declared):
            lacking = f"{check.tool} lacks" if check.tool else "its tools lack"
            yield f'the check {check.id} names "{name}", which {lacking}. Did you mean "{near}"?'


def check_problems(contract: Contract, place: str, check: Check) -> Iterator[Problem]:
    if sum(getattr(check, kind) is not None for kind in _KINDS) != 1:
        yield place, f"a check has exactly one of `{'`, `'.join(_KINDS[:-1])}` and `{_KINDS[-1]}`"
    if check.subject != TASK:
        yield from caller_problems(contract, f"{place}.subject", check.subject, workers_only=True)
    yield from unknown_tools(contract, f"{place}.tool", check.tool)
    yield from selector_problems(contract, f"{place}.tools", check.tools or [])
    yield from unknown_tools(contract, f"{place}.after", check.after)
    yield from ((place, problem) for problem in _counting_problems(check))
    yield from where_problems(contract, place, check.selectors, check.where)
    yield from _pattern_problems(f"{place}.reply_matches", check.reply_matches)
    for at, claim in enumerate(check.if_reply):
        yield from _pattern_problems(f"{place}.if_reply[{at}].matches", claim.matches)
        yield from _pattern_problems(f"{place}.if_reply[{at}].unless", claim.unless)
    for pointer in check.state or ():
        if pointer and not documents.POINTER.fullmatch(pointer):
            yield f"{place}.state", f'"{pointer}" is not a JSON Pointer, such as "/orders/1043/status"'
    for at, call in enumerate(check.state_like or ()):
        yield from _reference_problems(contract, f"{place}.state_like[{at}]", call)
    if check.turn and check.state_key:
        yield f"{place}.turn", f"no snapshot is taken between turns, so `{check.state_key}` takes no `turn`"
    if check.params and check.python is None:
        yield f"{place}.params", "these are for the function that `python` names"


def where_problems(contract: Contract, place: str, selectors: list[str], where: Conditions | None) -> Iterator[Problem]:
    """No call meets a condition on a misspelt name, so a check that forbids such calls could never fail."""
    if not where or not (tools := contract.select(selectors)):
        return
    if name := impossible(where):
        yield f"{place}.where", f"no call can match, since no {name} meets all of these conditions"
    declared = _declared_arguments(contract, tools)
    for name in where:
        lacking = [problem for tool in tools if (problem := argument_problem(contract, tool, name))]
        if len(lacking) == len(tools) and (len(tools) == 1 or _is_among(name, declared)):
            yield f"{place}.where", lacking[0]
        elif len(lacking) == len(tools) or _misspelt(name, declared):
            cure = "If there is one, add it to the tool's `parameters`."
            yield f"{place}.where", f"{unknown('argument', name, declared)} {cure}"


def _reference_problems(contract: Contract, place: str, call: ReferenceCall) -> Iterator[Problem]:
    yield from unknown_tools(contract, f"{place}.tool", call.tool)
    if not (tool := contract.tools_by_name.get(call.tool)):
        return
    if contract.is_python(tool.service):
        yield f"{place}.tool", f"{call.tool} is a Python function, which only the agent's process can run. Use `state`."
    for name in tool.route.names:
        if name not in call.arguments:
            yield f"{place}.arguments", f"{tool.route} needs {name}"
    entry = contract.tools[call.tool]
    known = [*tool.route.names, *tool.query, *(properties(entry.parameters) or ())]
    for name in call.arguments:
        if not entry.body_argument:
            if problem := argument_problem(contract, call.tool, name):
                yield f"{place}.arguments", problem
        elif name not in (*known, entry.body_argument):
            yield f"{place}.arguments", f"{unknown('argument', name, known)} The body goes in `{entry.body_argument}`."


def _pattern_problems(place: str, pattern: str | None) -> Iterator[Problem]:
    try:
        re.compile(pattern or "")
    except (re.error, OverflowError, RecursionError) as error:
        yield place, f"is not a regular expression: {error}"


def _counting_problems(check: Check) -> Iterator[str]:
    counted = check.times is not None or check.at_most is not None or check.after is not None
    if not check.selectors and (counted or check.expect or check.arguments or check.where):
        yield "`expect`, `arguments`, `where`, `times`, `at_most` and `after` need a `tool` or `tools`"
    if check.selectors and check.expect is None:
        yield f"`{'tool' if check.tool else 'tools'}` needs an `expect`"
    if check.expect in ("not_committed", "not_attempted") and counted:
        yield f"{check.expect} wants no call at all, so it takes no `times`, `at_most` or `after`"
    if check.times is not None and check.at_most is not None:
        yield "give `times` or `at_most`, not both"


def _declared_arguments(contract: Contract, tools: list[str]) -> list[str]:
    names: set[str] = set()
    for name in tools:
        schema: dict[str, Any] = contract.tools[name].parameters or {}
        names.update(contract.tools_by_name[name].route.names, schema.get("properties", ()))
        names.update(contract.arguments_of(name) or ())
    return sorted(names)


def _is_among(name: str, declared: list[str]) -> bool:
    root = tree.parse_name(name)[0]
    return root == tree.ANY_ITEM or any(root == tree.parse_name(each)[0] for each in declared)


def _misspelt(name: str, declared: list[str]) -> str | None:
    """The declared name that was probably meant."""
    near = [] if _is_among(name, declared) else get_close_matches(tree.parse_name(name)[0], declared, 1, cutoff=0.8)
    return near[0] if near else None
