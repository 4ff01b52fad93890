import json

import pytest

from door.callers import Caller
from door.decision import Call
from door.messages import arguments, bodies
from door.messages.requests import Request
from sealing.config import contract as contracts

TOOLS = {
    "refund": {"route": "POST /refunds"},
    "read_file": {"route": "GET /files/{path}"},
    "write_file": {
        "route": "POST /files",
        "parameters": {"properties": {"path": {}, "content": {}, "options": {}, "more": {}}},
    },
}
CAP = {"tools": ["refund"], "require": {"amount": {"max": 500}}}


def judged(rule, line="POST /refunds", body=None, caller="agent", headers=()):
    contract = contracts.validate({"name": "t", "tools": TOOLS, "actors": {"a": {}}, "rules": [{"id": "r"} | rule]})
    method, target = line.split()
    data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    request = Request(method, *target.partition("?")[::2], headers, data)
    action = contract.resolve(None, method, request.path)
    call = Call(Caller.parse(caller), request, action, arguments.read(request, action.values, bodies.Body(data)))
    return contract.policy.judge(call, None)


def states(rule, *arguments, **options):
    """When it is enforced, and when it is observed."""
    rulings = [judged(rule | {"mode": mode}, *arguments, **options) for mode in ("enforce", "observe")]
    return tuple(ruling and ruling.states["r"].value for ruling in rulings)


KEPT, BROKEN, IN_DOUBT, UNJUDGED = ("kept",) * 2, ("refused", "broken"), ("refused", "in_doubt"), (None, None)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ({"amount": 500}, KEPT),
        ({"amount": "499.90", "note": "The amount was 900 at first.", "customer": {"id": 900}}, KEPT),
        ({"amount": 1, "items": [{"amount": 1}]}, KEPT),
        ({"amount": 500.01}, BROKEN),
        ({}, BROKEN),
        ({"amount": "9e2"}, IN_DOUBT),
        ({"amount": None}, IN_DOUBT),
        ({"amount": [1, 900]}, IN_DOUBT),
        ({"amount": True}, IN_DOUBT),
        ({"amount": 1, "Amount": 900}, IN_DOUBT),
        ({"amount": 1, "items": [{"amount": 900}]}, IN_DOUBT),
        ({"amount": 1, "payload": '{"amount": 900}'}, IN_DOUBT),
        ({"amount": 1, "query": "mutation { refund(amount: 900) }"}, IN_DOUBT),
        ({"data": {"amount": 1}}, IN_DOUBT),
        (b'{"amount": 900, "amount": 1}', IN_DOUBT),
        (b"\xff\xfe{\x00", IN_DOUBT),
    ],
)
def test_a_requirement_is_kept_only_if_it_surely_holds_and_broken_only_if_it_surely_does_not(body, wanted):
    assert states(CAP, body=body) == wanted


def test_an_argument_that_is_given_twice_is_not_read():
    assert states(CAP, "POST /refunds?amount=900", {"amount": 1}) == IN_DOUBT


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ({"amount": 99}, UNJUDGED),
        ({"amount": 100}, BROKEN),
        ({}, IN_DOUBT),
        ({"amount": None}, IN_DOUBT),
        ({"amount": ""}, IN_DOUBT),
        ({"amount": 1, "items": [{"amount": 900}]}, IN_DOUBT),
        ({"reason": "late"}, KEPT),
    ],
)
def test_a_rule_applies_unless_its_where_is_surely_false(body, wanted):
    rule = {"tools": ["refund"], "where": {"amount": {"min": 100}}, "require": {"reason": {"in": ["late", "lost"]}}}

    assert states(rule, body=body) == wanted


@pytest.mark.parametrize(("items", "wanted"), [([1, 2], KEPT), ([1, 900], BROKEN), ([], BROKEN), ([1, "x"], IN_DOUBT)])
def test_a_requirement_with_a_star_wants_every_item(items, wanted):
    rule = {"tools": ["refund"], "require": {"items.*.price": {"max": 500}}}

    assert states(rule, body={"items": [{"price": price} for price in items]}) == wanted


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ({"to": ["a@x.test", "b@x.test"]}, KEPT),
        ({"to": {"first": "a@x.test"}}, KEPT),
        ({"to": ["a@x.test", "b@y.test"]}, BROKEN),
        ({"to": ["a@x.test"], "To": ["b@y.test"]}, IN_DOUBT),
        ({"to": ["a@x.test"], "draft": {"to": ["b@y.test"]}}, IN_DOUBT),
    ],
)
def test_a_requirement_may_be_about_a_list_of_plain_values(body, wanted):
    assert states({"tools": ["refund"], "require": {"to.*": {"matches": "[a-z]+@x.test"}}}, body=body) == wanted


@pytest.mark.parametrize(("branch", "wanted"), [("dev", KEPT), ("main", BROKEN), (None, IN_DOUBT), ("", IN_DOUBT)])
def test_a_blank_is_not_surely_another_value_than_the_default(branch, wanted):
    only_main = {"tools": ["refund"], "where": {"branch": {"not": "dev"}}, "at_most": {"calls": 0}}

    assert states({"tools": ["refund"], "require": {"branch": {"not": "main"}}}, body={"branch": branch}) == wanted
    assert states(only_main, body={"branch": branch}) == (UNJUDGED if wanted == KEPT else wanted)


@pytest.mark.parametrize(
    ("sql", "wanted"), [("select\n1", UNJUDGED), ("drop table a", BROKEN), ("select 1;\ndrop table a", IN_DOUBT)]
)
def test_a_line_break_does_not_take_a_call_out_of_a_pattern(sql, wanted):
    rule = {"tools": ["refund"], "where": {"sql": {"matches": ".*drop.*"}}, "at_most": {"calls": 0}}

    assert states(rule, body={"sql": sql}) == wanted


def test_a_call_that_only_may_be_forbidden_is_told_which_argument_to_give():
    rule = {"tools": ["refund"], "where": {"force": True, "repo": "web"}, "at_most": {"calls": 0}}
    forbidden = 'a call where force is true and repo is "web" is not allowed'

    assert judged(rule, body={"repo": "web", "force": True}).reasons == {"r": forbidden}
    assert judged(rule, body={"repo": "web"}).reasons == {
        "r": f"{forbidden}. It may be such a call. If it is not, give force once, as a plain value"
    }


def test_a_place_that_the_rule_names_is_no_rival_of_another():
    rule = {"tools": ["refund"], "require": {"amount": {"min": 10}, "items.*.amount": {"min": 0}}}

    assert states(rule, body={"amount": 10, "items": [{"amount": 5}, {"amount": 5}]}) == KEPT


@pytest.mark.parametrize(
    ("more", "wanted"),
    [
        ({"content": 'path = "/etc"'}, KEPT),
        ({"content": '[{"path": "/etc"}]'}, KEPT),
        ({"options": {"path": "/etc"}}, KEPT),
        ({"more": [{"path": "/etc"}]}, IN_DOUBT),
        ({"script": 'path = "/etc"'}, IN_DOUBT),
        ({"path": "docs/../secrets"}, IN_DOUBT),
        ({"path": "src/a.md"}, BROKEN),
    ],
)
def test_what_is_inside_a_declared_argument_is_data_unless_it_may_be_a_batch(more, wanted):
    rule = {"tools": ["write_file"], "require": {"path": {"glob": "docs/**"}}}

    assert states(rule, "POST /files", {"path": "docs/a.md"} | more) == wanted


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("POST /refunds/", IN_DOUBT),
        ("POST //refunds", IN_DOUBT),
        ("POST /Refunds", IN_DOUBT),
        ("POST /v2/refunds", IN_DOUBT),
        ("GET /files/a?_method=POST", IN_DOUBT),
        ("GET /files/a;b", ("refused", None)),
        ("GET /status", UNJUDGED),
        ("GET /files/a", UNJUDGED),
    ],
)
def test_no_path_dodges_a_rule(line, wanted):
    assert states(CAP, line, {"amount": 1}) == wanted
    assert states(CAP, line, {"amount": 1}, "actor:a") == UNJUDGED


def test_an_undeclared_read_that_a_server_may_take_for_the_tool_does_not_dodge_its_rule():
    rule = {"tools": ["read_file"], "require": {"path": {"glob": "*.md"}}}

    assert [states(rule, f"GET {path}") for path in ("/files/keys/id.pem", "/status")] == [IN_DOUBT, UNJUDGED]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "this call has no order_id"),
        ({"order_id": [1, 2]}, "a list, a table or a long text"),
        ({"order_id": "1" * 2000}, "a list, a table or a long text"),
        ({"order_id": 1, "orderId": 2}, "another order_id in orderId"),
        ({"order_id": 1, "items": [{"order_id": 1}]}, "another order_id in items.*.order_id"),
    ],
)
def test_a_count_needs_one_plain_value(body, cause):
    ruling = judged({"tools": ["refund"], "at_most": {"calls": 1, "per": ["order_id"]}}, body=body)

    assert (ruling.states, ruling.claims) == ({"r": "refused"}, [])
    assert cause in ruling.reasons["r"]
