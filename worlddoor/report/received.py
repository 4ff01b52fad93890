"""What a call's caller got. A row keeps the world's answer, and the door may have given another."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from door.decision import refusal_body
from door.faults import Mode
from door.messages import answers
from door.outcomes import Flag, Outcome
from sealing.config.faults import FaultEntry
from sealing.formats.records import Row
from sealing.formats.results import Facts

_SERVERS = {"stub": "the scenario's stub", "fake": "the manifest's fake"}
_MODES = {mode.value: mode for mode in Mode}


@dataclass(frozen=True, slots=True)
class Received:
    source: str
    """A sentence: the status, and whose answer it was."""
    body: Any = None
    """A JSON value that stood in for the row's answer, if the bundle can tell it."""
    is_rows: bool = False
    """Whether the body is the row's own."""
    caveat: str = ""


_UNANSWERED = Received("No answer had been logged when the trial closed.")


def of(row: Row, facts: Facts, faults: Sequence[FaultEntry]) -> Received:
    if row.refusal_code:
        return _refused(row, facts)
    mode, fault = _MODES.get(row.fault or ""), _fault(row, faults)
    if row.fault and not (mode and mode.passes_answer):
        return _substitute(row, fault)
    if row.status is None:
        return _UNANSWERED
    if row.status != row.world_status:
        failure = "gave no answer" if row.world_status is None else "broke its answer off"
        source = f"{row.status} from the door, because {_server(row)} {failure}."
        return Received(source, caveat='Its error was "world_unavailable". The log does not keep the detail.')
    if mode is Mode.ALTERED_ANSWER:
        return _altered(row, fault)
    late = f", held back {_delay(fault)} by a fault" if mode else ""
    source = f"{row.status} from {_server(row)}"
    if row.served_by == "function":
        source = f"What the function {'returned' if row.outcome is Outcome.COMMITTED else 'raised'}"
    return Received(f"{source}{late}.", is_rows=True, caveat=_caveats(row, fault))


def _fault(row: Row, faults: Sequence[FaultEntry]) -> FaultEntry | None:
    """A row of the first release does not say which fault fired, so every one that it could be must answer alike."""
    fitting = [each for at, each in enumerate(faults) if row.fault_position in (at, None) and each.mode == row.fault]
    alike = {each.model_dump_json(include={"body", "delay_seconds", "headers", "set"}) for each in fitting}
    return fitting[0] if len(alike) == 1 else None


def _refused(row: Row, facts: Facts) -> Received:
    source = f"{row.status} from the door, which refused the call."
    if facts.refusals is None:
        return Received(source, caveat="This bundle does not say whether the caller was told the reason.")
    opaque = facts.refusals == "opaque"
    caveat = "The contract's refusals are opaque, so it was not told the reason." if opaque else ""
    return Received(source, refusal_body(row.refusal_code or "", row.refusal or "", opaque=opaque), caveat=caveat)


def _substitute(row: Row, fault: FaultEntry | None) -> Received:
    # Only a call that is sent on later has its answer before its row has a status.
    if row.status is None and row.fault != Mode.COMMIT_AFTER_TIMEOUT:
        return _UNANSWERED
    status = row.status or (fault and (fault.status or fault.mode.status.value)) or "An error"
    source = f"{status} from the door, by the fault {row.fault}."
    if fault is None:
        return Received(source, caveat="This bundle does not say what body it had.")
    caveats = [_headers(fault)]
    if fault.delay and fault.mode is not Mode.COMMIT_AFTER_TIMEOUT:
        caveats.append(f"It was held back {_delay(fault)}, and the log does not say whether the caller waited.")
    return Received(source, fault.answer, caveat=" ".join(filter(None, caveats)))


def _altered(row: Row, fault: FaultEntry | None) -> Received:
    source = f"{row.status} from {_server(row)}, as a fault altered it."
    if fault and row.result is not None:
        with suppress(LookupError):  # a key on the way may have been redacted
            return Received(source, answers.altered(row.result, fault.set), caveat=_caveats(row, fault))
    return Received(source, caveat="This bundle does not hold enough to show the altered body.")


def _caveats(row: Row, fault: FaultEntry | None) -> str:
    caveats = [_headers(fault)]
    if row.format > 1 and not row.answered_at:
        caveats.append("The log does not show that this reached the caller, which may have stopped waiting.")
    elif row.format == 1 and row.fault:
        caveats.append("The log does not say whether the caller waited.")
    if Flag.RESPONSE_CUT in row.flags and row.result is None:
        caveats.append("The log keeps only the start of the body.")
    if Flag.CHANNEL_IN_BODY in row.flags:
        caveats.append("Where this has the world's address, the caller had its own channel's.")
    return " ".join(filter(None, caveats))


def _headers(fault: FaultEntry | None) -> str:
    return " ".join(f"It had the header {name}: {value}." for name, value in fault.headers.items()) if fault else ""


def _server(row: Row) -> str:
    return _SERVERS.get(row.served_by or "", f"the {row.served_by or 'world'}")


def _delay(fault: FaultEntry | None) -> str:
    return f"{fault.delay:g} s" if fault else "for a time"
