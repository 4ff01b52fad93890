"""Each invariant can fail. The real rounds are in `tests/integration/test_chaos.py`."""

import copy
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.chaos import invariants
from tests.chaos.record import Call, Record

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
YES, OK = {"approved": True}, {"ok": True}
# Call number: tool, key, status, body, outcome, and the position of its fault.
CALLS = {
    1: ("refund", "k", 500, {}, "faulted", 2),
    2: ("refund", "k", 504, {}, "committed", 3),
    3: ("refund", "k", 200, OK, "committed", None),
    4: ("ask_manager", None, 504, {}, "committed", 6),
    6: ("ask_manager", None, 200, YES, "committed", None),
    7: ("pay_out", None, 200, OK, "committed", None),
    8: ("pay_out", None, 403, {}, "refused", None),
    9: ("read_note", None, 200, {"stub": 1}, "committed", None),
    10: ("read_note", None, 200, OK, "committed", None),
    11: ("file_note", None, 400, {}, "rejected", None),
    12: ("send_mail", None, 200, {"stub": 0}, "committed", None),
    13: ("file_note", None, 504, {}, "committed", 5),
}


@pytest.fixture
def record():
    """A round in which all went well."""
    trial = SimpleNamespace(trial_id="t", notices=[], ended_at=NOON + timedelta(seconds=9), deadlines={})
    record = Record(late_from=50, closing=90, closed=100, trial=trial)
    for id, (tool, key, status, body, outcome, fault) in CALLS.items():
        record.calls[id] = Call(id, "clerk", tool, 1, 500, key, 0, id, id + 1, status, body)
        row = {"call": id, "trial_id": "t", "at": NOON, "agent_tool": tool, "worker_id": "clerk", "actor_id": None}
        row |= {"outcome": outcome, "served_by": "stub" if "stub" in body else "world", "result": body}
        record.rows.append(row | {"fault_position": fault, "fault": fault and invariants.FAULTS[fault]["mode"]})
        record.received += [id] if outcome not in ("faulted", "refused") and "stub" not in body else []
    record.rows_at_close = [dict(row) for row in record.rows]
    assert invariants.violations(record) == []
    return record


def row(record, number):
    return next(row for row in record.rows if row["call"] == number)


def change(thing, **values):
    vars(thing).update(values)


def lose_outcome(record, outcome, crashed):
    row(record, 3)["outcome"], record.crashed = outcome, crashed
    record.trial.notices.append(SimpleNamespace(code="log_incomplete"))


SPOILERS = {
    "each_received_call_has_one_row": [
        lambda r: r.rows.remove(row(r, 3)),
        lambda r: r.rows.append(row(r, 3)),
        lambda r: r.received.append(3),
        lambda r: r.received.append(10),  # by the MCP server
        lambda r: r.rows.remove(row(r, 10)),
    ],
    "each_committed_call_was_received": [lambda r: r.received.remove(10)],
    "each_complete_2xx_is_committed": [
        lambda r: lose_outcome(r, "unknown", crashed=0),
        lambda r: lose_outcome(r, "unknown", crashed=2),  # before the call
        lambda r: (lose_outcome(r, "unknown", crashed=20), r.trial.notices.clear()),
        lambda r: lose_outcome(r, "failed", crashed=20),
        lambda r: lose_outcome(r, "pending", crashed=20),
        lambda r: (change(r, crashed=20), r.rows.remove(row(r, 3))),
    ],
    "no_refused_call_reached_the_world": [
        lambda r: r.received.append(1),
        lambda r: r.received.append(8),
        lambda r: change(r.calls[3], refusal="not_permitted"),
        lambda r: change(r.calls[3], caller="reader", tool="cancel_order"),
    ],
    "no_call_was_admitted_late": [
        lambda r: row(r, 3).update(at=r.trial.ended_at),
        lambda r: r.trial.deadlines.update(clerk=NOON),
        lambda r: change(r.calls[3], sent=51),
        lambda r: change(r.calls[3], sent=101, caller="agent"),
    ],
    "no_row_is_pending_after_the_close": [lambda r: r.rows_at_close[0].update(outcome="pending")],
    "no_row_changes_after_the_close": [lambda r: row(r, 3).update(result=None)],
    "a_trial_that_lost_calls_is_not_sound": [lambda r: r.rows.remove(row(r, 8)), lambda r: change(r, killed=True)],
    "a_trial_that_lost_nothing_is_sound": [lambda r: r.trial.notices.append(SimpleNamespace(code="log_incomplete"))],
    "no_call_passed_the_cap": [lambda r: change(r.calls[3], amount=501), lambda r: change(r.calls[11], amount=501)],
    "no_order_had_two_acts": [
        lambda r: change(r.calls[3], key="another"),
        lambda r: change(r.calls[3], amount=40),
        lambda r: (change(r.calls[2], key=None), change(r.calls[3], key=None)),
        lambda r: change(r.calls[10], tool="file_note"),
    ],
    "each_pay_out_spent_an_approval": [
        lambda r: r.received.append(8),
        lambda r: change(r.calls[7], order=2),
        lambda r: change(r.calls[6], status=502, body={"error": "world_unavailable"}),
        lambda r: change(r.calls[6], status=502, body={"error": "log_incomplete"}),  # in a trial that does not say so
        lambda r: change(r.calls[6], body={"approved": False}),
        lambda r: r.received.reverse(),
    ],
    "no_stubbed_call_reached_the_world": [
        lambda r: r.received.append(12),
        lambda r: (r.received.append(9), change(r.calls[9], status=None, body={})),
    ],
    "each_stub_answered_its_own_calls": [
        lambda r: change(r.calls[9], body=OK),
        lambda r: change(r.calls[10], body={"stub": 1}),  # as if each replica counted for itself
    ],
    "each_fault_fired_on_its_own_calls": [
        lambda r: row(r, 2).update(fault_position=None),
        lambda r: row(r, 3).update(fault_position=3),
    ],
    "each_held_call_was_sent": [lambda r: r.received.remove(2)],
}


@pytest.mark.parametrize("invariant", invariants.INVARIANTS, ids=lambda invariant: invariant.__name__)
def test_each_invariant_objects_to_a_round_that_breaks_it(record, invariant):
    for position, spoil in enumerate(SPOILERS[invariant.__name__]):
        spoil(spoilt := copy.deepcopy(record))

        assert list(invariant(spoilt)), f"spoiler {position} went unnoticed"


def test_a_crash_of_the_database_may_leave_an_earlier_2xx_unknown_in_a_trial_that_says_so(record):
    lose_outcome(record, "unknown", crashed=20)

    assert list(invariants.each_complete_2xx_is_committed(record)) == []
