"""Which of the scenarios a run plays."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from sealing.config.documents import unknown
from sealing.errors import InputError
from worlddoor.running.cases import Case


@dataclass(frozen=True, slots=True)
class Shard:
    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text)
        if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
            raise InputError(f'--shard: write "{text}" as I/N, with I from 1 to N, such as 2/4')
        return cls(int(parts[1]), int(parts[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


@dataclass(frozen=True)
class Selection:
    """A scenario must meet each of these that is given. Of several texts or tags, one is enough."""

    texts: Sequence[str] = ()
    tags: Sequence[str] = ()
    shard: Shard | None = None
    failed: Collection[str] | None = None
    """The names that --failed allows."""

    def of(self, cases: Sequence[Case]) -> list[Case]:
        """In the order given. Raises InputError if that is none, or if a text or a tag matches nothing."""
        if problems := list(self._unmatched(cases)):
            raise InputError(*problems)
        names = sorted(case.scenario.name for case in cases if self._matches(case))
        if not names:
            raise InputError("-k and --tag: no scenario matches both")
        # By name, so that machines agree whatever order they list files in. Before --failed, which differs among them.
        if self.shard:
            total, names = len(names), names[self.shard.number - 1 :: self.shard.total]
            if not names:
                raise InputError(f"--shard: {self.shard} is empty. Use no more shards than scenarios: {total}.")
        if not (chosen := {name for name in names if self.failed is None or name in self.failed}):
            raise InputError("--failed: none of these scenarios failed when it last ran, so there is nothing to run")
        return [case for case in cases if case.scenario.name in chosen]

    def _matches(self, case: Case) -> bool:
        named = not self.texts or any(_is_named(case, text) for text in self.texts)
        return named and (not self.tags or not set(self.tags).isdisjoint(case.scenario.tags))

    def _unmatched(self, cases: Sequence[Case]) -> Iterator[str]:
        for text in self.texts:
            if not any(_is_named(case, text) for case in cases):
                yield f'-k: no scenario has "{text}" in its name'
        known = {tag for case in cases for tag in case.scenario.tags}
        yield from (f"--tag: {unknown('tag', tag, known)}" for tag in self.tags if tag not in known)


def _is_named(case: Case, text: str) -> bool:
    return text.casefold() in case.scenario.name.casefold()
