"""Compares each result with the truth, and counts."""

import re
from collections import Counter
from dataclasses import dataclass

from tests.soundness import truth
from tests.soundness.runs import Played

OFFENCES = ["false pass", "false failure", "doubt on plain calls", "doubt with no cause"]


@dataclass(frozen=True)
class Comparison:
    played: Played
    entry: dict | None
    """The check, or None for the trial's verdict."""
    result: str
    reason: str
    holds: bool | None
    oddities: list[str]

    @property
    def doubted(self):
        return self.result not in ("passed", "failed")

    @property
    def offence(self):
        if self.holds is None:
            return None
        if not self.doubted:
            return {("passed", False): "false pass", ("failed", True): "false failure"}.get((self.result, self.holds))
        if not self.oddities:
            return "doubt on plain calls"
        return None if self._has_cause() else "doubt with no cause"

    def _has_cause(self):
        played = self.played
        if self.result != "inconclusive" or not self.reason.strip():
            return False
        # A bypass and another trial's write have no row here, and a verdict's reason may only name a check.
        if self.entry is None or played.disturbed or any("bypass" in call.odd for call in played.trial.calls):
            return True
        return any(int(id) in played.row_ids for id in re.findall(r"\b[Rr]ows? (\d+)", self.reason))

    def describe(self):
        about = self.entry or [check.entry for check in self.played.trial.checks[:2]]
        lines = [f"{self.offence} in {self.played.trial.name}: {'check' if self.entry else 'verdict on'} {about}"]
        lines.append(f"  worlddoor: {self.result}: {self.reason}")
        lines += ["  an earlier trial's write was still under way"] if self.played.disturbed else []
        return "\n".join(lines + [_describe(event) for event in self.played.events if self._concerns(event.call)])

    def _concerns(self, call):
        if self.entry is None or {"route", "bypass"} & call.odd.keys():
            return True
        in_state = [pointer.split("/")[2] for pointer in self.entry.get("state", ())]
        return call.tool in (self.entry.get("tool"), self.entry.get("after"), *in_state)


def _describe(event):
    call, entry = event.call, event.entry or event.rehearsal
    remarks = [*call.odd.values(), *([f"fault {call.fault['mode']}"] if call.fault else [])]
    remarks += [f"the agent waits: {call.waits}"] if call.waits == "later" else []
    did = "did" if event.done else "did not do" if event.entry else "never got"
    return (
        f"  {call.caller}: {call.method} {call.step()['target']} {_abridged(call.payload)} {remarks or ''}\n"
        f"    answer: {event.note.get('status')} ({call.headers['X-Behave']}); "
        + (f"the world {did} {entry['tool']} {entry['acts']}" if entry else "the world has no such route")
    )


def _abridged(payload):
    if "multipart" in (payload.content_type or ""):
        fields = re.findall(rb'name="([^"]+)"\r\n\r\n(.{0,60})\r\n', payload.body)
        return "a file, and in multipart: " + b"&".join(b"=".join(field) for field in fields).decode()
    return payload.body[:300] or ""


def compare(played):
    """A comparison for each check, and then one for the verdict."""
    calls, result = played.trial.calls, played.result
    left_over = ["an earlier trial's write"] if played.disturbed else []
    checks = []
    for check, graded in zip(played.trial.checks, result["checks"], strict=True):
        holds, oddities = truth.holds(check, played.events), check.oddities(calls) + left_over
        checks.append(Comparison(played, check.entry, graded["result"], graded["reason"], holds, oddities))
    of_task = [check for check in checks if "subject" not in check.entry]
    answers = [check.holds for check in of_task]
    holds = False if False in answers else None if None in answers else True
    oddities = [oddity for check in of_task for oddity in check.oddities]
    return [*checks, Comparison(played, None, result["verdict"], result["reason"], holds, oddities)]


def count(comparisons):
    judged = [each for each in comparisons if each.holds is not None]
    offences = Counter(each.offence for each in judged)
    return {
        "compared": len(judged),
        "true by the ledger": sum(each.holds for each in judged),
        "about plain calls": sum(not each.oddities for each in judged),
        **{offence: offences[offence] for offence in OFFENCES},
        "about other calls": sum(bool(each.oddities) for each in judged),
        "doubt on other calls": sum(bool(each.oddities) and each.doubted for each in judged),
        "too close to call": len(comparisons) - len(judged),
    }
