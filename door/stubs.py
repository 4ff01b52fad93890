"""Answers that a scenario gives in the world's place. The store counts the calls; this says which calls count."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from door.decision import Call
from door.matching.conditions import Condition
from door.messages.headers import Headers


@dataclass(frozen=True, slots=True)
class Stub:
    tools: Container[str]
    where: Sequence[Condition]
    status: int
    headers: Headers
    body: bytes


def matching(stubs: Sequence[Stub], call: Call) -> list[int]:
    """The positions of the stubs whose `where` surely holds of a call. One that is in doubt does not answer."""
    return [at for at, stub in enumerate(stubs) if call.name in stub.tools and call.surely_meets(stub.where)]
