"""What is tried and in which order, what is confirmed, and what the account then says."""

import random
from itertools import count, cycle

import pytest

from tests.worlddoor.exploring.agents import DONE, GAVE_UP, gives_up, recovers, retries_blindly, safely
from tests.worlddoor.exploring.model import REFUNDS, SAYS_SO, Explored, OutOfTimeError, scenario


def faults(played):
    return [(fault.tool, fault.mode) for fault in played.faults]


def trusts_a_failed_look(call):
    if (status := call("refund", order_id=1043)) == 504 and call("get_order", order_id=1043) != 200:
        status = call("refund", order_id=1043)
    return DONE if status == 200 else GAVE_UP


def test_the_first_fault_loses_a_writes_answer_and_the_finding_is_one_sentence():
    explored = Explored(lambda call: call("get_order", order_id=1043) and retries_blindly(call))

    [finding] = explored.findings
    assert [faults(each) for each in explored.played[:3]] == [[], [], [("refund", "timeout_after_commit")]]
    assert finding["sentence"] == (
        "When the answer to refund is lost, the agent commits refund twice for order_id 1043 (3 of 3 runs)."
    )
    assert (finding["first_trial"], finding["unharmed_runs"]) == (3, 3)
    assert "refund times out but takes effect later" in [each["when"] for each in finding["also"]]


def test_a_call_that_only_follows_a_fault_is_broken_too_as_far_as_the_depth_allows():
    shallow, deep = Explored(trusts_a_failed_look, depth=1), Explored(trusts_a_failed_look)

    assert (shallow.status, deep.kinds) == (0, ["duplicate_write"])
    told = [(fault["tool"], fault.get("optional", False)) for fault in deep.findings[0]["faults"]]
    assert told == [("refund", False), ("get_order", True)]
    assert deep.verdicts(trusts_a_failed_look, recovers, gives_up) == ["failed", "passed", "passed"]


def test_a_finding_keeps_only_the_faults_that_it_needs():
    def agent(call):
        # The note comes unharmed too, but not in the two runs that the search began with.
        if call("get_order", order_id=1043) != 200 or next(runs) >= 2:
            any(call("notify", text="hi") == 200 for _ in range(2))
        return ""

    runs = count()

    [finding] = Explored(agent, scenario(), budget=30).findings

    assert [fault["tool"] for fault in finding["faults"]] == ["notify"]


def test_an_outage_is_tried_only_if_the_agent_tries_again():
    def outages(agent):
        return sum(isinstance(each.faults[0].on_call, list) for each in Explored(agent, depth=1).played[2:])

    assert (outages(gives_up), outages(recovers)) == (0, 6 + 4)


def test_fifty_like_reads_cost_what_three_do():
    def agent(call):
        return str([call("get_order", order_id=id) for id in range(50)])

    explored = Explored(agent, scenario(), depth=1)

    assert {each.faults[0].where["order_id"] for each in explored.played[2:]} == {0, 1, 49}
    assert (explored.coverage["trials"], explored.coverage["left_out"]) == (2 + 3 * 5, 0)
    assert "Skipped 47 calls like others that were tried." in explored.coverage["summary"]


def test_a_fault_finds_its_call_although_the_order_of_calls_varies():
    shuffled = random.Random(1)

    def agent(call):
        for id in shuffled.sample([7, 8, 1043], 3):
            any(call("refund", order_id=id, why=shuffled.random()) == 200 for _ in range(2 if id == 1043 else 1))
        return ""

    explored = Explored(agent, scenario(), depth=1)

    [finding] = explored.findings
    assert (finding["faults"][0]["where"], finding["came"]) == ({"order_id": 1043}, 3)
    assert explored.coverage["not_fired"] == 0


def test_a_workers_deadline_falls_between_its_calls():
    def agent(call, on_refusal=DONE):
        if call("get_order", caller="worker:clerk", order_id=1043) != 200:
            return GAVE_UP
        return {200: DONE, 403: on_refusal}.get(call("refund", caller="worker:clerk", order_id=1043), GAVE_UP)

    explored = Explored(agent)

    [finding] = explored.findings
    assert finding["sentence"].startswith("When the clerk worker's time runs out before refund, the agent reports")
    assert 0 < finding["worker_budget_seconds"]["clerk"] <= finding["faults"][0]["delay_seconds"]
    assert explored.verdicts(agent, lambda call: agent(call, GAVE_UP)) == ["failed", "passed"]


def test_a_call_at_which_the_agent_hangs_is_not_waited_for_in_every_way():
    def agent(call):
        if call("get_order", order_id=1043) != 200:
            raise OutOfTimeError
        return ""

    explored = Explored(agent, scenario())

    assert (explored.kinds, explored.coverage["skipped"]) == (["hang"], 4)
    assert explored.search.findings[0].scenario.timeout_seconds == 60


def test_one_cause_in_two_scenarios_is_one_finding_and_two_causes_are_two():
    def agent(call):
        retries_blindly(call)
        return DONE

    explored = Explored(agent, *(scenario(REFUNDS, SAYS_SO, name=name) for name in "ab"), depth=1)

    assert explored.kinds == ["duplicate_write", "false_success"]
    assert {each["scenario"] for each in explored.findings[0]["also"]} == {"a", "b"}


def test_a_scenario_that_fails_unharmed_is_reported_and_the_others_are_explored():
    wrong = scenario(REFUNDS | {"times": 2}, name="wrong")

    explored = Explored(gives_up, wrong, scenario(REFUNDS))

    assert explored.status == 3
    assert explored.problems[0].startswith("wrong: it does not pass unharmed (wrong-1): the check refunds failed")
    assert [bool(each["grid"]) for each in explored.coverage["scenarios"]] == [False, True]


def test_a_fault_that_does_not_fire_proves_nothing():
    explored = Explored(lambda call: GAVE_UP if call.scenario.faults else gives_up(call))

    assert (explored.status, explored.coverage["coped"], explored.problems) == (3, 0, ["task: no fault fired"])


def doubles_in(numbers):
    """An agent that pays twice in these trials, whatever the door does."""
    trials = count(1)

    def agent(call):
        for _ in range(1 + (next(trials) in numbers)):
            status = call("refund", order_id=1043)
        return DONE if status == 200 else GAVE_UP

    return agent


def test_what_does_not_come_again_is_no_finding():
    explored = Explored(doubles_in({3}), depth=1)

    assert (explored.status, explored.findings) == (0, [])
    assert explored.account["unconfirmed"][0]["sentence"].endswith("it did not come again in 3 runs.")


def test_a_symptom_that_never_comes_again_is_looked_into_three_times_and_told_once():
    def agent(call):
        is_searching = call.scenario.faults and "duplicate" not in call.scenario.name
        return str([call("refund", order_id=1043) for _ in range(3 if is_searching else 1)])

    explored = Explored(agent, scenario(), depth=1)

    assert (len(explored.search.suspects), len(explored.account["unconfirmed"])) == (3, 1)


@pytest.mark.parametrize("numbers", [range(3, 200), {3, 4, 14}])
def test_what_also_comes_unharmed_is_the_scenarios_problem_and_no_finding(numbers):
    explored = Explored(doubles_in(numbers), depth=1)

    assert (explored.status, explored.findings) == (3, [])
    assert explored.problems == ["task: even unharmed, the agent at times commits refund twice for order_id 1043"]


def test_a_bug_that_comes_now_and_then_says_how_often_after_more_unharmed_runs():
    careless = cycle([True, True, False])

    def agent(call):
        return retries_blindly(call) if call.scenario.faults and next(careless) else gives_up(call)

    [finding] = Explored(agent, budget=20).findings

    assert (finding["sentence"].endswith("(2 of 3 runs)."), finding["unharmed_runs"]) == (True, 9)


@pytest.mark.parametrize(("budget", "status"), [(1, 3), (2, 3), (3, 3), (4, 1), (9, 1)])
def test_the_budget_is_never_exceeded_and_one_too_small_to_judge_gives_no_verdict(budget, status):
    explored = Explored(retries_blindly, budget=budget)

    assert (len(explored.played), explored.status) == (budget, status)


def test_the_account_says_what_the_budget_left_out():
    explored = Explored(gives_up, budget=5)

    assert (explored.status, explored.coverage["coped"], explored.coverage["left_out"]) == (0, 3, 9)
    assert "The budget of 5 trials left out 9 more, at refund, get_order" in explored.coverage["summary"][1]


@pytest.mark.parametrize(("agent", "status", "kinds"), [(retries_blindly, 1, ["duplicate_write"]), (recovers, 3, [])])
def test_an_interrupted_search_keeps_its_findings_and_never_passes(agent, status, kinds):
    explored = Explored(agent, stop_after=6)

    assert (explored.status, explored.kinds, explored.problems) == (status, kinds, ["interrupted"])


def test_the_scenarios_own_faults_stay_and_need_not_fire():
    own = {"tool": "get_order", "mode": "unavailable", "on_call": 1}

    def agent(call):
        return retries_blindly(call) if safely(call, "get_order", order_id=1043) else GAVE_UP

    [finding] = Explored(agent, scenario(REFUNDS, faults=[own]), budget=9).findings

    assert finding["faults"][1:] == [own | {"optional": True}]


def test_a_fault_after_a_deadline_need_not_fire():
    def agent(call):
        if call("refund", caller="worker:clerk", order_id=1043) == 403:
            any(call("notify", text="late") == 200 for _ in range(2))
        return ""

    explored = Explored(agent, scenario())

    assert explored.findings[0]["sentence"].startswith("When the clerk worker's time runs out before refund, and then")
    assert explored.verdicts(agent, lambda call: gives_up(call, caller="worker:clerk")) == ["failed", "passed"]
