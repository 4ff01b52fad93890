from door.matching import success
from door.matching.conditions import Condition
from door.matching.truth import Match
from sealing.formats.records import Row


def by_conditions(row: Row, conditions: list[Condition]) -> Match:
    return success.of(row, row.agent_tool, conditions, writes=True)


def by_convention(row: Row) -> Match:
    return success.of(row, row.agent_tool, (), writes=True)
