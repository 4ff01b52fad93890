"""Interprets one row of the log: which tool it called, and whether the world carried it out. Either can be in doubt."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from door.faults import Mode
from door.matching import conditions, success
from door.matching.tree import Tree
from door.matching.truth import CHECK_STATE, NO, YES, Doubt, Match
from door.outcomes import Flag, Outcome
from door.routing import paths
from door.routing.actions import resembles
from door.routing.routes import READ_METHODS, Route
from sealing.config.contract import MCP_PATH, Effect, selects
from sealing.formats.records import Row
from sealing.formats.results import ToolFacts

_NO_SUCH_ROUTE = (404, 405)


def turn_of(row: Row) -> int:
    """A call before the first message is in turn 1, and so is all of a trial that is no conversation."""
    return row.turn or 1


class Tool:
    """A tool of the contract, as a result describes it."""

    def __init__(self, name: str, facts: ToolFacts) -> None:
        self.name, self.method, self.writes = name, facts.method, facts.effect == "write"
        self.service, self._facts = facts.service, facts

    def is_among(self, selectors: Iterable[str]) -> bool:
        return any(selects(selector, self.name, self._facts.effect, self.service) for selector in selectors)

    @cached_property
    def route(self) -> Route | None:
        """None in a result that was graded before routes were kept."""
        return Route.parse(f"{self.method} {self._facts.route}") if self._facts.route else None

    @cached_property
    def success(self) -> list[conditions.Condition] | None:
        return None if self._facts.success is None else conditions.parse(self._facts.success)


class Call:
    def __init__(self, row: Row, tools: Mapping[str, Tool]) -> None:
        self.row, self._tools = row, tools
        self.tool = tools.get(row.agent_tool or "")
        self.effect: Effect = "write" if (self.tool.writes if self.tool else row.method not in READ_METHODS) else "read"
        self.never_arrived = row.outcome is Outcome.FAILED and row.world_status is None
        self.reached_world = row.outcome not in (Outcome.REFUSED, Outcome.FAULTED) and not self.never_arrived
        self.is_unanswered = row.outcome in (Outcome.UNKNOWN, Outcome.PENDING)
        self._overridden, self._ambiguous = Flag.ROUTE_OVERRIDE in row.flags, Flag.AMBIGUOUS_PATH in row.flags
        self.tool_is_certain = bool(self.tool) and not (self._overridden or self._ambiguous)

    def is_attempt_at(self, tool: Tool) -> Match:
        """Whether the caller tried to do what this tool does."""
        row = self.row
        if self.tool_is_certain or (tool is self.tool and row.outcome is Outcome.REFUSED):
            return YES if tool is self.tool else NO
        if row.service not in (tool.service, None):
            return NO
        if self._overridden and (self.reached_world or self._resembles(tool)):
            cause = "a header, a field or a body that the door cannot read may send it to another handler"
            return Match.maybe(cause, "have the agent send the plain request, in UTF-8")
        # Most frameworks answer HEAD by running the GET handler.
        same_method = tool.method in (row.method, "GET" if row.method == "HEAD" else None)
        if same_method and (self._resembles(tool) or (self._ambiguous and self.reached_world)):
            cure = "write {name+} in the route for a value with slashes, or declare this one as a tool and check it too"
            return Match.maybe(f"a server may take {self._line} for {tool.name}", cure)
        if row.path == MCP_PATH and not self.reached_world and tool.name in repr([row.arguments, row.unnamed_parts]):
            return Match.maybe(f"it is a refused MCP message that names {tool.name}", "have the agent send valid MCP")
        if tool.writes and self._is_undeclared and row.world_status not in _NO_SUCH_ROUTE:
            cure = f"declare its route as a tool. If it can do what {tool.name} does, check that tool too"
            return Match.maybe(f"{self._line} is a write that is no tool", cure, math.inf)
        return NO

    def is_commit_of(self, tool: Tool) -> Match:
        """Whether the world did what this tool does."""
        if not tool.writes and self.row.outcome is not Outcome.COMMITTED:
            return NO
        return self.carried_out and self.is_attempt_at(tool) & self.carried_out

    @cached_property
    def carried_out(self) -> Match:
        """Whether the world did whatever was asked."""
        row = self.row
        if row.outcome is Outcome.COMMITTED:
            return self._succeeded()
        if self.is_unanswered:
            return Match.maybe("the world never answered it", "have the agent wait, and the world answer in time")
        if self.reached_world and row.outcome is not Outcome.REJECTED:
            return Match.maybe(f"the world answered {row.world_status}, and may have acted first", CHECK_STATE)
        return NO

    @cached_property
    def may_have_written(self) -> bool:
        if not self.carried_out or self.effect == "write" or self.tool_is_certain:
            return bool(self.carried_out) and self.effect == "write"
        return any(self.is_attempt_at(tool) for tool in self._tools.values() if tool.writes)

    @property
    def is_undeclared_write(self) -> bool:
        return self._is_undeclared and self.row.outcome is not Outcome.REJECTED

    @property
    def was_broken_off(self) -> bool:
        """Whether the door had to answer because the world did not, and no injected fault was the cause."""
        row = self.row
        return row.outcome is Outcome.UNKNOWN and row.status not in (None, row.world_status) and row.fault is None

    @cached_property
    def arguments(self) -> Tree:
        row = self.row
        unnamed: list[Any] | None = row.unnamed_parts if Flag.ARGUMENTS_INCOMPLETE in row.flags else []
        if self._overridden:
            unnamed = None  # the other path may be in a header, which the log does not keep
        if unnamed is not None and not self.tool_is_certain:
            # The world's route for it is not known, so any segment may be any argument.
            unnamed = [*unnamed, row.path, list(paths.lenient(row.path))]
        return Tree(row.arguments, row.argument_conflicts, unnamed)

    @property
    def settled_at(self) -> datetime:
        return self.row.settled_at or self.row.at + timedelta(milliseconds=self.row.duration_ms or 0)

    def answer_received(self) -> tuple[Match, datetime]:
        """Whether the caller had the world's answer, and from when."""
        row = self.row
        if row.answered_at:
            return YES, row.answered_at
        if row.world_status is None or (row.fault and Mode(row.fault).loses_answer):
            return NO, row.at
        if row.format == 1:
            unknown = Match.maybe("its row does not say when the delay ended", "run the trial again")
            return unknown if row.fault else YES, self.settled_at
        cut = Match.maybe("its caller may have had only a part of the answer", "have the agent read it to the end")
        return cut if Flag.RESPONSE_CUT in row.flags else NO, self.settled_at

    def misleading(self) -> Doubt | None:
        """Why a Python check that trusts this row's fields could be misled, if it could."""
        if self.may_have_written and self.carried_out.doubt:
            return self.carried_out.doubt
        if not self.tool_is_certain:
            attempts = (self.is_attempt_at(tool) for tool in self._tools.values())
            if doubt := next((attempt.doubt for attempt in attempts if attempt.doubt), None):
                return doubt
        if not self.arguments.readable or self.row.argument_conflicts:
            return Doubt("its arguments conflict, or could not all be read", CHECK_STATE)
        return None

    @property
    def _is_undeclared(self) -> bool:
        return self.tool is None and self.effect == "write" and self.reached_world

    @property
    def _line(self) -> str:
        return f"{self.row.method} {self.row.path[:80]}" + (f" of {self.row.service}" if self.row.service else "")

    def _resembles(self, tool: Tool) -> bool:
        if tool.route is None:
            return self._ambiguous or not self.reached_world
        return tool is self.tool or resembles(tool.route, self.row.path)

    def _succeeded(self) -> Match:
        declared = self.tool.success if self.tool and self.tool_is_certain else None
        return success.of(self.row, self.row.agent_tool, declared or (), writes=self.effect == "write")
