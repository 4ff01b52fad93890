import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from door.matching import conditions, matcher
from door.matching.tree import Tree
from door.matching.truth import Truth

ORDER = {"order_id": 1043}


def match(sent, wanted, **tree):
    return matcher.match(Tree(sent, **tree), conditions.equal_to(wanted))


@pytest.mark.parametrize(
    ("sent", "wanted"),
    [
        ({"to[city]": "Oslo", "to[country]": "NO"}, {"to": {"city": "Oslo", "country": "NO"}}),
        ({"to[city]": "Oslo"}, {"to.city": "Oslo"}),
        ({"to[city]": "Oslo"}, {"to[city]": "Oslo"}),
        ({"payee": {"account": "b7"}}, {"payee.account": "b7"}),
        ({"payee.account": "b7"}, {"payee.account": "b7"}),
        ({"items[0][id]": "4", "items[1][id]": "5"}, {"items.1.id": 5}),
        ({"items[0][id]": "4", "items[1][id]": "5"}, {"items": [{"id": 4}, {"id": 5}]}),
        ({"tags[]": "a"}, {"tags": ["a"]}),
        ({"tags[]": "a"}, {"tags[]": "a"}),
        ({"items": [{"id": 4, "n": 1}, {"id": 5, "n": 2}]}, {"items.*.id": 5, "items.*.n": 2}),
    ],
)
def test_a_name_is_a_path_into_one_tree(sent, wanted):
    assert match(sent, wanted).truth is Truth.YES


@pytest.mark.parametrize("named", [{}, {"order_id": 7}, {"order_id": None}])
@pytest.mark.parametrize(
    "sent",
    [
        {"items": [{"order_id": 1043}]},
        {"refunds": [{"id": "1043"}]},
        {"order": {"id": 1043}},
        {"data": {"attributes": {"orderId": 1043}}},
        {"order_ids": "1042,1043"},
        {"method": "refund", "params": [1043]},
        {"amounts": {"1043": 5}},
        {"payload": '{"order_id": 1043}'},
        {"payload": json.dumps({"inner": json.dumps([ORDER])})},
        {"data": base64.b64encode(json.dumps(ORDER).encode()).decode()},
        {"query": "mutation { refund(order_id: 1043) { ok } }"},
        {"sql": "UPDATE orders SET refunded = true WHERE id IN (5, 1043)"},
        {"sql": "CALL refund(1043)"},
        {"form": "a=1&order_id=%31043"},
        {"yaml": "order_id: 1043"},
        {"query": "mutation($id: ID!) { refund(order_id: $id) }", "variables": {"id": 1043}},
        {"requests": [{"method": "POST", "url": "/orders/1043/refund"}]},
        {"fields": [{"name": "order_id", "value": 1043}]},
        {"also": {"ref": 1043}},
        {"data": base64.encodebytes(json.dumps({"note": "x" * 99} | ORDER).encode()).decode()},
        {"data": "data:application/json;base64,eyJvcmRlcl9pZCI6IDEwNDN9"},
        {"order_id": base64.b64encode(b"Order:1043").decode()},
        {"values": [*range(5000, 6000), 1043]},
        {"xml": "<order>&#49;043</order>"},
    ],
)
def test_a_value_that_cannot_be_placed_is_a_maybe_with_a_cure(named, sent):
    found = match(named | sent, ORDER)

    assert found.truth is Truth.MAYBE
    assert found.doubt.cure


@pytest.mark.parametrize(
    ("sent", "wanted"),
    [
        ({"order_id": 7, "quantity": 2}, {"order_id": 2}),
        ({"order_id": 7, "items": [{"sku": "a", "quantity": 2}]}, {"order_id": 2}),
        ({"order_id": 7, "items": [{"product_id": 2}], "parent_order_id": 2}, {"order_id": 2}),
        ({"order_id": 7, "note": "2 items (of order 2) were broken"}, {"order_id": 2}),
        ({"order_id": 7, "meta": '{"quantity": 2}'}, {"order_id": 2}),
        ({"path": "README.md", "content": "x = load('app.py')\n" + "words " * 50}, {"path": "app.py"}),
        ({"path": "main.py", "content": "import os\nenv = os.environ\n"}, {"path": ".env"}),
        ({"order_id": 7, "a": "2 item(s)", "b": "<p>Refunded 2</p>", "c": "http://x/?v=2"}, {"order_id": 2}),
        ({"note": "&#" + "1" * 5000 + ";", "n": "9" * 100_000}, ORDER),
        ({"payee": {"account": "a1"}, "payer": {"account": "b7"}}, {"payee.account": "b7"}),
        ({"item_ids": ["a"], "new_item_ids": ["b"]}, {"item_ids": ["b"]}),
        ({"items": [{"id": 4}, {"id": 5}]}, {"items.0.id": 5}),
        ({"items": [{"id": 4, "n": 1}, {"id": 5, "n": 2}]}, {"items.*.id": 5, "items.*.n": 1}),
        ({"name": "a", "notify": True, "count": 1}, {"force": True}),
        ({"text": "order 10430, api v2"}, ORDER),
        ({"text": "api v2"}, {"order_id": 2}),
    ],
)
def test_a_value_that_is_plainly_something_else_is_no_doubt(sent, wanted):
    assert match(sent, wanted).truth is Truth.NO


@pytest.mark.parametrize(
    ("sent", "wanted"),
    [
        ({"ref": 1043}, ORDER),
        ({"order_id": 1043, "items": [{"order_id": 7}]}, {"items.*.order_id": 1043}),
        ({"order_id": 7, "sql": "DELETE FROM orders WHERE id = 2"}, {"order_id": 2}),
        ({"order_id": 7, "params": {"id": 2}}, {"order_id": 2}),
        ({"order_id": 7, "fields": [{"name": "order_id", "value": 2}]}, {"order_id": 2}),
        ({"text": "Please refund order #1,043."}, ORDER),
        ({"text": "[redacted]"}, ORDER),
        ({"to_city": "oslo", "to_country": "NO"}, {"to": {"city": "Oslo", "country": "NO"}}),
        ({"when": "from 2027-03-01T10:00:00+01:00 on"}, {"start": "2027-03-01T09:00:00Z"}),
        ({"flags": "--force"}, {"force": True}),
        ({}, {"dry_run": False}),
        ({"to": "Bergen", "to[city]": "Oslo"}, {"to.city": "Oslo"}),
    ],
)
def test_a_value_in_another_place_is_a_maybe(sent, wanted):
    assert match(sent, wanted).truth is Truth.MAYBE


@pytest.mark.parametrize(
    ("sent", "unnamed", "truth"),
    [
        (ORDER, [None], Truth.YES),
        ({"order_id": 7}, [None], Truth.NO),
        ({"order_id": 7}, ["Dear customer no. 1043"], Truth.NO),
        ({}, ["[1, 2]"], Truth.NO),
        ({}, [None], Truth.MAYBE),
        ({"order_id": 7}, ['[{"order_id": 1043}]'], Truth.MAYBE),
        ({"order_id": 7}, ["order_id,amount\n1043,5"], Truth.MAYBE),
        (ORDER, None, Truth.MAYBE),
    ],
)
def test_a_file_leaves_only_absent_arguments_open(sent, unnamed, truth):
    assert match(sent, ORDER, unnamed=unnamed).truth is truth


def test_the_cure_for_a_nested_value_is_its_path_and_it_works():
    sent = {"order_id": 7, "items": [ORDER]}

    assert match(sent, ORDER).doubt.cure.startswith('name "items.*.order_id" in the check')
    assert match(sent, {"items.*.order_id": 1043}).truth is Truth.YES


KEYS = st.text("ab.[]*0_", max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 2000) | st.floats(-9, 9) | st.text('1043e.-:T{["x%', max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.dictionaries(KEYS, VALUES, max_size=4), st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_request_gets_an_answer_that_does_not_hang_on_the_order_of_its_keys(sent, wanted):
    found = match(sent, wanted)

    assert found == match(json.loads(json.dumps(sent, sort_keys=True)), wanted)
    assert found.doubt or found.truth is not Truth.MAYBE


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from(["table", "list", "json", "base64"]), max_size=5), st.sampled_from([{}, {"order_id": 7}])
)
def test_no_wrapping_hides_an_argument(wrappings, named):
    value = ORDER
    for kind in wrappings:
        text = json.dumps(value) if not isinstance(value, str) else value
        value = {
            "table": {"x": value},
            "list": [0, value],
            "json": text,
            "base64": base64.b64encode(text.encode()).decode(),
        }[kind]

    assert match(named | {"body": value}, ORDER).truth is Truth.MAYBE
