"""Answers that may be in doubt."""

from dataclasses import dataclass
from enum import IntEnum

CHECK_STATE = "use a `state` check, which sees what the world did"
"""The advice to give when no change to the tool or its check can remove a doubt."""


class Truth(IntEnum):
    """Kleene's three values: `min` is "and", `max` is "or", and `~` is "not"."""

    NO = 0
    MAYBE = 1
    YES = 2

    @classmethod
    def of(cls, sure: bool, *, maybe: bool = False) -> "Truth":
        return cls.YES if sure else cls.MAYBE if maybe else cls.NO

    def __invert__(self) -> "Truth":
        return Truth(Truth.YES - self)


@dataclass(frozen=True, slots=True)
class Doubt:
    """Why an answer is a maybe, and the change that would settle it."""

    cause: str
    cure: str

    def __str__(self) -> str:
        return f"{self.cause}. To settle it, {self.cure}"


@dataclass(frozen=True, slots=True)
class Match:
    """Whether a call is one that a check asks about."""

    truth: Truth
    doubt: Doubt | None = None
    most: float = 1  # the most times that the call could count, which is more than 1 for a batch

    @classmethod
    def maybe(cls, cause: str, cure: str, most: float = 1) -> "Match":
        return cls(Truth.MAYBE, Doubt(cause, cure), most)

    def __bool__(self) -> bool:
        return self.truth is not Truth.NO

    def __and__(self, other: "Match") -> "Match":
        if not (self and other):
            return NO
        return Match(min(self.truth, other.truth), self.doubt or other.doubt, max(self.most, other.most))


YES, NO = Match(Truth.YES), Match(Truth.NO, most=0)
