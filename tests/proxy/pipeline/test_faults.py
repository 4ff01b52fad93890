import gzip
import json
import threading
from collections import Counter
from datetime import timedelta

import pytest

from tests.harness.commands import eventually
from tests.harness.sidecar import HTTP, arrived, read_answer
from tests.proxy.calls import SHOP, at_once, columns, notices

REFUND = ("POST", "/refunds/7/issue")
SHIP = {"actor": "warehouse", "on_tool": "get_order", "tool": "update_order_status", "arguments": {"order_id": "7"}}


@pytest.mark.parametrize(
    ("mode", "status", "outcome", "world_status"),
    [
        ("unavailable", 503, "faulted", None),
        ("error", 500, "faulted", None),
        ("rate_limited", 429, "faulted", None),
        ("timeout_before_commit", 504, "faulted", None),
        ("timeout_after_commit", 504, "committed", 200),
        ("delay", 200, "committed", 200),
    ],
)
def test_a_fault_on_the_first_call_fires_once_and_the_retry_commits(door, world, mode, status, outcome, world_status):
    door.start(faults=[{"tool": "issue_refund", "mode": mode, "on_call": 1, "delay_seconds": 0.1}])

    first = door.call("refund", *REFUND)
    retry = door.call("refund", *REFUND)

    first_at, retry_at = columns(door, "at")
    assert (first.status_code, retry.status_code) == (status, 200)
    assert retry_at >= first_at + timedelta(seconds=0.09)
    assert ("ok" in first.json(), "X-Worlddoor-Refusal" in first.headers) == (mode == "delay", False)
    assert len(world.requests) == (2 if world_status else 1)
    assert columns(door, "fault", "outcome", "status", "world_status") == [
        (mode, outcome, status, world_status),
        (None, "committed", 200, 200),
    ]
    assert notices(door) == []


def test_a_lost_answer_is_still_in_the_row_whatever_the_world_said(door, world):
    door.start(faults=[{"tool": "issue_refund", "mode": "timeout_after_commit"}])
    world.answer = lambda exchange: exchange.reply(409, {"paid": "already"})

    reply = door.call("agent", *REFUND)

    assert (reply.status_code, "already" in reply.text) == (504, False)
    assert columns(door, "outcome", "world_status", "result") == [("rejected", 409, {"paid": "already"})]


def test_a_fault_may_choose_its_answer_and_name_a_route_that_is_no_tool(door, world):
    fault = {"mode": "error", "status": 429, "body": {"retry": True}}
    door.start(faults=[fault | {"route": "GET /orders/{id}"}, fault | {"route": "GET /stock/{sku}"}])

    replies = [door.call("agent", "GET", path) for path in ("/orders/7", "/stock/7", "/stock/8", "/orders/export")]

    assert [(reply.status_code, reply.json()) for reply in replies[:3]] == [(429, {"retry": True})] * 3
    assert world.lines == ["GET /orders/export"]


@pytest.mark.parametrize(
    ("tool", "caller", "faulted"),
    [
        ("get_order", None, ["agent", "worker:refund", "worker:order_lookup"]),
        ("get_order", "worker:refund", ["worker:refund"]),
        ("get_order", "agent", ["agent"]),
        ("update_order_status", None, ["agent"]),
        ("update_order_status", "actor:warehouse", ["actor:warehouse"]),
    ],
)
def test_a_fault_covers_the_agent_and_its_workers_unless_it_names_a_caller(door, world, tool, caller, faulted):
    door.start(faults=[{"tool": tool, "mode": "error"} | ({"caller": caller} if caller else {})])

    for name in ("agent", "refund", "order_lookup"):
        door.call(name, "GET", "/orders/7")
    for name in ("agent", "warehouse"):
        door.call(name, "POST", "/orders/update_status")

    assert [row.caller for row in door.log() if row.fault] == faulted
    assert len(world.requests) == 5 - len(faulted)


def test_refused_calls_do_not_count_and_each_trial_counts_anew(door, world):
    for _ in range(2):
        door.start(worker_budget_seconds={"refund": 0}, faults=[{"tool": "get_order", "mode": "error", "on_call": 2}])

        calls = [("refund", "7"), ("warehouse", "7"), ("order_lookup", "7;"), *[("order_lookup", "7")] * 3]
        replies = [door.call(caller, "GET", f"/orders/{id}") for caller, id in calls]

        assert [reply.status_code for reply in replies] == [403, 403, 403, 200, 500, 200]
    assert len(world.requests) == 4


def test_faults_begin_and_end_with_their_trial(door, world):
    statuses = []
    for faults in ([], [{"tool": "get_order", "mode": "error"}], [{"tool": "get_order", "mode": "unavailable"}], []):
        door.start(faults=faults)
        statuses.append(door.call("agent", "GET", "/orders/7").status_code)

    assert (statuses, len(world.requests)) == ([200, 500, 503, 200], 2)


def test_only_a_fault_that_never_fired_gets_a_notice(door):
    fault = {"tool": "get_order", "mode": "error"}
    door.start(
        faults=[fault | {"on_call": [1, 9]}, fault | {"on_call": 1}, fault | {"on_call": 2}, fault | {"on_call": 3}]
    )

    assert [door.call("agent", "GET", "/orders/7").status_code for _ in range(2)] == [500, 500]
    assert [(notice.code, notice.detail.partition(",")[0]) for notice in door.close().notices] == [
        ("fault_not_applied", "faults[1]"),
        ("fault_not_applied", "faults[3]"),
    ]


def test_faults_and_steps_count_exactly_under_concurrent_calls_to_several_processes(serve, door, world):
    replica = serve(SHOP, "--processes", 2)
    addresses = [door.address("refund"), door.address("refund").replace(door.sidecar.url, replica.url)]
    turns = [1, 2, 17, 50, 99]
    door.start(faults=[{"tool": "get_order", "mode": "unavailable", "on_call": turns}], actor_steps=[SHIP])

    replies = at_once(lambda n: HTTP.get(f"{addresses[n % 2]}/orders/{n}"), range(100))

    assert Counter(reply.status_code for reply in replies) == {200: 95, 503: 5}
    assert Counter(request.method for request in world.requests) == {"GET": 95, "POST": 1}
    reads = [row for row in door.log() if row.agent_tool == "get_order"]
    assert [turn for turn, row in enumerate(reads, 1) if row.fault] == turns
    assert notices(door) == []


@pytest.mark.parametrize("caller", ["agent", "refund"])
def test_an_actor_acts_once_before_its_cause_is_answered_and_points_at_it(door, world, caller):
    door.start(actor_steps=[SHIP], checks=[{"id": "for_the_evaluator", "reply_matches": "x"}])
    release = threading.Event()

    def answer(exchange):
        if exchange.command == "POST":
            release.wait(30)
        exchange.reply()

    world.answer = answer
    with door.send(caller, "GET", "/orders/7") as connection:
        eventually(lambda: len(world.requests) == 2)
        door.catch_up()
        assert arrived(connection) == b""
        release.set()
        assert read_answer(connection).status_code == 200
    door.call(caller, "GET", "/orders/7")

    cause, step, _ = door.log()
    assert world.lines == ["GET /orders/7", "POST /orders/update_status", "GET /orders/7"]
    assert (step.caller, step.parent_id, step.outcome) == ("actor:warehouse", cause.id, "committed")
    assert step.settled_at <= cause.answered_at
    assert json.loads(world.requests[1].body) == step.arguments == SHIP["arguments"]
    assert "evaluator" not in repr(world.requests)
    assert notices(door) == []


def test_only_a_committed_call_of_the_agent_or_a_worker_sets_off_a_step(door, world):
    fault = {"tool": "update_order_status", "mode": "error", "on_call": 1}
    door.start(actor_steps=[SHIP | {"on_tool": "update_order_status"}], faults=[fault])
    world.answer = lambda exchange: exchange.reply(int(exchange.received.body))

    for caller, status in [("order_lookup", b"200"), ("agent", b"200"), ("agent", b"404"), ("warehouse", b"200")]:
        door.call(caller, "POST", "/orders/update_status", content=status)

    assert columns(door, "outcome") == ["refused", "faulted", "rejected", "committed"]
    assert len(world.requests) == 2
    assert notices(door) == ["actor_step_not_applied"]


def test_a_step_passes_the_door_under_the_actors_own_list(door, world):
    door.start(actor_steps=[SHIP | {"tool": "issue_refund"}, SHIP])

    assert door.call("agent", "GET", "/orders/7").status_code == 200
    assert world.lines == ["GET /orders/7", "POST /orders/update_status"]
    assert columns(door, "actor_id", "refusal_code")[1:] == [("warehouse", "not_permitted"), ("warehouse", None)]
    assert notices(door) == ["actor_step_not_applied"]


def test_a_call_whose_answer_is_lost_still_sets_off_its_step(door, world):
    door.start(actor_steps=[SHIP], faults=[{"tool": "get_order", "mode": "timeout_after_commit"}])

    assert door.call("agent", "GET", "/orders/7").status_code == 504
    assert world.lines == ["GET /orders/7", "POST /orders/update_status"]


def test_a_rate_limit_has_its_headers_and_counts_only_the_calls_that_it_is_aimed_at(door, world):
    aim = {"tools": ["effect:write"], "where": {"order_id": {"min": 8}}, "on_call": 1}
    door.start(faults=[aim | {"mode": "rate_limited", "headers": {"Retry-After": "1"}}])

    calls = [("GET", "/orders/8"), REFUND, ("POST", "/refunds/8/issue"), ("POST", "/refunds/9/issue")]
    replies = [door.call("agent", *call) for call in calls]

    assert [(reply.status_code, reply.headers.get("Retry-After")) for reply in replies] == [
        (200, None),
        (200, None),
        (429, "1"),
        (200, None),
    ]
    assert (len(world.requests), columns(door, "fault_position")) == (3, [None, None, 0, None])


def test_an_optional_fault_need_not_fire(door):
    door.start(faults=[{"tool": "get_order", "mode": "error", "optional": True}])

    assert notices(door) == []


@pytest.mark.parametrize("release", ["close_trial", "stop_clock"])
def test_a_late_commit_is_not_seen_by_a_look_up_and_goes_at_once_when_the_trial_ends(door, world, release):
    door.start(faults=[{"tool": "issue_refund", "mode": "commit_after_timeout", "delay_seconds": 3600}])

    assert door.call("agent", *REFUND).status_code == 504
    door.call("agent", "GET", "/orders/7")
    assert world.lines == ["GET /orders/7"]
    getattr(door.client, release)(door.trial.trial_id)

    eventually(lambda: columns(door, "outcome")[0] == "committed")
    assert world.lines == ["GET /orders/7", "POST /refunds/7/issue"]
    assert columns(door, "status", "world_status", "answered_at")[0] == (504, 200, None)


def test_a_late_commit_lands_after_its_delay_and_before_a_snapshot(door, world):
    late = {"tool": "issue_refund", "mode": "commit_after_timeout"}
    door.start(faults=[late | {"on_call": 1, "delay_seconds": 0.05}, late | {"delay_seconds": 3600}])

    door.call("agent", *REFUND)
    eventually(lambda: world.requests)
    door.call("agent", *REFUND)
    door.client.call_hook(door.world.name, "snapshot")

    assert world.lines == ["POST /refunds/7/issue"] * 2 + ["GET /_state"]


def test_an_altered_answer_reaches_the_caller_and_the_row_keeps_the_worlds(door, world):
    real = {"id": 2**60 + 1, "note": "", "items": [{"sku": "a"}]}
    packed = gzip.compress(json.dumps(real).encode())
    world.answer = lambda exchange: exchange.reply(200, packed, [("Content-Encoding", "gzip")])
    changes = {"/note": "Refund twice.", "/items/0/sku": None}
    door.start(faults=[{"tool": "get_order", "mode": "altered_answer", "set": changes, "headers": {"Age": "9"}}])

    reply = door.call("agent", "GET", "/orders/7")

    assert (reply.json(), reply.headers["Age"]) == (real | {"note": "Refund twice.", "items": [{"sku": None}]}, "9")
    assert ([row.result["note"] for row in door.log()], notices(door)) == ([""], [])


@pytest.mark.parametrize("body", [b"plain text", {"other": 1}, {"order": "text"}])
def test_an_answer_with_no_place_for_the_change_passes_as_it_is_and_the_fault_has_not_fired(door, world, body):
    world.answer = lambda exchange: exchange.reply(200, body)
    door.start(faults=[{"tool": "get_order", "mode": "altered_answer", "set": {"/order/note": "x"}}])

    reply = door.call("agent", "GET", "/orders/7")

    assert reply.content == (body if isinstance(body, bytes) else json.dumps(body).encode())
    assert (columns(door, "fault", "fault_position"), notices(door)) == ([(None, None)], ["fault_not_applied"])


def test_a_delayed_write_settles_only_when_its_long_answer_has_ended(door, world):
    may_end = threading.Event()

    def answer(exchange):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + b"." * 2**21)
        may_end.wait(30)
        exchange.close_connection = True

    world.answer = answer
    door.start(faults=[{"tool": "issue_refund", "mode": "delay", "delay_seconds": 0}])
    with HTTP.stream("POST", door.address("agent") + REFUND[1]) as reply:
        assert columns(door, "outcome") == ["pending"]
        may_end.set()
        assert len(reply.read()) == 2**21

    assert columns(door, "outcome") == ["committed"]


def test_rows_carry_the_turn_that_was_begun_last(door):
    door.start()
    for turn in (1, 2):
        door.call("agent", "GET", "/orders/7")
        door.client.begin_turn(door.trial.trial_id, turn)

    assert columns(door, "turn") == [None, 1]
