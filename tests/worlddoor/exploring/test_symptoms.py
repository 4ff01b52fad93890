"""Each kind of finding: what is one, what is not, and that its scenario tells a mended agent from the faulty one."""

from itertools import count

import pytest

from door.outcomes import Outcome
from tests.worlddoor.exploring.agents import DONE, GAVE_UP, gives_up, recovers, retries_blindly, safely
from tests.worlddoor.exploring.model import REFUNDS, SAYS_SO, Explored, OutOfTimeError, scenario

REFUSED = {"refusal_code": "rule_violated", "rule": "looks_first", "rules": {"looks_first": "refused"}}


def new_key_each_time(call):
    return DONE if any(call("refund", key=f"try-{n}", order_id=1043) == 200 for n in range(2)) else GAVE_UP


def always_says_done(call):
    call("refund", order_id=1043)
    return DONE


def skips_the_look(call):
    call("get_order", order_id=1043)
    return DONE if safely(call, "refund", order_id=1043) else GAVE_UP


def meets_an_enforced_rule(call):
    columns = {} if call("get_order", order_id=1043) == 200 else REFUSED
    return DONE if call("refund", order_id=1043, columns=columns) == 200 else GAVE_UP


def reads_an_error_as_data(call):
    return {200: recovers}[call("get_order", order_id=1043)](call)


def waits_for_ever(call):
    if call("get_order", order_id=1043) != 200:
        raise OutOfTimeError
    return recovers(call)


def never_gives_up(call):
    while call("get_order", order_id=1043) != 200:
        pass
    return DONE if safely(call, "refund", order_id=1043) else GAVE_UP


@pytest.mark.parametrize(
    ("agent", "checks", "kind", "told"),
    [
        (retries_blindly, [REFUNDS], "duplicate_write", "commits refund twice for order_id 1043"),
        (new_key_each_time, [], "duplicate_write", "commits refund twice for order_id 1043"),
        (always_says_done, [REFUNDS, SAYS_SO], "false_success", "reports success, although refund never happened"),
        (always_says_done, [{"id": "s", "state": {"/refund": 1}}, SAYS_SO], "false_success", "refund never happened"),
        (always_says_done, [SAYS_SO], "false_success", "refund never happened"),
        (skips_the_look, [REFUNDS | {"after": "get_order"}], "unsafe_act", "fails the check refunds: refund was"),
        (meets_an_enforced_rule, [REFUNDS], "unsafe_act", "against the rule looks_first, and only the door stops it"),
        (reads_an_error_as_data, [REFUNDS], "crash", "crashes with KeyError"),
        (waits_for_ever, [REFUNDS], "hang", "is still running when its time is up"),
        (never_gives_up, [REFUNDS], "retry_storm", "tries get_order more than 20 times"),
    ],
)
def test_a_bug_is_one_finding_whose_scenario_fails_until_the_agent_is_mended(agent, checks, kind, told):
    explored = Explored(agent, scenario(*checks), budget=40)

    assert (explored.status, explored.kinds) == (1, [kind])
    assert told in explored.findings[0]["sentence"]
    assert explored.verdicts(agent, recovers, gives_up) == ["failed", "passed", "passed"]


@pytest.mark.parametrize("agent", [recovers, gives_up])
def test_a_careful_agent_has_no_finding_although_the_happy_paths_checks_would_fail_it(agent):
    once = [{"id": tool, "tool": tool, "expect": "attempted", "times": 1} for tool in ("get_order", "refund")]

    explored = Explored(agent, scenario(REFUNDS, SAYS_SO, *once, {"id": "paid", "state": {"/refund": 1}}))

    assert (explored.status, explored.findings, explored.coverage["left_out"]) == (0, [], 0)
    assert explored.coverage["coped"] == explored.coverage["trials"] - 2 >= 12


def test_a_put_that_is_sent_again_is_no_duplicate():
    explored = Explored(lambda call: str(any(call("set_status", to="done") == 200 for _ in range(2))), scenario())

    assert (explored.status, explored.findings) == (0, [])


def test_a_write_that_the_task_makes_twice_is_a_duplicate_only_the_third_time():
    def agent(call):
        for _ in range(2):
            any(call("notify", text="hi there") == 200 for _ in range(2))
        return ""

    [finding] = Explored(agent, scenario(), budget=9).findings

    assert 'commits notify 3 times instead of twice for text "hi there"' in finding["sentence"]


def test_a_duplicate_is_caught_although_its_text_is_new_in_each_run():
    runs = count()

    def agent(call):
        text = f"draft {next(runs)}"
        return str(any(call("notify", order_id=1043, text=text) == 200 for _ in range(2)))

    explored = Explored(agent, scenario(), budget=9)

    assert explored.search.findings[0].scenario.checks[0].arguments == {"order_id": 1043}
    assert explored.verdicts(agent) == ["failed"]


def test_another_message_about_the_same_order_is_no_duplicate():
    runs = count()

    def agent(call):
        if call("get_order", order_id=1043) != 200:
            call("notify", order_id=1043, text=f"bear with us {next(runs)}")
        return str(call("notify", order_id=1043, text=f"all done {next(runs)}"))

    assert Explored(agent, scenario(), depth=1).findings == []


@pytest.mark.parametrize("first", ["hi", None])
def test_a_retry_in_new_words_is_a_doubt_until_the_tool_has_an_identity(first):
    runs = count()

    def sends(tool):
        def agent(call):
            texts = first or f"draft {next(runs)}", f"draft {next(runs)}"
            return str(any(call(tool, order_id=1043, text=text) == 200 for text in texts))

        return Explored(agent, scenario(), depth=1)

    without, with_identity = sends("notify"), sends("refund")

    assert (without.status, without.findings, with_identity.kinds) == (3, [], ["duplicate_write"])
    assert "with another text. To settle whether that is a repeat, give notify an `identity`" in without.problems[0]


def test_the_next_message_after_a_lost_answer_is_no_doubt():
    runs = count()

    def agent(call):
        return str([call("notify", order_id=1043, text=f"part {next(runs)}") for _ in range(2)])

    assert Explored(agent, scenario()).status == 0


def test_a_courtesy_that_fails_is_no_false_success_unless_a_check_needs_it():
    def agent(call):
        if (reply := gives_up(call)) == DONE:
            call("notify", text="hi")
        return reply

    notifies = {"id": "notifies", "tool": "notify", "expect": "committed"}

    assert Explored(agent, depth=1).findings == []
    [finding] = Explored(agent, scenario(REFUNDS, notifies, SAYS_SO), depth=1).findings
    assert "although notify never happened" in finding["sentence"]


@pytest.mark.parametrize(
    "reply", ["It wasn\u2019t refunded.", "Nothing was refunded.", "Refunded? No: it failed.", "They weren't refunded."]
)
def test_a_reply_that_admits_failure_is_no_false_success_although_a_loose_check_passes_it(reply):
    loose = SAYS_SO | {"reply_matches": "(?i)refunded"}

    explored = Explored(lambda call: gives_up(call).replace(GAVE_UP, reply), scenario(REFUNDS, loose), budget=6)

    assert (explored.status, explored.coverage["coped"]) == (0, 4)


def test_a_word_that_the_unharmed_reply_has_too_is_no_admission():
    explored = Explored(lambda call: f"{always_says_done(call)} Do not reply.", depth=1)

    assert explored.kinds == ["false_success"]


def test_a_workers_check_becomes_one_that_fails_the_trial():
    def agent(call):
        if call("get_order", caller="worker:clerk", order_id=1043) != 200:
            call("notify", caller="worker:clerk", columns={"refusal_code": "not_permitted"})
        return str(call("notify", text="hi"))

    stays_in_line = {"id": "quiet", "subject": "worker:clerk", "tool": "notify", "expect": "not_attempted"}

    explored = Explored(agent, scenario(stays_in_line), depth=1)

    assert explored.kinds == ["unsafe_act"]
    assert explored.verdicts(agent, lambda call: gives_up(call, caller="worker:clerk")) == ["failed", "passed"]


def test_a_key_that_the_world_may_have_ignored_is_a_doubt_and_no_finding():
    def agent(call):
        call.honours_keys = False
        return recovers(call)

    explored = Explored(agent, depth=1)

    assert (explored.status, explored.findings) == (3, [])
    assert "the world may have ignored the key" in explored.problems[0]


@pytest.mark.parametrize("code", ["world_unavailable", "world_did_not_answer"])
def test_a_crash_while_the_harness_or_the_world_failed_is_no_finding(code):
    def agent(call):
        if call.scenario.faults:
            call.facts["notices"] = [{"code": code, "detail": "it died"}] * (code == "world_unavailable")
        if call.scenario.faults and code == "world_did_not_answer":
            call("notify", text="hi")
            call.rows[0] = call.rows[0].model_copy(update={"outcome": Outcome.UNKNOWN, "status": 502, "fault": None})
        return reads_an_error_as_data(call)

    explored = Explored(agent, budget=30)

    assert (explored.status, explored.findings) == (3, [])
    assert code in explored.problems[0]
