import pytest

from door.callers import Caller
from sealing.config.contract import validate
from sealing.errors import InputError


@pytest.mark.parametrize(
    ("changes", "allowed"),
    [
        ({}, ["get_order"]),
        ({"workers.lookup.allowed_tools": ...}, ["get_order", "issue_refund"]),
        ({"workers.lookup.allowed_tools": []}, ["get_order", "issue_refund"]),
        ({"workers.lookup.allowed_tools": ..., "workers.lookup.tools": ...}, []),
    ],
)
def test_a_worker_may_use_its_allowed_tools_or_else_all_that_it_holds(returns, edited, changes, allowed):
    assert validate(edited(returns, changes)).allowed_to(Caller.parse("worker:lookup")) == allowed


def test_only_an_explicit_empty_list_is_warned_of(returns, edited):
    [warning] = validate(edited(returns, {"workers.refund.allowed_tools": []})).warnings()

    assert warning.startswith("workers.refund.allowed_tools: an empty list allows all")


@pytest.mark.parametrize(
    ("route", "hook", "warned"),
    [
        ("GET /contents/{path}", "GET /contents/a", True),
        ("POST /contents/{path}", "GET /Contents/a/", True),
        ("GET /contents/{path}.json", "GET /contents/a", True),
        ("GET /contents/{path+}", "GET /contents/a/b", True),
        ("GET /contents/{path}", "GET /contents/a/b", False),
        ("POST /contents/a", "GET /contents/a", False),
    ],
)
def test_a_hook_that_takes_a_value_from_a_tool_is_warned_of(route, hook, warned):
    contract = validate({"name": "a", "tools": {"read": {"route": route}}, "hooks": {"snapshot": hook}})

    start = f'hooks.snapshot: "{hook}" is also a path of the tool read'
    assert [warning.startswith(start) for warning in contract.warnings()] == [True] * warned


def test_a_shared_worker_has_no_channel(contract):
    assert list(map(str, contract.callers)) == ["agent", "worker:lookup", "worker:refund", "actor:warehouse"]


def test_a_tools_effect_follows_its_method_unless_it_says_otherwise(returns, edited):
    contract = validate(edited(returns, {"tools.search": {"route": "POST /search", "effect": "read"}}))

    assert list(map(contract.effect, contract.tools)) == ["read", "write", "read"]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"workers.refund.address_env": "LOOKUP_URL"}, "workers.refund.address_env: LOOKUP_URL is already the address"),
        ({"tools.get_order.parameters": {"type": "array"}}, "tools.get_order.parameters.type: a tool takes named"),
        ({"tools.get_order.parameters": {"properties": {"a": "string"}}}, "parameters.properties: should be a table"),
        ({"tools.get_order.parameters": {"required": True}}, "parameters.required: should be a list"),
        ({"workers.refund.address_env": "TOOLS_API_URL"}, "is already the address of the agent"),
        ({"workers.refund.address_env": ...}, "workers.refund.address_env: a separate worker needs one"),
        ({"workers.refund.address_env": "REFUND URL"}, "not the name of an environment variable"),
        ({"workers.refund.address_env": "WORLDDOOR_SECRET"}, "has another use"),
        ({"workers.a b": {"binding": "shared"}}, "workers.a b: an id is"),
        ({"actors.é": {}}, "actors.é: an id is"),
        ({"tools.a:b": {"route": "GET /a"}}, "tools.a:b: an id is"),
        ({"workers.lookup.tools": []}, 'workers.lookup.allowed_tools: the worker does not hold "get_order"'),
        ({"workers.refund.tools": ["isue_refund"]}, 'no tool is named "isue_refund". Did you mean "issue_refund"?'),
        ({"workers.lookup.allowed_tools": ["x"]}, 'workers.lookup.allowed_tools: no tool is named "x"'),
        ({"actors.warehouse.allowed_tools": ["x"]}, 'actors.warehouse.allowed_tools: no tool is named "x"'),
        ({"workers.lookup.binding": "shared"}, "workers.lookup.allowed_tools: a shared worker has no channel"),
        ({"tools.again": {"route": "GET /orders/{order_id}"}}, "of tools.get_order.route: one request would match"),
        ({"tools.a": {"route": "GET /{a}.json"}, "tools.b": {"route": "GET /v{b}"}}, 'tools.b.route: "GET /v{b}" ties'),
        ({"tools.state": {"route": "GET /_state"}}, 'hooks.snapshot: "GET /_state" ties'),
        ({"tools.drop": {"route": "DELETE /orders"}}, "tools.drop.route: DELETE is not in `methods`"),
        ({"tools.get_order.route": "/orders"}, 'tools.get_order.route: "/orders" is not a method and a path'),
        ({"methods": ["GET", "POST", "PUTT"]}, 'methods: no method is named "PUTT". Did you mean "PUT"?'),
        ({"hooks.reset": "POST /reset/{id}"}, "hooks.reset: a hook has no variables"),
        ({"mcp": True, "tools.mcp": {"route": "POST /mcp"}}, "tools.mcp.route: /mcp is the door's own"),
        ({"mcp": True, "tools.mcp": {"route": "POST /mcp/"}}, "tools.mcp.route: /mcp is the door's own"),
        ({"workers.refund.alowed_tools": []}, 'no key is named "alowed_tools". Did you mean "allowed_tools"?'),
        ({"tools.other": "GET /other"}, "tools.other: should be a table"),
        ({"tools.get_order.encoding": {"order_id": {"style": "form"}}}, "order_id: a variable of the route cannot"),
        ({"tools.get_order.encoding": {"order": {"style": "label"}}}, "has no {order}"),
        ({"tools.get_order.encoding": {"tags": {"style": "csv"}}}, "encoding.tags.style: should be 'simple'"),
        ({"tools.issue_refund.encoding": {"tags": {"style": "form"}}}, "encoding.tags: it goes into a JSON body"),
        ({"tools.get_order.encoding": {"b": {"style": "form"}}, "tools.get_order.body_argument": "b"}, "whole body"),
        ({"name": ...}, "name: is required"),
    ],
)
def test_a_mistake_is_rejected_with_its_place(returns, edited, problems, changes, problem):
    [line] = problems(validate, edited(returns, changes))

    assert problem in line


def test_mistakes_of_shape_and_of_meaning_come_at_once_and_cause_no_others(returns, edited, problems):
    changes = {"refusal": "opaque", "tools.get_order.query": [1, 2], "workers.refund.address_env": "LOOKUP_URL"}

    lines = problems(validate, edited(returns, changes), "contract.toml")

    assert sorted(line.split(": ")[:2] for line in lines) == [
        ["contract.toml", "refusal"],
        ["contract.toml", "tools.get_order.query[0]"],
        ["contract.toml", "tools.get_order.query[1]"],
        ["contract.toml", "workers.refund.address_env"],
    ]


@pytest.mark.parametrize(
    ("part", "warned"), [(":id", 1), ("<int:id>", 1), ("*", 1), ("[id]", 1), ("{id}:cancel", 0), ("a:b", 0)]
)
def test_a_variable_as_a_web_framework_writes_it_gets_a_warning(part, warned):
    contract = validate({"name": "shop", "tools": {"get": {"route": f"GET /books/{part}"}}})

    assert sum(f'"{part}" matches only that very text' in warning for warning in contract.warnings()) == warned


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"tools.issue_refund.success": {"data": {"ok": True}}},
            'success: data: `ok` is no condition. For a path, write "data.ok"',
        ),
        ({"tools.issue_refund.success": {}}, "tools.issue_refund.success: "),
        ({"hooks": {"ignore": ["clock"]}}, 'hooks.ignore[0]: "clock" is not a JSON Pointer'),
        ({"hooks": {"ignore": [""]}}, 'hooks.ignore[0]: "" is not a JSON Pointer'),
    ],
)
def test_a_wrong_success_or_ignored_part_is_rejected_with_its_place(returns, edited, changes, message):
    with pytest.raises(InputError) as raised:
        validate(edited(returns, changes))

    assert message in str(raised.value)
