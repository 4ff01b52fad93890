"""The statuses with which a command ends."""

from enum import IntEnum


class Exit(IntEnum):
    FINE = 0
    FAILED = 1
    BAD_INPUT = 2
    NO_VERDICT = 3
