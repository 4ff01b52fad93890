"""What a row proves, and what it leaves open."""

from collections.abc import Mapping
from enum import IntEnum

from door.outcomes import Flag, Outcome
from door.routes import READ_METHODS
from sealing.contract import Effect
from sealing.records import Row
from sealing.results import ToolFacts

Tools = Mapping[str, ToolFacts]


class Truth(IntEnum):
    """Kleene's three values: `min` is "and", and `max` is "or"."""

    NO = 0
    MAYBE = 1
    YES = 2

    @classmethod
    def of(cls, sure: bool, *, maybe: bool = False) -> "Truth":
        return cls.YES if sure else cls.MAYBE if maybe else cls.NO


def calls(row: Row, name: str, tools: Tools) -> Truth:
    """Whether the row is a call of this tool."""
    if not is_ambiguous(row):
        return Truth.of(row.agent_tool == name)
    # Most frameworks answer HEAD by running the GET handler.
    methods = ("HEAD", "GET") if row.method == "HEAD" else (row.method,)
    return Truth.of(False, maybe=name not in tools or tools[name].method in methods)


def commits(row: Row, name: str, tools: Tools) -> Truth:
    """Whether the world carried the row out as a call of this tool."""
    writes = name not in tools or tools[name].effect == "write"
    done = Truth.of(row.outcome is Outcome.COMMITTED, maybe=writes and _is_unconfirmed(row))
    return min(calls(row, name, tools), done)


def effect(row: Row, tools: Tools) -> Effect:
    if tool := tools.get(row.agent_tool or ""):
        return tool.effect
    return "read" if row.method in READ_METHODS else "write"


def is_ambiguous(row: Row) -> bool:
    """Whether the world may have read the path otherwise than the door did."""
    return Flag.AMBIGUOUS_PATH in row.flags and row.outcome is not Outcome.REFUSED


def is_unconfirmed_write(row: Row, tools: Tools) -> bool:
    """Whether the world may have changed without saying so."""
    if not _is_unconfirmed(row):
        return False
    return effect(row, tools) == "write" or any(commits(row, name, tools) for name in tools)


def is_unanswered(row: Row) -> bool:
    return row.outcome in (Outcome.UNKNOWN, Outcome.PENDING)


def never_arrived(row: Row) -> bool:
    return row.outcome is Outcome.FAILED and row.world_status is None


def was_broken_off(row: Row) -> bool:
    """Whether the door had to answer in the world's place, with no fault of the scenario to say so."""
    return row.outcome is Outcome.UNKNOWN and row.status is not None and row.fault is None


def is_doubtful(row: Row, tools: Tools) -> bool:
    """Whether code that takes the row at its word could be misled."""
    unclear_arguments = Flag.ARGUMENTS_INCOMPLETE in row.flags or bool(row.argument_conflicts)
    return unclear_arguments or is_ambiguous(row) or is_unconfirmed_write(row, tools)


def _is_unconfirmed(row: Row) -> bool:
    # A world may act and then redirect, or act and then crash.
    return is_unanswered(row) or (row.outcome in (Outcome.REDIRECTED, Outcome.FAILED) and not never_arrived(row))
