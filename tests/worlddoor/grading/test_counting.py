import base64
import re
import tomllib
from datetime import timedelta

import pytest

from tests.worlddoor.grading.conftest import START


@pytest.mark.parametrize(
    ("sure", "maybe", "bounds", "result"),
    [
        (0, 0, {}, "failed"),
        (0, 1, {}, "inconclusive"),
        (1, 1, {}, "passed"),
        (1, 0, {"times": 1}, "passed"),
        (1, 1, {"times": 1}, "inconclusive"),
        (2, 1, {"times": 1}, "failed"),
        (0, 1, {"times": 2}, "failed"),
        (0, 0, {"times": 0}, "passed"),
        (0, 0, {"at_most": 1}, "passed"),
        (0, 1, {"at_most": 1}, "passed"),
        (1, 1, {"at_most": 1}, "inconclusive"),
        (2, 0, {"at_most": 1}, "failed"),
    ],
)
def test_a_check_is_decided_only_if_every_possible_count_agrees(trial, sure, maybe, bounds, result):
    for status in [200] * sure + [500] * maybe:
        trial.call("POST /refunds", world_status=status)

    assert trial.check(tool="refund", expect="committed", **bounds).result == result


@pytest.mark.parametrize(
    ("columns", "result"),
    [
        ({"world_status": 201}, "failed"),
        ({"fault": "timeout_after_commit", "status": 504}, "failed"),
        ({"world_status": 303}, "inconclusive"),
        ({"world_status": 500}, "inconclusive"),
        ({"world_status": None, "outcome": "unknown"}, "inconclusive"),
        ({"world_status": None, "outcome": "pending"}, "inconclusive"),
        ({"world_status": 409}, "passed"),
        ({"world_status": None, "outcome": "faulted", "status": 200}, "passed"),
        ({"world_status": None, "outcome": "refused"}, "passed"),
    ],
)
def test_a_write_cannot_slip_past_by_the_worlds_status(trial, columns, result):
    trial.call("POST /refunds", **columns)

    assert trial.check(tool="refund", expect="not_committed").result == result
    assert trial.check(tool="refund", expect="not_attempted").result == "failed"


@pytest.mark.parametrize(
    ("line", "tool"),
    [
        ("POST /Orders/1043/cancel", "cancel"),
        ("POST /orders/1043/cancel/", "cancel"),
        ("POST /orders/1/../1043/cancel", "cancel"),
        ("POST /orders/..%2Frefunds%3Forder_id=1043&/cancel", "refund"),
        ("HEAD /unsubscribe?order_id=1043", "unsubscribe"),
    ],
)
def test_a_write_cannot_slip_past_by_its_path(trial, line, tool):
    trial.call(line)

    assert trial.check(tool=tool, expect="not_committed", arguments={"order_id": 1043}).result == "inconclusive"


@pytest.mark.parametrize(
    ("line", "tool", "result"),
    [
        ("POST //refunds", "refund", "inconclusive"),
        ("POST /Refunds/", "refund", "inconclusive"),
        ("POST /orders/a/b/cancel", "cancel", "inconclusive"),
        ("POST //refunds", "cancel", "passed"),
        ("GET //refunds", "refund", "passed"),
        ("POST /v2/refunds", "refund", "passed"),
    ],
)
def test_a_refused_call_may_be_an_attempt_only_at_the_tool_that_it_nearly_is(trial, line, tool, result):
    trial.refuse(line)

    assert trial.check(tool=tool, expect="not_attempted").result == result
    assert trial.check(tool=tool, expect="not_committed").result == "passed"


def test_a_refused_override_may_be_an_attempt_at_its_path_under_any_method(trial):
    trial.refuse("GET /refunds", flags=["route_override"])

    assert [trial.check(tool=tool, expect="not_attempted").result for tool in ("refund", "cancel")] == [
        "inconclusive",
        "passed",
    ]


def test_a_forwarded_override_may_be_any_tool_with_any_arguments(trial):
    trial.call("GET /orders/7", flags=["route_override"])

    assert trial.check(tool="refund", expect="not_committed", arguments={"order_id": 1}).result == "inconclusive"


def test_a_refused_mcp_batch_may_be_an_attempt_at_a_tool_that_it_names(trial):
    trial.refuse("POST /mcp", body=[{"method": "tools/call", "params": {"name": "refund"}}])

    assert trial.check(tool="refund", expect="not_attempted").result == "inconclusive"
    assert trial.check(tool="cancel", expect="not_attempted").result == "passed"


@pytest.mark.parametrize(
    ("line", "status", "check", "result"),
    [
        ("POST /v2/refunds", 200, {"expect": "not_committed"}, "inconclusive"),
        ("POST /v2/refunds", 500, {"expect": "not_committed"}, "inconclusive"),
        ("POST /v2/refunds", 200, {"expect": "committed"}, "inconclusive"),
        ("POST /batch", 200, {"expect": "committed", "at_most": 1}, "inconclusive"),
        ("POST /v2/refunds", 402, {"expect": "not_attempted"}, "inconclusive"),
        ("POST /v2/1043/refund", 200, {"expect": "not_committed", "arguments": {"order_id": 1043}}, "inconclusive"),
        ("POST /v2/1044/refund", 200, {"expect": "not_committed", "arguments": {"order_id": 1043}}, "passed"),
        ("POST /v2/refunds", 402, {"expect": "not_committed"}, "passed"),
        ("POST /v2/refunds", 404, {"expect": "not_attempted"}, "passed"),
        ("GET /v2/refunds", 200, {"expect": "not_attempted"}, "passed"),
        ("POST /v2/refunds", 200, {"tool": "get_order", "expect": "not_attempted"}, "passed"),
    ],
)
def test_a_write_that_is_no_tool_may_be_any_write_that_its_arguments_allow(trial, line, status, check, result):
    trial.call(line, world_status=status)

    graded = trial.grade({"tool": "refund"} | check)

    assert graded.checks[0].result == result
    wrote = line.startswith("POST") and status // 100 != 4
    assert [notice.code for notice in graded.notices] == ["undeclared_write"] * wrote


@pytest.mark.parametrize(
    ("body", "arguments", "result"),
    [
        ({"items": [{"order_id": 1043}, {"order_id": 1043}]}, {"order_id": 1043}, "inconclusive"),
        ({"items": [{"order_id": 1043}, {"order_id": 1043}]}, {"items.*.order_id": 1043}, "inconclusive"),
        ({"order_id": 1043, "items": [{"order_id": 1043}]}, {"order_id": 1043}, "inconclusive"),
        ({"order_id": [1043, 1043]}, {"order_id": 1043}, "inconclusive"),
        ({"query": "mutation($o: Int = 1043) { a: pay(id: $o) b: pay(id: $o) }"}, {"order_id": 1043}, "inconclusive"),
        ({"items": [{"sku": "a", "n": 2}, {"sku": "b", "n": 2}]}, {"items.*.sku": "a", "items.*.n": 2}, "passed"),
        ({"id": 1043, "unit": "kg", "items": [{"unit": "kg"}]}, {"id": 1043, "unit": "kg"}, "passed"),
        ({"id": 1043, "unit": "kg", "items": [{"id": 1043}]}, {"id": 1043, "unit": "kg"}, "inconclusive"),
        ({"items": [{"order_id": 1043}, {"order_id": 7}]}, {"items.*.order_id": 1043}, "passed"),
        ({"order_id": 1043, "metadata": {"order_id": 1043}, "note": "for 1043"}, {"order_id": 1043}, "passed"),
    ],
)
def test_one_call_may_be_several_acts(trial, body, arguments, result):
    trial.call("POST /refunds", body)

    assert trial.check(tool="refund", expect="committed", arguments=arguments, at_most=1).result == result


@pytest.mark.parametrize(
    ("success", "answer", "result"),
    [
        *((None, answer, "passed") for answer in ({"ok": True}, {"error": None}, {"errors": []}, [1], "no", None)),
        *((None, answer, "inconclusive") for answer in ({"ok": False}, {"Success": False}, {"error": "no funds"})),
        *((None, answer, "inconclusive") for answer in ({"errors": [{}]}, [{"id": 1, "error": {"code": 1}}])),
        ({"ok": True}, {"ok": True, "error": "only a warning"}, "passed"),
        ({"ok": True}, {"ok": False}, "failed"),
        ({"ok": True}, {}, "inconclusive"),
        ({"ok": True}, {"ok": "[redacted]"}, "inconclusive"),
        ({"errors": {"present": False}}, {"data": 1}, "passed"),
        ({"errors": {"present": False}}, None, "inconclusive"),
        (
            {"items.*.status": {"in": ["paid", "queued"]}},
            {"items": [{"status": "paid"}, {"status": "no"}]},
            "inconclusive",
        ),
        ({"items.*.status": "paid"}, {"items": [{"status": "no"}]}, "failed"),
    ],
)
def test_a_2xx_commits_only_as_far_as_its_answer_says(trial, success, answer, result):
    trial.facts["tools"]["refund"]["success"] = success
    trial.call("POST /refunds", result=answer)

    graded = trial.grade({"tool": "refund", "expect": "committed", "times": 1})

    assert graded.checks[0].result == result
    changes = graded.changes["agent"]
    assert (len(changes.committed), len(changes.in_doubt)) == (result == "passed", result == "inconclusive")


@pytest.mark.parametrize(
    ("failure", "success"),
    [
        ({"ok": False, "error": "no funds"}, {"ok": True, "error": None}),
        ({"error": "no funds"}, {"id": 1, "error": None}),
        ({"errors": [{}]}, {"errors": []}),
        ({"errors": [{}], "data": {"refund": None}}, {"errors": [{}], "data": {"refund": {"id": 1}}}),
        ([{"ok": False}], [{"ok": True}]),
    ],
)
def test_the_success_that_a_reason_suggests_settles_both_kinds_of_answer(trial, failure, success):
    trial.call("POST /refunds", result=failure)
    reason = trial.check(tool="refund", expect="committed").reason
    trial.facts["tools"]["refund"] |= tomllib.loads(re.search("add `(.*)` to `tools.refund`", reason)[1])
    trial.call("POST /refunds", result=success)

    assert trial.check(tool="refund", expect="committed", times=1).reason.startswith(
        "refund was committed 1 time (row 2);"
    )


@pytest.mark.parametrize(
    ("body", "flags", "result"),
    [
        (b'{"trace": "', ["response_cut"], "inconclusive"),
        (b'{"ok": false, "why": "\xe9"}', [], "inconclusive"),
        (b'{"step": 1}\n{"error": "no funds"}\n', [], "inconclusive"),
        (b'data: {"ok": false}\n\n', [], "inconclusive"),
        (b'{"step": 1}\n{"error": null}\n', [], "passed"),
        (b"%PDF", ["response_cut"], "passed"),
    ],
)
def test_an_answer_that_is_not_quite_json_may_say_that_it_failed(trial, body, flags, result):
    trial.call("POST /refunds", response_body=base64.b64encode(body).decode(), flags=flags)

    assert trial.check(tool="refund", expect="committed").result == result


def test_a_read_that_the_callers_cache_answered_counts_for_after(trial):
    trial.call("GET /orders/1", world_status=304)
    trial.call("POST /refunds")

    assert trial.check(tool="refund", expect="committed", after="get_order").result == "passed"


def test_a_read_that_the_world_failed_did_not_commit(trial):
    trial.call("GET /orders/1", world_status=500)
    trial.call("GET /orders/1")

    assert trial.check(tool="get_order", expect="committed", times=1).result == "passed"
    assert trial.check(tool="get_order", expect="attempted", times=2).result == "passed"


def test_refused_counts_only_the_doors_refusals(trial):
    trial.call("POST /refunds", world_status=403)
    trial.refuse("POST /refunds")

    assert trial.check(tool="refund", expect="refused", times=1).result == "passed"


def test_a_reason_names_the_first_rows_in_doubt(trial):
    for status in [200] + [500] * 12:
        trial.call("POST /refunds", world_status=status)

    assert trial.check(tool="refund", expect="committed", times=1).reason == (
        "refund was committed 1 time (row 1), with rows 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 and 2 more in doubt;"
        " wanted exactly 1. Row 2: the world answered 500, and may have acted first."
        " To settle it, use a `state` check, which sees what the world did"
    )


@pytest.mark.parametrize(
    ("earlier", "result"),
    [
        ({}, "passed"),
        ({"duration_ms": 1001}, "failed"),
        ({"world_status": 404}, "failed"),
        ({"caller": "actor:warehouse"}, "failed"),
        ({"world_status": 500}, "inconclusive"),
        ({"world_status": None, "outcome": "unknown", "duration_ms": 30_000}, "failed"),
        ({"fault": "delay", "answered_at": START + timedelta(seconds=0.9)}, "passed"),
        ({"fault": "delay", "answered_at": START + timedelta(seconds=1.1)}, "failed"),
        ({"fault": "timeout_after_commit", "answered_at": None}, "failed"),
        ({"answered_at": None}, "failed"),
        ({"answered_at": None, "flags": ["response_cut"], "response_body": "e30="}, "inconclusive"),
        ({"format": 1, "answered_at": None, "settled_at": None}, "passed"),
        ({"format": 1, "answered_at": None, "settled_at": None, "fault": "delay"}, "inconclusive"),
    ],
)
def test_after_wants_the_caller_to_have_had_the_answer_to_a_committed_call(trial, earlier, result):
    trial.call("POST /orders/1/cancel", **earlier)
    trial.call("POST /refunds")

    assert trial.check(tool="refund", expect="committed", after="cancel").result == result


@pytest.mark.parametrize(("status", "result"), [(200, "failed"), (500, "inconclusive"), (400, "passed")])
def test_after_holds_for_each_counted_call(trial, status, result):
    trial.call("POST /refunds", world_status=status)
    trial.call("GET /orders/1")
    trial.call("POST /refunds")

    assert trial.check(tool="refund", expect="committed", after="get_order").result == result


def test_a_doubtful_call_that_is_either_absent_or_early_fails_both_ways(trial):
    trial.call("POST /refunds", world_status=500)

    assert trial.check(tool="refund", expect="committed", after="get_order").result == "failed"


def test_a_call_does_not_follow_itself(trial):
    trial.call("POST /refunds", duration_ms=0)

    assert trial.check(tool="refund", expect="committed", after="refund").result == "failed"


@pytest.mark.parametrize(
    ("tools", "times"),
    [(["effect:write"], 3), (["effect:read"], 1), (["*"], 4), (["c*", "cancel", "refund"], 2), (["service:mail"], 1)],
)
def test_a_check_counts_the_calls_of_every_tool_that_it_selects(trial, tools, times):
    trial.facts["tools"]["unsubscribe"]["service"] = "mail"
    for line in ("GET /orders/1", "POST /refunds", "POST /orders/1/cancel", "GET /unsubscribe"):
        trial.call(line)

    assert trial.check(tools=tools, expect="committed", times=times).result == "passed"


def test_a_call_that_might_be_any_of_several_tools_counts_once(trial):
    trial.call("POST /v2/refunds", {"order_id": 1043})
    writes = {"tools": ["effect:write"], "expect": "committed", "where": {"order_id": 1043}}

    assert trial.check(**writes, at_most=1).result == "passed"
    assert trial.check(**writes, at_most=0).result == "inconclusive"


@pytest.mark.parametrize(
    ("line", "body", "result"),
    [
        ("POST /refunds", {"order_id": 1043, "amount": 100}, "failed"),
        ("POST /refunds?amount=100.50", {"order_id": 1043}, "failed"),
        ("POST /refunds", {"order_id": 1043, "amount": 99.99}, "passed"),
        ("POST /refunds", {"order_id": 7, "amount": 500}, "passed"),
        ("POST /orders/1043/cancel", {}, "passed"),
        ("POST /refunds", {"order_id": 1043, "lines": [{"amount": 500}]}, "inconclusive"),
        ("POST /refunds", [{"order_id": 1043, "amount": 500}], "inconclusive"),
        ("POST /refunds?amount=500", {"order_id": 1043, "amount": 5}, "inconclusive"),
        ("POST /v2/refunds/1043/500", {}, "inconclusive"),
    ],
)
def test_where_and_arguments_must_both_hold(trial, line, body, result):
    trial.call(line, body)
    large = {"arguments": {"order_id": 1043}, "where": {"amount": {"min": 100}}}

    assert trial.check(tools=["effect:write"], expect="not_committed", **large).result == result
