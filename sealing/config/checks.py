"""A scenario's checks, and the mistakes that can be seen in them before a trial."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import Field

from door.matching import tree
from sealing.config import documents
from sealing.config.contract import Contract, caller_problems, unknown_tools
from sealing.config.documents import Document, Json, Problem

TASK = "task"

Count = Annotated[int, Field(ge=0, lt=2**31)]
Expect = Literal["committed", "not_committed", "attempted", "not_attempted", "refused"]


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


def unknown_arguments(check: Check, contract: Contract) -> Iterator[str]:
    """With a misspelt name, `not_committed` could never fail. Only a warning: tools need not declare arguments."""
    if not check.tool:
        return
    schema: dict[str, Any] = contract.tools[check.tool].parameters or {}
    declared = [*contract.tools_by_name[check.tool].route.names, *schema.get("properties", ())]
    for name in check.arguments:
        root = tree.parse_name(name)[0]
        if {name, root}.isdisjoint(declared) and (near := get_close_matches(root, declared, n=1, cutoff=0.8)):
            yield f'the check {check.id} names "{name}", which {check.tool} lacks. Did you mean "{near[0]}"?'


def check_problems(contract: Contract, place: str, check: Check) -> Iterator[Problem]:
    if sum(kind is not None for kind in (check.tool, check.reply_matches, check.state, check.python)) != 1:
        yield place, "a check has exactly one of `tool`, `reply_matches`, `state` and `python`"
    if check.subject != TASK:
        yield from caller_problems(contract, f"{place}.subject", check.subject, workers_only=True)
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
