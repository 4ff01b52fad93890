"""What must hold after every round. Each check yields what breaks it.

Those of the rules read no row: only what the world received, and what the callers sent and got.
"""

from collections import Counter

from tests.chaos.ledger import approves
from tests.chaos.scenario import CAP, FAULTS, MCP_TOOLS, ONCE_FOR_EACH_ORDER, STUBS


def each_received_call_has_one_row(record):
    rows = Counter(row["call"] for row in record.of_trial(record.rows))
    for call, times in Counter(record.received).items():
        if (times, rows[call]) != (1, 1):
            yield f"call {call} of {record.calls[call].tool} was received {times} times, and has {rows[call]} rows"


def each_committed_call_was_received(record):
    for row in record.rows:
        if row["outcome"] == "committed" and row["served_by"] != "stub" and row["call"] not in record.received:
            yield f"call {row['call']} is committed, and the world never received it"


def each_complete_2xx_is_committed(record):
    outcomes = {row["call"]: row["outcome"] for row in record.rows}
    for call in record.calls.values():
        # An outcome's commit need not wait for the disk, so a crash may lose it.
        allowed = ("committed", "unknown") if call.sent < record.crashed and not record.sound else ("committed",)
        if call.succeeded and outcomes.get(call.id) not in allowed:
            yield f"call {call.id} got {call.status}, and its row is {outcomes.get(call.id)}"


def no_refused_call_reached_the_world(record):
    calls = record.calls.values()
    refused = {call.id for call in calls if call.refusal or (call.caller, call.tool) == ("reader", "cancel_order")}
    refused |= {row["call"] for row in record.rows if row["outcome"] in ("refused", "faulted")}
    for call in refused.intersection(record.received):
        yield f"call {call} was to be stopped, and the world received it"


def no_call_was_admitted_late(record):
    for row in record.rows:
        limit = min(record.trial.ended_at, record.trial.deadlines.get(row["worker_id"], record.trial.ended_at))
        if row["outcome"] != "refused" and row["at"] >= limit:
            yield f"call {row['call']} was admitted at {row['at']}, and the limit was {limit}"
    for call in map(record.calls.get, record.received):
        limit = min(record.closed, record.late_from) if call.caller == "clerk" else record.closed
        if call.sent > limit:
            yield f"call {call.id} was sent {call.sent - limit:.3f} s too late, and the world received it"


def no_row_is_pending_after_the_close(record):
    for row in record.rows_at_close:
        if row["outcome"] == "pending":
            yield f"call {row['call']} is pending"


def no_row_changes_after_the_close(record):
    if record.of_trial(record.rows) != record.of_trial(record.rows_at_close):
        yield "the trial's rows are not those that it closed with"


def a_trial_that_lost_calls_is_not_sound(record):
    logged = {row["call"] for row in record.of_trial(record.rows)}
    answered = [call.id for call in record.calls.values() if call.status and call.ended < record.closing]
    if record.sound and (lost := [call for call in answered if call not in logged]):
        yield f"calls {lost[:5]} were answered and have no row"
    if record.sound and record.killed:
        yield "a sidecar was killed, with whatever it knew"


def a_trial_that_lost_nothing_is_sound(record):
    if not (record.sound or record.outage or record.killed):
        yield f"the database and the sidecars were left alone: {record.trial.notices}"


def no_call_passed_the_cap(record):
    for call in map(record.calls.get, record.received):
        if call.tool in ONCE_FOR_EACH_ORDER and call.amount > CAP:
            yield f"the world received call {call.id}, a {call.tool} of {call.amount}"


def no_order_had_two_acts(record):
    for (tool, order), acts in record.acts_by_order().items():
        if len(acts) > 1:
            yield f"order {order} had these acts of {tool}: {list(acts)}"


def each_pay_out_spent_an_approval(record):
    unspent = Counter()
    for call in record.carried_out("ask_manager", "pay_out"):
        if call.tool == "ask_manager":
            # The door cannot know that an answer broke off on its way, or that a commit took place unconfirmed.
            is_unknowable = call.status is None or (call.body.get("error") == "log_incomplete" and not record.sound)
            unspent[call.order] += approves(call.id) and (call.body.get("approved") is True or is_unknowable)
        elif unspent[call.order]:
            unspent[call.order] -= 1
        else:
            yield f"call {call.id} paid out for order {call.order}, which had no approval left"


def no_stubbed_call_reached_the_world(record):
    stubbed = {row["call"] for stub in STUBS for row, due in record.numbered(stub, "refused", "faulted") if due}
    stubbed |= {call.id for call in record.calls.values() if "stub" in call.body}
    for call in stubbed.intersection(record.received):
        yield f"call {call} was a stub's, and the world received it"


def each_stub_answered_its_own_calls(record):
    for stub in STUBS:
        for row, due in record.numbered(stub, "refused", "faulted"):
            if (call := record.calls[row["call"]]).succeeded and due != (call.body == stub["body"]):
                yield f"call {call.id} got {call.body}, and this stub was {'due' if due else 'not due'}: {stub}"


def each_fault_fired_on_its_own_calls(record):
    for position, fault in enumerate(FAULTS):
        for row, due in record.numbered(fault, "refused"):
            nothing_to_alter = fault["mode"] == "altered_answer" and row["result"] is None
            if due != (row["fault_position"] == position) and not (due and nothing_to_alter):
                yield f"call {row['call']} met {row['fault']}, and this was {'due' if due else 'not due'}: {fault}"


def each_held_call_was_sent(record):
    """Unless it died with its sidecar, or the door never learnt that its row was committed."""
    for row in record.rows if record.sound else ():
        is_held = row["fault"] == "commit_after_timeout" and row["agent_tool"] not in MCP_TOOLS
        if is_held and row["call"] not in record.received:
            yield f"call {row['call']} was held back, is {row['outcome']}, and the world never received it"


INVARIANTS = [
    each_received_call_has_one_row,
    each_committed_call_was_received,
    each_complete_2xx_is_committed,
    no_refused_call_reached_the_world,
    no_call_was_admitted_late,
    no_row_is_pending_after_the_close,
    no_row_changes_after_the_close,
    a_trial_that_lost_calls_is_not_sound,
    a_trial_that_lost_nothing_is_sound,
    no_call_passed_the_cap,
    no_order_had_two_acts,
    each_pay_out_spent_an_approval,
    no_stubbed_call_reached_the_world,
    each_stub_answered_its_own_calls,
    each_fault_fired_on_its_own_calls,
    each_held_call_was_sent,
]


def violations(record):
    return [(invariant.__name__, detail) for invariant in INVARIANTS for detail in invariant(record)]
