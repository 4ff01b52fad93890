"""What the log keeps of a call: the entries that admit and settle its row, bounded and redacted."""

from binascii import b2a_base64
from dataclasses import dataclass
from typing import Any

from door import arguments, bodies, headers
from door.bodies import Body
from door.decision import Call, Refusal
from door.outcomes import Flag, Outcome
from door.redaction import Redactor
from door.values import clean_text


@dataclass(slots=True)
class Ending:
    """How a forwarded call ended."""

    outcome: Outcome = Outcome.UNKNOWN
    status: int | None = None
    world_status: int | None = None
    served_by: str | None = None
    seconds: float = 0
    body: bytes | None = None  # the start of the answer, as it came
    coding: bytes = b""
    whole: bool = True
    flags: tuple[Flag, ...] = ()  # of what the caller got
    answered: bool = False  # the caller is about to have the world's answer
    abandoned: bool = False  # the door stopped waiting, so the world may still be at work


def kept_bytes(cap: int) -> int:
    """How much of an answer is read for its row."""
    return max(cap + bodies.CUT_MARGIN, arguments.MAX_BYTES)


def admission(call: Call, body: Body, redactor: Redactor, cap: int) -> dict[str, Any]:
    request, caller, tool = call.request, call.caller, call.action.tool
    flags = []
    if call.action.ambiguity:
        flags.append(Flag.AMBIGUOUS_PATH)
    if call.excess or not call.arguments.complete:
        flags.append(Flag.ARGUMENTS_INCOMPLETE)
    if call.excess or body.packed or len(body.data) > cap:
        flags.append(Flag.REQUEST_CUT)
    if call.arguments.override:
        flags.append(Flag.ROUTE_OVERRIDE)
    return {
        "caller": caller and str(caller),
        "worker_id": caller and caller.worker_id,
        "actor_id": caller and caller.actor_id,
        "method": request.method,
        "path": redactor.text(request.path),
        "query": redactor.text(request.query),
        "route": tool and tool.route.template,
        "agent_tool": tool and tool.name,
        "arguments": redactor.value(call.arguments.values),
        "argument_conflicts": [redactor.text(name) for name in call.arguments.conflicts],
        "unnamed_parts": call.arguments.unnamed and redactor.value(call.arguments.unnamed),
        "flags": flags,
        "traceparent": headers.traceparent(request.headers),
        "request_body": _base64(body.stored(cap, redactor)),
    }


def refusal(reason: Refusal, redactor: Redactor) -> dict[str, Any]:
    return {"code": reason.code, "status": reason.status, "detail": redactor.text(clean_text(reason.detail))}


def settlement(ending: Ending, redactor: Redactor, cap: int) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "outcome": ending.outcome,
        "status": ending.status,
        "world_status": ending.world_status,
        "served_by": ending.served_by,
        "duration_ms": round(ending.seconds * 1000, 3),
        "answered": ending.answered,
    }
    if ending.abandoned:
        entry["abandoned"] = True
    if ending.body is not None:
        body = bodies.decode(ending.body, ending.coding, kept_bytes(cap))
        stored = body.stored(cap, redactor)
        result = body.json() if ending.whole else None
        # With no escape in it, JSON that needed no redaction as bytes needs none as a value.
        plain = stored == body.data and b"\\" not in stored
        entry |= {"response_body": _base64(stored), "result": result if plain else redactor.value(result)}
        if not ending.whole or body.packed or len(body.data) > cap:
            entry["flags"] = [Flag.RESPONSE_CUT, *ending.flags]
        elif ending.flags:
            entry["flags"] = ending.flags
    return entry


def _base64(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()
