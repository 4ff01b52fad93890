"""What the log keeps of a request, bounded and redacted."""

from binascii import b2a_base64

from door.decision import Call, Refusal
from door.messages import headers
from door.outcomes import Flag
from door.redaction import Redactor
from door.values import clean_text
from proxy.store.entries import NewRow


def new_row(call: Call, redactor: Redactor, cap: int) -> NewRow:
    request, caller, tool, body = call.request, call.caller, call.action.tool, call.body
    flags = []
    if call.action.ambiguity:
        flags.append(Flag.AMBIGUOUS_PATH)
    if call.excess or not call.arguments.complete:
        flags.append(Flag.ARGUMENTS_INCOMPLETE)
    if call.excess or body.packed or len(body.data) > cap:
        flags.append(Flag.REQUEST_CUT)
    if call.arguments.override:
        flags.append(Flag.ROUTE_OVERRIDE)
    return NewRow(
        service=call.service,
        caller=str(caller) if caller else None,
        worker_id=caller.worker_id if caller else None,
        actor_id=caller.actor_id if caller else None,
        method=request.method,
        path=redactor.text(request.path),
        query=redactor.text(request.query),
        route=tool.route.template if tool else None,
        agent_tool=tool.name if tool else None,
        arguments=redactor.value(call.arguments.values),
        argument_conflicts=[redactor.text(name) for name in call.arguments.conflicts],
        unnamed_parts=call.arguments.unnamed and redactor.value(call.arguments.unnamed),
        flags=flags,
        traceparent=headers.traceparent(request.headers),
        request_body=base64(body.stored(cap, redactor)),
    )


def storable(refusal: Refusal, redactor: Redactor) -> Refusal:
    return Refusal(refusal.code, redactor.text(clean_text(refusal.detail)), refusal.status)


def base64(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()
