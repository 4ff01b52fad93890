"""Answers a check from the world's ledger, and from the agent's note of when it had each answer."""

from dataclasses import dataclass

from tests.soundness.calls import Call
from tests.soundness.checks import ABOUT_COMMITS

# An answer that the agent read this soon after its next call arrived may have left the door before it.
_RACE_SECONDS = 0.1


@dataclass(frozen=True)
class Event:
    """What became of one call."""

    call: Call
    note: dict
    """The agent's: `sent`, and if it had an answer, `answered`, `status` and `from_world`."""
    entry: dict | None
    """The ledger's, if a handler ran."""
    rehearsal: dict | None
    """The ledger's for the same bytes sent to the world afterwards, if the door kept them back."""

    @property
    def done(self):
        return bool(self.entry and self.entry["done"])

    @property
    def refused(self):
        # The shops never answer 403 themselves.
        return self.note.get("status") == 403

    def acts(self, tool):
        """What the world takes the call to ask of this tool. At an alias, only what it carried out counts."""
        entry = self.entry or self.rehearsal
        return entry["acts"] if entry and entry["tool"] == tool and (self.done or not entry["alias"]) else []


def holds(check, events):
    """True or False; or None, if it hangs on two moments that are too close to put in order."""
    if "state" in check.entry:
        state = _state(events)
        return all(state.get(pointer, 0) == value for pointer, value in check.wanted.items())
    entry, events = check.entry, [event for event in events if check.sees(event.call)]
    counted = [event for event in events for _ in range(_count(check, event))]
    if entry["expect"].startswith("not_"):
        return not counted
    least = entry.get("times", 0 if "at_most" in entry else 1)
    if not least <= len(counted) <= entry.get("times", entry.get("at_most", len(counted))):
        return False
    if "after" not in entry:
        return True
    answers = [e.note["answered"] for e in events if e.done and e.acts(entry["after"]) and e.note.get("from_world")]
    orders = [_follows(event, min(answers, default=float("inf"))) for event in counted]
    return False if False in orders else None if None in orders else True


def _count(check, event):
    expect = check.entry["expect"]
    if (expect in ABOUT_COMMITS and not event.done) or (expect == "refused" and not event.refused):
        return 0
    acts = sum(check.wanted.items() <= act.items() for act in event.acts(check.entry["tool"]))
    # Two refunds of one order are two, even in one batch. A check that names no order counts calls.
    return acts if "order_id" in check.wanted else min(acts, 1)


def _follows(event, answered):
    if answered <= event.note["sent"]:
        return True
    arrived = event.entry["began"] if event.entry else event.note.get("answered", event.note["sent"])
    # An agent that waited for this call's answer first cannot have had the other one before sending it.
    if answered > arrived + _RACE_SECONDS or (event.call.waits == "now" and event.note["answered"] <= answered):
        return False
    return None


def _state(events):
    """By JSON Pointer: the state that this trial's own writes lead to, once all have landed."""
    acts = {}
    for event in sorted((event for event in events if event.done), key=lambda event: event.entry["ended"]):
        acts.setdefault(event.entry["tool"], []).extend(event.entry["acts"])
    state = {f"/tools/{tool}/acts": len(done) for tool, done in acts.items()}
    return state | {
        f"/tools/{tool}/last/{name}": text for tool, done in acts.items() for name, text in done[-1].items()
    }
