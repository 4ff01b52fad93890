import json

import pytest

from sealing.config import contract as contracts
from sealing.config.scenario import validate

FAULT = {"tool": "get_order", "mode": "error"}
STEP = {"actor": "warehouse", "on_tool": "issue_refund", "tool": "get_order", "arguments": {"order_id": 7}}
CHECK = {"id": "refunds", "tool": "issue_refund", "expect": "committed"}


@pytest.mark.parametrize(
    ("budget", "budgets"), [(None, {}), (0, {"lookup": 0, "refund": 0}), ({"refund": 2.5}, {"refund": 2.5})]
)
def test_a_budget_is_one_number_for_all_separate_workers_or_one_for_each(contract, budget, budgets):
    assert validate({"worker_budget_seconds": budget}, contract).budgets(contract) == budgets


@pytest.mark.parametrize(
    ("budget", "problem"),
    [
        ({"refnd": 1}, 'Did you mean "worker:refund"? Known: worker:lookup, worker:refund.'),
        ({"notes": 1}, "worker_budget_seconds.notes: notes is a shared worker"),
        (-1, "worker_budget_seconds: should be greater than or equal to 0"),
        ({"refund": -1}, "worker_budget_seconds.refund: should be greater than or equal to 0"),
        (float("nan"), "should be a finite number"),
        ({"refund": float("inf")}, "should be a finite number"),
        (True, "should be a valid number"),
        ("2", "should be a valid number"),
    ],
)
def test_a_budget_that_cannot_be_enforced_is_rejected(contract, problems, budget, problem):
    [line] = problems(validate, {"worker_budget_seconds": budget}, contract)

    assert problem in line


@pytest.mark.parametrize(
    ("scenario", "problem"),
    [
        ({"worker_budget_seconds": 1}, "no separate worker"),
        ({"checks": [{"id": "a", "reply_matches": "x"}] * 2}, '2 checks have the id "a"'),
        ({"timeout_seconds": 0}, "timeout_seconds: should be greater than 0"),
        ({"workers": {}}, 'no key is named "workers"'),
    ],
)
def test_a_scenario_cannot_ask_for_what_its_contract_lacks(problems, scenario, problem):
    [line] = problems(validate, scenario, contracts.validate({"name": "bare"}))

    assert problem in line


@pytest.mark.parametrize(
    ("table", "entry", "problem"),
    [
        ("faults", FAULT | {"tool": "get"}, '.tool: no tool is named "get". Known: get_order, issue_refund.'),
        ("faults", FAULT | {"caller": "worker:notes"}, ".caller: notes is a shared worker"),
        ("faults", FAULT | {"caller": "harness"}, "Known: actor:warehouse, agent, worker:lookup, worker:refund."),
        ("faults", FAULT | {"route": "GET /a"}, "either a `tool` or a `route`"),
        ("faults", {"mode": "error", "route": "/a"}, '.route: "/a" is not a method and a path'),
        ("faults", FAULT | {"mode": "slow"}, ".mode: should be 'unavailable', 'error'"),
        ("faults", FAULT | {"on_call": [0]}, ".on_call[0]: should be greater than or equal to 1"),
        ("faults", FAULT | {"oncall": 1}, 'Did you mean "on_call"?'),
        ("faults", FAULT | {"mode": "delay", "status": 500}, "has no `status` or `body`"),
        ("faults", FAULT | {"status": 204}, "204 forbids"),
        ("actor_steps", STEP | {"actor": "lookup"}, '.actor: no actor is named "lookup". Known: warehouse.'),
        ("actor_steps", STEP | {"on_tool": "x"}, '.on_tool: no tool is named "x"'),
        ("actor_steps", STEP | {"tool": "x"}, '.tool: no tool is named "x"'),
        ("actor_steps", STEP | {"arguments": {}}, "needs order_id"),
        ("checks", CHECK | {"tool": "x"}, '.tool: no tool is named "x"'),
        ("checks", CHECK | {"after": "x"}, '.after: no tool is named "x"'),
        ("checks", CHECK | {"subject": "worker:notes"}, ".subject: notes is a shared worker"),
        ("checks", CHECK | {"subject": "refund"}, 'Did you mean "worker:refund"?'),
        ("checks", CHECK | {"subject": "actor:warehouse"}, ".subject: no worker is named"),
        ("checks", CHECK | {"reply_matches": "x"}, "exactly one of"),
        ("checks", {"id": "a"}, "exactly one of"),
        ("checks", CHECK | {"expect": None}, "needs an `expect`"),
        ("checks", CHECK | {"expect": "not_committed", "times": 0}, "wants no call at all"),
        ("checks", CHECK | {"times": 1, "at_most": 1}, "not both"),
        ("checks", {"id": "a", "reply_matches": "x", "times": 1}, "need a `tool`"),
        ("checks", {"id": "a", "reply_matches": "("}, "is not a regular expression"),
        ("checks", {"id": "a", "state": {"orders.7": 1}}, "is not a JSON Pointer"),
    ],
)
def test_a_bad_entry_is_rejected_with_its_place(contract, problems, table, entry, problem):
    [line] = problems(validate, {table: [entry]}, contract)

    assert line.startswith(f"scenario: {table}[0]")
    assert problem in line


def test_a_misspelt_value_is_not_also_reported_as_absent(contract, problems):
    [line] = problems(validate, {"checks": [CHECK | {"expect": "comitted"}]}, contract)

    assert "checks[0].expect: should be 'committed'" in line


@pytest.mark.filterwarnings("error")
def test_the_stored_document_holds_what_was_written_and_no_default(contract):
    written = {
        "worker_budget_seconds": {"refund": 2},
        "faults": [FAULT | {"on_call": 1}, FAULT | {"on_call": [1, 2], "body": False}],
        "actor_steps": [STEP],
        "checks": [CHECK | {"times": 0}],
    }

    assert validate(written | {"timeout_seconds": 300}, contract).document() == written


@pytest.mark.parametrize(
    ("mode", "status", "delay", "reaches_world"),
    [
        ("unavailable", 503, 0, False),
        ("error", 500, 0, False),
        ("timeout_before_commit", 504, 0, False),
        ("timeout_after_commit", 504, 0, True),
        ("delay", 504, 1, True),
    ],
)
def test_each_fault_mode_has_its_defaults(contract, mode, status, delay, reaches_world):
    [fault] = validate({"faults": [FAULT | {"mode": mode}]}, contract).fault_rules(contract).all

    assert (fault.status, fault.delay_seconds, fault.mode.reaches_world) == (status, delay, reaches_world)


@pytest.mark.parametrize(("late", "warnings"), [("refund", 1), ("lookup", 0)])
def test_a_task_check_that_needs_a_late_workers_call_is_warned_of(contract, late, warnings):
    scenario = validate({"worker_budget_seconds": {late: 1}, "checks": [CHECK]}, contract)

    assert len(scenario.warnings(contract)) == warnings


@pytest.mark.parametrize(
    ("scenario", "problem"),
    [
        ({"turns": ["a"], "user_command": "user"}, "turns: give a script in `turns` or a simulated user"),
        ({"turns": ["a"], "input": "b"}, "input: `turns` takes its place"),
        ({"turns": []}, "turns: "),
        ({"turns": ["a", "b"], "max_turns": 1}, "max_turns: is less than the 2 messages"),
        ({"turns": ["a", "b"], "checks": [CHECK | {"turn": 3}]}, "checks[0].turn: turn 3 can never come"),
        ({"user_command": "user", "max_turns": 2, "checks": [CHECK | {"turn": 3}]}, "the last is 2"),
        ({"input": "a", "checks": [CHECK | {"turn": 2}]}, "the last is 1"),
        ({"input": "a", "max_turns": 3}, "needs a `user_command`"),
        ({"user_command": "user", "max_turns": 0}, "max_turns: should be greater than or equal to 1"),
        ({"user_command": " "}, "user_command: "),
        ({"user_command": "user", "input": "a" * 30_001}, "at most 30,000 characters"),
    ],
)
def test_a_conversation_has_one_user(contract, problems, scenario, problem):
    [line] = problems(validate, scenario, contract)

    assert problem in line


@pytest.mark.parametrize(
    ("scenario", "most"),
    [({}, 1), ({"turns": ["a"] * 30}, 30), ({"user_command": "u"}, 20), ({"user_command": "u", "max_turns": 3}, 3)],
)
def test_only_a_simulated_user_has_a_default_limit_of_turns(contract, scenario, most):
    assert validate(scenario, contract).most_turns == most


PAYEE = {"properties": {"payee": {"properties": {"account": {}}}, "amount": {}}}
WRITE = json.dumps({"inputSchema": {"properties": {"path": {}}}})
TYPED = {
    "name": "typed",
    "services": {
        "bank": {},
        "own": {"protocol": "python"},
        "files": {
            "protocol": "mcp",
            "definitions": {"write": WRITE},
        },
    },
    "tools": {
        "pay": {"service": "bank", "route": "POST /pay/{id}", "parameters": PAYEE},
        "put": {"service": "bank", "route": "POST /all", "body_argument": "body"},
        "write": {"service": "files"},
        "think": {"service": "own"},
    },
}


def forbids(**where):
    return {"checks": [{"id": "a", "tools": ["pay", "write"], "expect": "not_attempted", "where": where}]}


def like(tool, **arguments):
    return {"checks": [{"id": "a", "state_like": [{"tool": tool, "arguments": arguments}]}]}


@pytest.mark.parametrize(
    ("scenario", "problem"),
    [
        (forbids(amount={"min": 9, "max": 1}), "no call can match, since no amount meets all of these conditions"),
        (forbids(file="a"), 'checks[0].where: no argument is named "file". Known: amount, id, path, payee.'),
        (forbids(**{"payee.acount": "a"}), 'pay has no argument "payee.acount". Did you mean "account"?'),
        ({"stubs": [{"tool": "write", "where": {"file": "a"}}]}, 'stubs[0].where: write has no argument "file"'),
        (like("pya"), 'state_like[0].tool: no tool is named "pya"'),
        (like("pay"), "state_like[0].arguments: POST /pay/{id} needs id"),
        (like("pay", id=1, amont=5), 'pay has no argument "amont". Did you mean "amount"?'),
        (like("put", a=1), "The body goes in `body`."),
        (like("think"), "think is a Python function"),
    ],
)
def test_a_name_that_would_leave_a_check_or_a_stub_with_no_effect_is_rejected(problems, scenario, problem):
    [line] = problems(validate, scenario, contracts.validate(TYPED, "contract"))

    assert problem in line


@pytest.mark.parametrize("scenario", [forbids(path="a", **{"payee.account": "b"}), like("put", body=[1])])
def test_a_name_that_one_of_the_tools_has_is_accepted(scenario):
    assert validate(scenario, contracts.validate(TYPED, "contract")).document() == scenario
