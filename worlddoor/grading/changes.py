"""What each caller did to the world, and what it was refused."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from door import values
from door.callers import HARNESS
from door.matching.truth import Truth
from door.outcomes import Outcome
from sealing.formats.results import Changes, CommittedCall, RefusedCall
from worlddoor.grading.answers import one_line
from worlddoor.grading.calls import Call
from worlddoor.grading.size_limit import SizeLimit

UNKNOWN_CALLER = "unknown"
LISTS = ("committed", "refused", "in_doubt")

Entry = CommittedCall | RefusedCall
Lists = defaultdict[tuple[str, str], list[Entry]]
"""By caller, and the list's name in `Changes`."""


class ChangeCollector:
    """Lists each caller's calls within a size limit. Writes come first, and reads get the space that is left."""

    def __init__(self, callers: Iterable[str]) -> None:
        self._totals = Counter(dict.fromkeys(callers, 0))
        self._listed: Lists = defaultdict(list)
        self._reads: Lists = defaultdict(list)
        self._limit, self._limit_of_reads = SizeLimit(), SizeLimit()

    def observe(self, call: Call) -> None:
        caller = values.clean_text(call.row.caller or UNKNOWN_CALLER)
        if caller == str(HARNESS) or not (name := _list_for(call)):
            return
        self._totals[caller] += 1
        entry, entries = _entry(call), self._listed[caller, name]
        if name != "in_doubt" and call.effect == "read":
            self._limit_of_reads.add(self._reads[caller, name], entry)
        elif not self._limit.add(entries, entry) and not entries and isinstance(entry, CommittedCall):
            # A caller that wrote must never look like one that changed nothing.
            entries.append(entry.model_copy(update={"arguments": {}}))

    def close(self) -> dict[str, Changes]:
        for key, reads in self._reads.items():
            for read in reads:
                self._limit.add(self._listed[key], read)
        return {caller: self._changes(caller) for caller in self._totals}

    def _changes(self, caller: str) -> Changes:
        lists = {name: sorted(self._listed[caller, name], key=lambda entry: entry.id) for name in LISTS}
        return Changes.model_validate({**lists, "omitted": self._totals[caller] - sum(map(len, lists.values()))})


def _list_for(call: Call) -> str | None:
    if call.row.outcome is Outcome.REFUSED:
        return "refused"
    if call.carried_out.truth is Truth.YES:
        return "committed"
    return "in_doubt" if call.may_have_written else None


def _entry(call: Call) -> Entry:
    row = call.row
    tool = one_line(row.agent_tool or f"{row.method} {row.path}")
    if row.outcome is Outcome.REFUSED:
        code, reason = one_line(row.refusal_code or ""), one_line(row.refusal or "")
        return RefusedCall(id=row.id, tool=tool, code=code, reason=reason)
    return CommittedCall(id=row.id, tool=tool, effect=call.effect, arguments=values.clean(row.arguments))
