"""What a bundle cannot tell. tests/integration/test_report_of_a_run.py holds the rest against what an agent got."""

from pathlib import Path

import pytest

from sealing.config.faults import FaultEntry
from sealing.formats.records import Row
from sealing.formats.results import Facts
from tests.worlddoor.report.browsing import REFUSED, moment, row
from worlddoor.bundle import Bundle
from worlddoor.report import received

FAULTED = {"outcome": "faulted", "fault": "error", "status": 500, "world_status": None}


def got(*faults, **fields):
    entries = [FaultEntry.model_validate({"tool": "get_order", "mode": "error"} | fault) for fault in faults]
    return received.of(Row.model_validate(row(1, 0, **fields)), Facts(scenario="s"), entries)


def test_a_bundle_of_the_first_release_tells_a_faults_body_but_not_a_refusals():
    bundle = Bundle(Path(__file__).parents[2] / "formats" / "v1" / "bundle")

    answers = {r.outcome: received.of(r, bundle.result(), bundle.scenario().faults) for r in bundle.rows()}

    assert answers["faulted"].body == {"error": "Service Unavailable"}
    assert (answers["refused"].body, answers["refused"].is_rows) == (None, False)
    assert "does not say whether the caller was told" in answers["refused"].caveat


@pytest.mark.parametrize(
    ("faults", "fields", "body"),
    [
        ([{"body": "a"}, {"body": "b"}], {"fault_position": 1}, "b"),
        ([{"body": "a"}, {"body": "a"}, {"mode": "unavailable"}], {}, "a"),
        ([{"body": "a"}, {"body": "b"}], {}, None),
        ([{"body": "a"}], {"fault_position": 7}, None),
        ([], {"fault": "of_a_later_version"}, None),
    ],
)
def test_a_faults_body_is_shown_only_if_it_is_certain(faults, fields, body):
    answer = got(*faults, **FAULTED | fields)

    assert (answer.body, answer.is_rows, "does not say" in answer.caveat) == (body, False, body is None)


@pytest.mark.parametrize(
    "fields",
    [
        REFUSED | {"status": 403},
        {"outcome": "unknown", "status": None, "world_status": None},
        {"outcome": "unknown", "status": None, "world_status": None, "fault": "timeout_after_commit"},
        {"status": 502, "result": {"half": 1}},
        {"fault": "altered_answer", "result": {"[redacted]": {"b": 1}}},
    ],
)
def test_no_body_is_made_up(fields):
    answer = got({"mode": "timeout_after_commit"}, {"mode": "altered_answer", "set": {"/a/b": 2}}, **fields)

    assert (answer.body, answer.is_rows) == (None, False)


@pytest.mark.parametrize(
    ("fields", "caveat"),
    [
        ({"format": 2, "answered_at": moment(1)}, ""),
        ({"format": 2}, "The log does not show that this reached the caller, which may have stopped waiting."),
        ({"fault": "delay"}, "The log does not say whether the caller waited."),
        ({"flags": ["response_cut"]}, "The log keeps only the start of the body."),
        ({"flags": ["channel_in_body"]}, "Where this has the world's address, the caller had its own channel's."),
    ],
)
def test_the_worlds_answer_says_how_it_may_differ_from_what_the_caller_had(fields, caveat):
    answer = got(**fields)

    assert (answer.is_rows, answer.caveat) == (True, caveat)


def test_a_bound_function_gives_its_caller_no_status():
    assert got(served_by="function").source == "What the function returned."
    assert (
        got(served_by="function", outcome="failed", status=500, world_status=500).source == "What the function raised."
    )
