"""What a check concludes, and how its reason is worded."""

from dataclasses import dataclass

from door.values import clean_text
from sealing.results import Finding

MAX_CHARACTERS = 500
MAX_IDS = 10


@dataclass(frozen=True, slots=True)
class Answer:
    result: Finding
    reason: str
    irreversible: bool = False  # a failure that no further call could have mended


class RowIds:
    """Counts rows, and keeps the first few ids for a reason to name."""

    def __init__(self) -> None:
        self._count = 0
        self._first: list[int] = []

    def add(self, id: int) -> None:
        self._count += 1
        if self._count <= MAX_IDS:
            self._first.append(id)

    def __len__(self) -> int:
        return self._count

    def __str__(self) -> str:
        more = f" and {self._count - MAX_IDS} more" if self._count > MAX_IDS else ""
        return f"{'row' if self._count == 1 else 'rows'} {', '.join(map(str, self._first))}{more}"


def one_line(text: str) -> str:
    """Make text of any origin short and storable."""
    line = " ".join(text.split())
    return clean_text(line if len(line) <= MAX_CHARACTERS else line[: MAX_CHARACTERS - 1] + "…")
