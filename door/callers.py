"""Who is calling."""

import re
from enum import StrEnum
from typing import NamedTuple, Self


class Role(StrEnum):
    AGENT = "agent"
    WORKER = "worker"
    ACTOR = "actor"
    HARNESS = "harness"


class Caller(NamedTuple):
    role: Role
    id: str | None = None

    @classmethod
    def parse(cls, name: str) -> Self:
        """Parse a name such as `agent` or `worker:refund`. Raises ValueError for anything else."""
        if not re.fullmatch(r"agent|harness|(worker|actor):.+", name):
            raise ValueError(f'"{name}" is not agent, worker:<id> or actor:<id>')
        role, _, id = name.partition(":")
        return cls(Role(role), id or None)

    def __str__(self) -> str:
        return f"{self.role}:{self.id}" if self.id else self.role.value

    @property
    def worker_id(self) -> str | None:
        return self.id if self.role is Role.WORKER else None

    @property
    def actor_id(self) -> str | None:
        return self.id if self.role is Role.ACTOR else None

    @property
    def limited(self) -> bool:
        """Whether an allow-list applies."""
        return self.id is not None

    @property
    def under_test(self) -> bool:
        return self.role in (Role.AGENT, Role.WORKER)


AGENT = Caller(Role.AGENT)
HARNESS = Caller(Role.HARNESS)
