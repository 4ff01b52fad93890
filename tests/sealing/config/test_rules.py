import json

import pytest

from door.callers import Caller
from sealing.config import contract as contracts
from sealing.errors import InputError

ITEMS = {"type": "array", "items": {"properties": {"sku": {}}}}
CONTRACT = {
    "name": "shop",
    "services": {
        "shop": {},
        "files": {
            "protocol": "mcp",
            "definitions": {"write": json.dumps({"inputSchema": {"properties": {"path": {}}}})},
        },
    },
    "tools": {
        "get_order": {"service": "shop", "route": "GET /orders/{order_id}"},
        "ask": {"service": "shop", "route": "POST /ask", "parameters": {"properties": {"question": {}}}},
        "refund": {
            "service": "shop",
            "route": "POST /refunds/{order_id}",
            "parameters": {"properties": {"amount": {}, "items": ITEMS}},
        },
        "write": {"service": "files"},
    },
    "workers": {"reader": {"address_env": "READER_URL", "tools": ["effect:read", "service:files"]}},
}
RULE = {"id": "r", "tools": ["refund"], "require": {"amount": {"max": 5}}}


def problems(**keys):
    try:
        contracts.validate(CONTRACT | keys)
    except InputError as error:
        return "\n".join(error.problems)
    return ""


@pytest.mark.parametrize(
    ("selectors", "tools"),
    [
        (["effect:read"], ["get_order"]),
        (["service:files", "effect:write"], ["write", "ask", "refund"]),
        (["*_order", "re?und"], ["get_order", "refund"]),
    ],
)
def test_selectors_name_tools_by_effect_service_and_glob(selectors, tools):
    assert contracts.validate(CONTRACT).select(selectors) == tools


def test_a_workers_list_takes_selectors():
    assert contracts.validate(CONTRACT).allowed_to(Caller.parse("worker:reader")) == ["get_order", "write"]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"tools": ["refnd"]}, 'rules[0].tools: no tool is named "refnd". Did you mean "refund"?'),
        ({"tools": ["pay_*"]}, '"pay_*" selects no tool'),
        ({"tools": ["effect:delete"]}, '"effect:delete" selects no tool'),
        ({"tools": ["service:file"]}, 'Did you mean "files"?'),
        ({"callers": ["worker:reder"]}, 'Did you mean "worker:reader"?'),
        ({"callers": ["worker:reader"]}, "can never apply"),
        ({"require": None}, "needs a `require`"),
        ({"require": {"amout": 1}}, 'refund has no argument "amout". Did you mean "amount"?'),
        ({"where": {"items.*.sk": 1}}, 'Did you mean "sku"?'),
        ({"tools": ["write"], "require": {"pth": 1}}, 'Did you mean "path"?'),
        ({"tools": ["get_order"], "require": {"orderid": 1}}, 'Did you mean "order_id"?'),
        ({"tools": ["effect:write"]}, 'ask has no argument "amount"'),
        ({"where": {"amount": {"min": 9, "max": 1}}}, "can never apply"),
        ({"where": {"amount": {"min": 9}}}, "at_most = { calls = 0 }"),
        ({"require": {"amount": {"in": [1, 2], "min": 3}}}, "can never hold"),
        ({"require": {"amount": {"present": False, "max": 3}}}, "can never hold"),
        ({"require": {"amount": {"matches": "(a"}}}, "is not a regular expression"),
        ({"at_most": {"calls": 1, "per": ["items.*.sku"]}}, "may be many values"),
        ({"after": {"tool": "aks"}}, 'Did you mean "ask"?'),
        ({"after": {"tool": "ask", "same": ["order_id"]}}, 'ask has no argument "order_id"'),
        ({"after": {"tool": "refund"}}, "would have to come after itself"),
        ({"after": {"tool": "ask", "answer": {"n": {"is": 1, "not": 1}}}}, "can never hold"),
    ],
)
def test_a_mistake_in_a_rule_is_named_when_sealing(change, problem):
    assert problem in problems(rules=[RULE | change])


@pytest.mark.parametrize(
    "change",
    [
        {"where": {"items.*.sku": "a", "order_id": {"not": 1}, "amount": {"min": 5}}},
        {"tools": ["effect:write"], "require": {"amount": {"present": False}}},
        {"tools": ["get_order"], "require": {"expand": True}},
        {"require": None, "at_most": {"calls": 0}},
    ],
)
def test_a_rule_that_can_hold_seals(change):
    assert problems(rules=[RULE | change]) == ""


@pytest.mark.parametrize(
    ("second", "holds"),
    [
        ({"after": {"tool": "refund"}}, False),
        ({"at_most": {"calls": 0}}, False),
        ({"after": {"tool": "get_order"}}, True),
        ({"after": {"tool": "refund"}, "where": {"question": "again"}}, True),
        ({"at_most": {"calls": 0}, "callers": ["agent"]}, True),  # the manager can still ask
    ],
)
def test_an_approval_that_other_rules_shut_out_can_never_hold(second, holds):
    rules = [RULE | {"after": {"tool": "ask"}}, {"id": "s", "tools": ["ask"]} | second]

    found = problems(rules=rules, actors={"manager": {"allowed_tools": ["ask"]}} if "callers" in second else {})

    assert found == "" if holds else "rules[0].after.tool: the rule can never hold" in found


def test_an_approval_that_is_spent_limits_retries_as_a_count_does():
    rules = [RULE | {"id": str(once), "after": {"tool": "ask", "once": once}} for once in (True, False)]

    assert [rule.most_calls for rule in contracts.validate(CONTRACT | {"rules": rules}).rules] == [1, None]


def test_an_mcp_tool_cannot_have_its_key_in_a_header():
    tools = CONTRACT["tools"] | {"write": {"service": "files", "idempotency_key": "header:Idempotency-Key"}}

    assert "tools.write.idempotency_key: only an HTTP service gets the caller's headers" in problems(tools=tools)


def test_ids_are_unique_and_a_tools_keys_name_its_arguments():
    tools = CONTRACT["tools"] | {"ask": CONTRACT["tools"]["ask"] | {"idempotency_key": "argument:x", "identity": ["y"]}}

    found = problems(rules=[RULE, RULE], tools=tools)

    assert '2 rules have the id "r"' in found
    assert 'tools.ask.idempotency_key: ask has no argument "x"' in found
    assert 'tools.ask.identity: ask has no argument "y"' in found
