"""What a check concludes, and how its reason is worded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from door.matching.truth import Doubt
from door.values import clean_text
from sealing.formats.results import Finding

MAX_CHARACTERS = 500
MAX_IDS = 10
REDACTION_CURE = "check something that holds no credential or protected literal"


@dataclass(frozen=True, slots=True)
class Answer:
    result: Finding
    reason: str
    irreversible: bool = False  # a failure that no later call could have undone
    read_calls: bool = False  # the answer depends on the logged calls
    rows: Sequence[int] = ()  # those that the reason names


class RowIds:
    """Counts rows, and keeps the first few ids for a message."""

    def __init__(self, ids: Iterable[int] = ()) -> None:
        self._count = 0
        self.first: list[int] = []
        for id in ids:
            self.add(id)

    def add(self, id: int) -> None:
        self._count += 1
        if self._count <= MAX_IDS:
            self.first.append(id)

    def __len__(self) -> int:
        return self._count

    def __str__(self) -> str:
        more = f" and {self._count - MAX_IDS} more" if self._count > MAX_IDS else ""
        return f"{'row' if self._count == 1 else 'rows'} {', '.join(map(str, self.first))}{more}"


class DoubtfulRows(RowIds):
    """Rows in doubt, and the reason for the first of them."""

    first_doubt: tuple[Doubt, int]

    def add_doubt(self, id: int, doubt: Doubt, about: int | None = None) -> None:
        """`about` is the row that the doubt concerns, if that is a different one."""
        if not self:
            self.first_doubt = doubt, about or id
        self.add(id)

    def explained(self) -> str:
        doubt, id = self.first_doubt
        return f"Row {id}: {doubt}"


def one_line(text: str) -> str:
    """Make text of any origin short and storable."""
    line = " ".join(text.split())
    return clean_text(line if len(line) <= MAX_CHARACTERS else line[: MAX_CHARACTERS - 1] + "…")
