"""Groups calls into acts. A retry with the same idempotency key may be the same act as the call that it repeats.

1. A call with no key, or with one that its tool has not had before, is an act of its own.
2. Committed calls with an equal key, equal arguments and an equal answer from the world are one act.
3. In any other case the world may have honoured the key or ignored it, so the calls are one act or two.
"""

import base64
from dataclasses import dataclass, field

from door.matching.truth import CHECK_STATE, Doubt, Truth
from door.outcomes import Flag
from door.redaction import MARK
from sealing.crypto.canonical import canonical, sha256
from worlddoor.grading.calls import Call


@dataclass(frozen=True, slots=True)
class Repeat:
    """A call is the same act as the earlier row `of`. With a `doubt`, it only may be."""

    of: int
    doubt: Doubt | None = None


@dataclass(slots=True)
class _Key:
    first_row: int
    requests: set[str | None] = field(default_factory=set)
    committed: dict[tuple[str | None, str | None], int] = field(default_factory=dict)  # by request and answer


class Acts:
    """Give it the calls in order."""

    def __init__(self) -> None:
        self._keys: dict[tuple[str | None, str], _Key] = {}

    def observe(self, call: Call) -> Repeat | None:
        """None for an act of its own, and for a call that changed nothing.

        It is None too for the first sure commit after equal calls that are in doubt: they are at least one act.
        """
        row = call.row
        if row.idempotency_key is None or not call.carried_out:
            return None
        key = self._keys.setdefault((row.agent_tool, row.idempotency_key), _Key(row.id))
        request, answer, is_sure = _request(call), _answer(call), call.carried_out.truth is Truth.YES
        if is_sure and request and answer and (same := key.committed.get((request, answer))):
            return Repeat(same)
        is_first = not key.requests or (request and key.requests == {request} and not key.committed)
        known = request in key.requests
        key.requests.add(request)
        if is_sure:
            key.committed[request, answer] = row.id
        if is_first:
            return None
        if not (request and answer):
            why = "the log does not hold all of its arguments and its answer"
        else:
            why = "another answer, so the world may have ignored the key" if known else "other arguments"
        return Repeat(key.first_row, Doubt(f"it has row {key.first_row}'s idempotency key, but {why}", CHECK_STATE))


def _request(call: Call) -> str | None:
    """A digest of what was asked, or None if the log does not hold it all."""
    row, tree = call.row, call.arguments
    if not call.tool_is_certain:
        return None
    if not tree.readable or tree.has_unread_file or row.argument_conflicts:
        return _digest([row.path, row.query], row.request_body) if Flag.REQUEST_CUT not in row.flags else None
    return _digest([row.arguments, row.unnamed_parts])


def _answer(call: Call) -> str | None:
    """The status is left out, since some worlds answer 201 at first, and 200 to a repeat."""
    row = call.row
    if row.result is not None:
        return _digest(row.result)
    return _digest(None, row.response_body) if Flag.RESPONSE_CUT not in row.flags else None


def _digest(value: object, body: str | None = None) -> str | None:
    data = canonical(value) + base64.b64decode(body or "")
    return None if MARK.encode() in data else sha256(data)
