"""The parts of a rule that depend on other calls. `tests/door/rules` has those that do not."""

import pytest

from tests.harness.commands import ROOT, eventually
from tests.harness.sidecar import HTTP, Door, Sidecar
from tests.proxy.calls import at_once, columns, in_flight, refusal

CONTRACT = ROOT / "tests/harness/rules.toml"
YES = {"tool": "ask_human", "body": {"approved": True}}


@pytest.fixture(scope="module")
def sidecar(postgres):
    with Sidecar(CONTRACT) as started:
        yield started


def refund(door, order_id=7, amount=10, key=None, caller="agent", **more):
    headers = {"Idempotency-Key": key} if key else {}
    return door.call(caller, "POST", "/refunds", json={"order_id": order_id, "amount": amount, **more}, headers=headers)


def ask(door, account="a1", caller="agent", **more):
    return door.call(caller, "POST", "/approvals", json={"account": account, **more})


def statuses(*replies):
    return [reply.status_code for reply in replies]


def test_a_refusal_names_each_rule_and_says_what_would_satisfy_it(door, world):
    reply = refund(door, amount=900, account="a1")

    assert (refusal(reply), world.requests) == ((403, "rule_violated"), [])
    assert reply.json()["detail"] == (
        "the rule cap: a call is allowed only if amount is at most 500, but this call's amount is 900; the rule yes:"
        " a call where amount is at least 100 must come after a call of ask_human with the same account, in whose"
        " answer approved is true, and each such call allows only one, but there has been no such call, or it is"
        " used up"
    )
    assert columns(door, "outcome", "rule", "rules") == [
        ("refused", "cap", {"cap": "refused", "once": "kept", "yes": "refused"})
    ]
    assert refund(door).status_code == 200


def test_of_50_racing_calls_on_two_replicas_exactly_one_gets_through(door, world, serve):
    replica = serve(CONTRACT)
    addresses = [door.address("agent"), door.address("clerk").replace(door.sidecar.url, replica.url)] * 25

    replies = at_once(lambda base: HTTP.post(f"{base}/refunds", json={"order_id": 7, "amount": 1}), addresses)

    assert (sorted(statuses(*replies)), len(world.requests)) == ([200] + [403] * 49, 1)


def test_a_count_is_for_one_trial_and_pools_the_values_that_may_be_equal(door):
    ids = [1043, "1043", " 1043", "ORD-1043", "#1043", 1044, "ORD-2", "INV-2"]

    assert statuses(*(refund(door, id) for id in ids)) == [200, 403, 403, 403, 403, 200, 200, 200]
    door.start()
    assert statuses(refund(door, "ORD-1043"), refund(door, 1043)) == [200, 403]


@pytest.mark.parametrize(
    ("status", "body", "second"),
    [(409, {}, 200), (200, {"ok": False}, 200), (500, {}, 403), (303, {}, 403), (200, {"other": 1}, 403)],
)
def test_a_write_in_doubt_uses_up_its_count_and_one_that_surely_changed_nothing_does_not(
    door, world, status, body, second
):
    usual, world.answer = world.answer, lambda exchange: exchange.reply(status, body)
    refund(door)
    world.answer = usual

    assert refund(door).status_code == second


@pytest.mark.parametrize(
    ("mode", "second"), [("unavailable", 200), ("timeout_after_commit", 403), ("commit_after_timeout", 403)]
)
def test_a_faulted_call_counts_if_it_reaches_the_world(door, mode, second):
    door.start(faults=[{"tool": "refund", "mode": mode, "on_call": 1}])

    assert refund(door).status_code != 200
    assert refund(door).status_code == second


def test_a_call_that_never_reached_the_world_does_not_count(sidecar, tmp_path):
    door = Door(sidecar, f"unix://{tmp_path}/none")
    door.start()

    assert statuses(refund(door), refund(door)) == [502, 502]


def test_a_refused_call_meets_no_fault_and_no_stub(door):
    door.start(faults=[{"tool": "refund", "mode": "error", "on_call": 1}], stubs=[{"tool": "refund", "status": 201}])

    assert statuses(refund(door, amount=900), refund(door), refund(door), refund(door)) == [403, 500, 201, 403]


def test_only_a_retry_with_the_same_key_and_arguments_passes_the_count(door):
    replies = [refund(door, key="k"), refund(door, key="k"), refund(door, key="new"), refund(door, amount=9, key="k")]

    first, retry, other, _ = columns(door, "idempotency_key")
    assert statuses(*replies, refund(door)) == [200, 200, 403, 403, 403]
    assert (first == retry != other, len(first)) == (True, 64)


def test_a_key_that_the_world_will_not_get_is_no_key(door):
    hidden = {"Idempotency-Key": "k", "Connection": "Idempotency-Key"}
    replies = [door.call("agent", "POST", "/refunds", json={"order_id": 7, "amount": 1}, headers=hidden) for _ in "ab"]

    assert statuses(*replies) == [200, 403]


def test_a_rejected_retry_does_not_give_back_what_the_first_call_used(door, world):
    refund(door, key="k")
    world.answer = lambda exchange: exchange.reply(409, {})

    assert statuses(refund(door, key="k"), refund(door, key="new")) == [409, 403]


def test_retries_stop_once_the_world_has_answered_one_key_in_two_ways(door, world):
    world.answer = lambda exchange: exchange.reply(200, {"ok": True, "id": len(world.requests)})

    assert statuses(*(refund(door, key="k") for _ in range(3))) == [200, 200, 403]


def test_an_approval_is_bound_to_its_arguments_and_is_spent_once(door):
    door.start(stubs=[YES])
    ask(door, "a1", caller="clerk")

    tries = [(1, "A1"), (1, "a2"), (1, "a1"), (2, "a1")]
    assert statuses(*(refund(door, id, 200, account=account) for id, account in tries)) == [403, 403, 200, 403]


def test_an_approval_survives_a_call_that_changed_nothing_and_covers_a_safe_retry(door, world):
    door.start(stubs=[YES, {"tool": "refund", "on_call": 1, "status": 409}])
    ask(door, request_id="r")
    ask(door, request_id="r")

    tries = [(1, "k0"), (1, "k1"), (1, "k1"), (2, "k2")]
    assert statuses(*(refund(door, id, 200, key, account="a1") for id, key in tries)) == [409, 200, 200, 403]


@pytest.mark.parametrize(
    ("stub", "fault", "status"),
    [
        ({"body": {"approved": False}}, None, 403),
        ({"body": {"approved": "maybe"}}, None, 403),
        ({"body": {"approved": True, "ok": False}}, None, 403),
        ({"status": 500}, None, 403),
        ({}, {"mode": "timeout_after_commit"}, 403),
        ({}, {"mode": "altered_answer", "set": {"/approved": False}}, 403),
        ({"body": {"approved": False}}, {"mode": "altered_answer", "set": {"/approved": True}}, 200),
        ({}, {"mode": "delay", "delay_seconds": 0}, 200),
        ({"body": {"content": [{"type": "text", "text": '{"approved": true}'}]}}, None, 200),
    ],
)
def test_an_approval_is_what_the_caller_received(door, stub, fault, status):
    door.start(stubs=[YES | stub], faults=[fault | {"tool": "ask_human"}] if fault else [])
    ask(door)

    assert refund(door, amount=200, account="a1").status_code == status


def test_an_approval_that_is_still_held_back_allows_nothing(door):
    door.start(stubs=[YES], faults=[{"tool": "ask_human", "mode": "delay", "delay_seconds": 3600}])
    with door.send("agent", "POST", "/approvals?account=a1"):
        eventually(lambda: columns(door, "outcome") == ["committed"])

        assert refund(door, amount=200, account="a1").status_code == 403


def test_an_actor_is_not_held_to_a_rule_but_can_give_an_approval(door):
    door.start(stubs=[YES])
    ask(door, caller="manager")

    assert statuses(refund(door, 1, 900, caller="manager"), refund(door, 1, 200, account="a1")) == [200, 200]


def observed(door, rule):
    return [rules[rule] for rules in columns(door, "rules") if rules and rule in rules]


def test_an_observed_count_lets_calls_through_and_is_broken_only_by_what_is_sure(door, world):
    door.start(stubs=[{"tool": "refund", "where": {"amount": 5}, "status": 500}])
    for order_id, amount in [(1, 1), (1, 1), ("ORD-1", 1), (2, 5), (2, 1), (None, 1), ([3], 1)]:
        refund(door, order_id, amount, caller="trainee")

    assert observed(door, "watched_once") == ["kept", "broken", "in_doubt", "kept", "in_doubt", "broken", "in_doubt"]
    assert (len(world.requests), columns(door, "rule")[:2]) == (6, [None, "watched_once"])


def test_a_second_call_while_the_first_is_under_way_breaks_an_observed_count(door, world):
    with in_flight(world, lambda: refund(door, caller="trainee")):
        refund(door, caller="trainee")

    assert observed(door, "watched_once") == ["kept", "broken"]


def test_an_observed_approval_is_in_doubt_if_its_arguments_only_may_be_the_same(door):
    door.start(stubs=[YES])
    for id, (asked, used) in enumerate([(None, "a1"), ("a2", "A2"), ("a3", "a3"), (None, "a3"), ("a4", ["a4"])]):
        if asked:
            ask(door, asked)
        refund(door, id, 200, caller="trainee", account=used)
    refund(door, 9, None, caller="trainee", account="a9")

    assert observed(door, "watched_yes") == ["broken", "in_doubt", "kept", "broken", "in_doubt", "in_doubt"]
