import copy
from datetime import timedelta
from random import Random

import pytest

from tests.chaos import invariants
from tests.chaos.rig import Rig
from tests.chaos.rounds import play
from tests.chaos.upsets import UPSETS


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("chaos")) as started:
        yield started


@pytest.mark.parametrize("kind", UPSETS)
def test_nothing_is_lost_in_a_round_of(rig, kind):
    record = play(rig, kind, Random(1))

    assert record.received
    assert invariants.violations(record) == []


@pytest.fixture(scope="module")
def clean(rig):
    return play(rig, "callers_leave", Random(2))


def _committed(record):
    """A call that got its 2xx before the close began, and its row."""
    call = next(call for call in record.calls if call.status == 200 and call.ended < record.closing)
    return call, next(row for row in record.rows if row["call"] == call.id)


def _alarm(record):
    notice = {"code": "log_incomplete", "detail": ""}
    record.trial = type(record.trial).model_validate(record.trial.model_dump() | {"notices": [notice]})


def _past_deadline(record, row):
    record.trial.deadlines["refund"] = row["at"] - timedelta(seconds=1)
    row["worker_id"] = "refund"


@pytest.mark.parametrize(
    ("invariant", "spoil"),
    [
        ("each_received_call_has_one_row", lambda record, call, row: record.rows.remove(row)),
        ("each_received_call_has_one_row", lambda record, call, row: record.rows.append(row)),
        ("each_received_call_has_one_row", lambda record, call, row: record.received.append(call.id)),
        ("each_complete_2xx_is_committed", lambda record, call, row: row.update(outcome="unknown")),
        ("no_refused_call_reached_the_world", lambda record, call, row: row.update(outcome="refused")),
        ("no_refused_call_reached_the_world", lambda record, call, row: setattr(call, "refusal", "not_permitted")),
        ("no_call_was_admitted_late", lambda record, call, row: row.update(at=record.trial.ended_at)),
        ("no_call_was_admitted_late", lambda record, call, row: _past_deadline(record, row)),
        ("no_call_was_admitted_late", lambda record, call, row: setattr(call, "sent", record.closed + 1)),
        ("no_row_is_pending_after_the_close", lambda record, *_: record.rows_at_close[0].update(outcome="pending")),
        ("no_row_changes_after_the_close", lambda record, call, row: row.update(status=201)),
        ("a_trial_that_lost_calls_is_not_sound", lambda record, call, row: record.rows.remove(row)),
        ("a_trial_that_lost_calls_is_not_sound", lambda record, *_: setattr(record, "killed", True)),
        ("a_trial_that_lost_nothing_is_sound", lambda record, *_: _alarm(record)),
    ],
)
def test_each_invariant_objects_to_a_round_that_breaks_it(clean, invariant, spoil):
    record = copy.deepcopy(clean)
    assert invariants.violations(record) == []

    spoil(record, *_committed(record))

    assert invariant in dict(invariants.violations(record))
