import json

import psycopg
import pytest

from tests.proxy.calls import bodies, columns, notices

TRACEPARENT = f"00-{'a' * 32}-{'b' * 16}-01"


def test_a_row_holds_who_asked_what_and_what_came_of_it(door, world):
    world.answer = lambda exchange: exchange.reply(201, {"paid": 12.5})
    headers = {"traceparent": TRACEPARENT, "tracestate": "a=b"}

    door.call("refund", "POST", "/refunds/%23W1/issue?notify=yes", content=b'{"amount": 12.5}', headers=headers)

    [row] = door.log()
    times = {"at", "duration_ms", "settled_at", "answered_at"}
    assert row.model_dump(exclude={"id", "request_body", "response_body", *times}) == {
        "format": 2,
        **dict.fromkeys(("service", "unnamed_parts", "turn", "idempotency_key", "fault_position")),
        **dict.fromkeys(("rule", "rules", "rule_reasons")),
        "world": door.world.name,
        "trial_id": door.trial.trial_id,
        "caller": "worker:refund",
        "worker_id": "refund",
        "actor_id": None,
        "parent_id": None,
        "method": "POST",
        "path": "/refunds/%23W1/issue",
        "query": "notify=yes",
        "route": "/refunds/{order_id}/issue",
        "agent_tool": "issue_refund",
        "arguments": {"order_id": "#W1", "notify": "yes", "amount": 12.5},
        "argument_conflicts": [],
        "outcome": "committed",
        "refusal_code": None,
        "refusal": None,
        "fault": None,
        "status": 201,
        "world_status": 201,
        "served_by": "world",
        "result": {"paid": 12.5},
        "flags": [],
        "traceparent": TRACEPARENT,
    }
    assert bodies(row) == (b'{"amount": 12.5}', b'{"paid": 12.5}')
    assert row.duration_ms > 0
    assert door.trial.started_at < row.at < row.settled_at == row.answered_at < door.close().ended_at
    assert {name: world.requests[0].header(name) for name in headers} == headers


def test_a_malformed_traceparent_passes_through_but_is_not_kept(door, world):
    door.call("agent", "GET", "/ping", headers={"traceparent": "anything"})

    assert (world.requests[0].header("traceparent"), columns(door, "traceparent")) == ("anything", [None])


def test_the_outcome_follows_the_worlds_status(door, world):
    outcomes = {200: "committed", 204: "committed", 304: "redirected", 403: "rejected", 404: "rejected", 503: "failed"}
    world.answer = lambda exchange: exchange.reply(int(exchange.received.target[1:]))

    replies = [door.call("agent", "GET", f"/{status}") for status in outcomes]

    assert [reply.status_code for reply in replies] == list(outcomes)
    assert columns(door, "outcome", "status", "world_status", "refusal_code") == [
        (outcome, status, status, None) for status, outcome in outcomes.items()
    ]


def test_later_arguments_win_and_those_that_disagree_are_listed(door):
    door.call("agent", "POST", "/refunds/1/issue?order_id=2&a=1&b=1", json={"a": 1, "b": 2})
    door.call("agent", "POST", "/refunds/1/issue", data={"order_id": "3", "note": "a b"})

    assert columns(door, "arguments", "argument_conflicts", "flags") == [
        ({"order_id": "2", "a": 1, "b": 2}, ["b", "order_id"], []),
        ({"order_id": "3", "note": "a b"}, ["order_id"], []),
    ]


def test_a_body_that_jsonb_cannot_hold_crosses_as_sent_and_has_its_row(door, world):
    # Each with its value in the log, and whether the arguments were read in full.
    odd = {
        rb'{"a\u0000": "\u0000"}': ({"a\ufffd": "\ufffd"}, True),
        rb'{"a": "\ud800"}': ({"a": "\ufffd"}, True),
        b'{"a": NaN, "b": 1e400}': ({"a": "NaN", "b": "1e400"}, True),
        b'{"a": 18446744073709551616}': ({"a": "18446744073709551616"}, True),
        b'{"a": 1, "a": 2}': ({"a": 2}, False),
        b'{"a": %b}' % (b"[" * 10_000 + b"]" * 10_000): (None, False),
        b'{"a": ': (None, False),
        bytes(range(256)): (None, False),
    }
    world.answer = lambda exchange: exchange.reply(200, exchange.received.body, [("Content-Type", "application/json")])

    replies = [door.call("refund", "POST", "/refunds/7/issue", content=body) for body in odd]

    assert [reply.content for reply in replies] == [request.body for request in world.requests] == list(odd)
    assert [bodies(row) for row in door.log()] == [(body, body) for body in odd]
    assert columns(door, "arguments", "result", "flags") == [
        ({"order_id": "7"} | (value or {}), value, [] if complete else ["arguments_incomplete"])
        for value, complete in odd.values()
    ]
    assert notices(door) == []


def test_bodies_are_cut_at_the_cap_after_they_have_been_read(door, world):
    value = {"pad": "x" * 70_000, "order_id": 1043}
    body = json.dumps(value).encode()
    world.answer = lambda exchange: exchange.reply(200, exchange.received.body)

    assert door.call("agent", "POST", "/orders/cancel", content=body).content == body

    [row] = door.log()
    assert (row.arguments, row.result, row.flags) == (value, value, ["request_cut", "response_cut"])
    assert bodies(row) == (body[:65536],) * 2


def test_an_argument_too_large_for_a_row_is_left_out_and_flagged(door, world):
    door.call("agent", "POST", "/orders/cancel", json={"pad": "x" * 2_000_000, "order_id": 1043})

    assert len(world.requests[0].body) > 2_000_000
    assert columns(door, "arguments", "flags") == [({"order_id": 1043}, ["arguments_incomplete", "request_cut"])]


def test_a_hooks_call_is_logged_as_the_harness(door, world):
    door.client.call_hook(door.world.name, "reset")

    assert world.requests[0].header("X-Worlddoor-Caller") == "harness"
    assert columns(door, "caller", "method", "path", "outcome") == [("harness", "POST", "/_reset", "committed")]


def test_a_settled_row_cannot_be_changed(door, sql):
    door.call("agent", "GET", "/ping")

    with pytest.raises(psycopg.Error, match="never changed again"):
        sql.execute("UPDATE worlddoor.action_log SET path = '/' WHERE trial_id = %s", [door.trial.trial_id])
