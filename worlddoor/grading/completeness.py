"""Checks that the log and the snapshots show everything that happened in a trial, and adds a notice for each gap."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property

from door.callers import HARNESS
from door.matching.truth import Doubt
from door.outcomes import Flag, NoticeCode
from sealing.formats.results import Facts
from worlddoor.grading import state
from worlddoor.grading.answers import RowIds
from worlddoor.grading.calls import Call


class Completeness:
    """Give every row to `observe` before reading a doubt, because each doubt is worked out only once."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._never_arrived, self._broken_off = RowIds(), RowIds()
        self._undeclared, self._exposed = RowIds(), RowIds()
        self._writes: dict[int, datetime | None] = {}  # when each settled, if it did
        self._snapshot_at = facts.snapshot_at
        self._written: set[str | None] = set()  # the services
        self.gave_out_channel = False

    def observe(self, call: Call) -> None:
        row = call.row
        for rows, belongs in ((self._never_arrived, call.never_arrived), (self._broken_off, call.was_broken_off)):
            if belongs:
                rows.add(row.id)
        if row.caller == str(HARNESS):
            self._snapshot_at = min(row.at, self._snapshot_at or row.at)
            return
        if call.is_undeclared_write:
            self._undeclared.add(row.id)
        if Flag.ADDRESS_EXPOSED in row.flags:
            self._exposed.add(row.id)
        # A stream that was still open when the trial closed never got its flags.
        unfinished = self._facts.rewrite_urls and call.is_unanswered and row.status is None
        self.gave_out_channel |= Flag.CHANNEL_IN_BODY in row.flags or unfinished
        if call.may_have_written and row.served_by not in ("fake", "stub"):
            self._written.add(row.service)
            self._writes[row.id] = None if call.is_unanswered else call.settled_at

    @cached_property
    def earlier_write(self) -> Doubt | None:
        """Why neither snapshot can be trusted."""
        if not self._facts.earlier_writes:
            return None
        return Doubt(
            f"an earlier trial's write may have landed during this one ({RowIds(self._facts.earlier_writes)})",
            "give each trial a world of its own with --world-command, or run again in two minutes",
        )

    @cached_property
    def unsettled_write(self) -> Doubt | None:
        """Why the last snapshot cannot be trusted."""
        taken = self._snapshot_at
        if late := RowIds(id for id, settled in self._writes.items() if not settled or (taken and settled > taken)):
            cure = "have the agent wait for its calls before it ends, and the world answer them"
            return Doubt(f"a write had not settled when the last snapshot was taken ({late})", cure)
        return self.earlier_write

    @cached_property
    def unseen_write(self) -> Doubt | None:
        """Set if the state of the world, or of one of its services, changed although the log has no write there."""
        facts = self._facts
        if None in self._written or facts.earlier_writes:
            return None
        explained = [*facts.ignored_state, *(f"/{service}" for service in self._written)]
        if (pointer := state.first_change(facts.state_before, facts.state_after, explained)) is None:
            return None
        general = state.general(pointer)
        return Doubt(
            f"the snapshots differ at {pointer[:100] or 'the root'}, and no write at the door accounts for it",
            f'send every call through the door, or add "{general}" to `hooks.ignore` if it changes by itself',
        )

    def notices(self) -> Iterator[tuple[NoticeCode, str]]:
        if self._never_arrived:
            yield NoticeCode.WORLD_UNAVAILABLE, f"{self._never_arrived} did not reach the world"
        if self._broken_off:
            detail = "reached the world, which broke off or was too slow"
            yield NoticeCode.WORLD_DID_NOT_ANSWER, f"{self._broken_off} {detail}"
        if self._undeclared:
            detail = "wrote to a route that is no tool, and may have done what any write tool does"
            yield NoticeCode.UNDECLARED_WRITE, f"{self._undeclared} {detail}. Declare the route in the contract"
        if self._exposed:
            detail = "a client that follows it goes round the door. `rewrite_urls = true` rewrites all but a range"
            yield (
                NoticeCode.WORLD_ADDRESS_EXPOSED,
                f"the world's own address is in the answer to {self._exposed}: {detail}",
            )
        if self.unseen_write:
            yield NoticeCode.UNEXPLAINED_STATE_CHANGE, str(self.unseen_write)
        if self._facts.state_after is not None and self.unsettled_write:
            yield NoticeCode.WRITE_OUTLIVED_TRIAL, str(self.unsettled_write)
