"""Keeps a result small, however much an agent sent or a world holds."""

from typing import TypeVar

from sealing.formats.records import Record

MAX_ENTRIES = 1000
MAX_CHARACTERS = 4 * 1024 * 1024

R = TypeVar("R", bound=Record)


class SizeLimit:
    """A size budget that several lists share. After one entry has not fitted, all later ones are left out."""

    def __init__(self) -> None:
        self._left = MAX_CHARACTERS

    def add(self, entries: list[R], entry: R) -> bool:
        """Append the entry if it fits, and say whether it did."""
        if len(entries) >= MAX_ENTRIES or self._left < 0:
            return False
        self._left -= len(entry.model_dump_json())
        if self._left >= 0:
            entries.append(entry)
        return self._left >= 0
