"""What a rule asks of the store. Each field is the JSON key of that name in `proxy/store/functions.sql`.

One mechanism serves counts and approvals. A trial has counters, which start at 0, and a claim is met if the sum of
those that it looks at is below its limit. A counted call adds 1. An approval takes 1 away, so a call that needs one
claims a limit of 0, and adds 1 only if it spends the approval.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from door.outcomes import RuleState
from door.rules.keys import key


@dataclass(slots=True)
class Change:
    """Adds `by` to some counters. With an `act`, only its first call does that, or the last that is taken back."""

    keys: Sequence[str]
    by: int
    act: str | None = None
    calls: int = 1  # of the act: -1 takes one back


@dataclass(slots=True)
class Claim:
    rule: str
    looks: Sequence[str]
    limit: int
    takes: Sequence[str]
    act: str | None  # shared by the retries of one call, which need not meet the claim again
    unmet: RuleState  # the rule's state if the claim is not met
    reason: str

    def given_back(self) -> Change:
        return Change(self.takes, -1, self.act, -1)

    def answered(self, answer: object) -> list[Change]:
        """A retry that gets another answer may have been carried out again, so each answer after the first counts."""
        if not self.act:
            return []
        return [
            Change([*self.takes, f"{self.act} answers"], 1, key(self.act, json.dumps(answer, sort_keys=True))),
            Change(self.takes, -1, key(self.act)),
        ]
