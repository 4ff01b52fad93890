"""Answers that a scenario gives in the world's place. The store counts the calls; this says which calls count."""

from collections.abc import Sequence
from dataclasses import dataclass

from door.matching import matcher
from door.matching.conditions import Condition
from door.matching.tree import Tree
from door.matching.truth import Truth
from door.messages.arguments import Arguments
from door.messages.headers import Headers
from door.routing.actions import Action


@dataclass(frozen=True, slots=True)
class Stub:
    tool: str
    where: Sequence[Condition]
    status: int
    headers: Headers
    body: bytes


def matching(stubs: Sequence[Stub], action: Action, arguments: Arguments) -> list[int]:
    """The positions of the stubs whose `where` surely holds of a call. One that is in doubt does not answer."""
    own = [(position, stub) for position, stub in enumerate(stubs) if action.tool and stub.tool == action.tool.name]
    if not own:
        return []
    request = Tree(arguments.values, arguments.conflicts, () if arguments.complete else arguments.unnamed)
    return [position for position, stub in own if matcher.match(request, stub.where).truth is Truth.YES]
