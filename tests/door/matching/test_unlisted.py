import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from door.matching import conditions, matcher
from door.matching.tree import Tree
from door.matching.truth import Truth

BIG = {"amount": {"min": 100}}
ELSEWHERE = {"repo": {"not": "web"}}
SECRET = {"path": {"glob": "secrets/**"}}
OUTSIDER = {"to": {"matches": ".*@evil[.]test"}}


def match(sent, where, **tree):
    return matcher.match(Tree(sent, **tree), conditions.parse(where))


@pytest.mark.parametrize(
    ("where", "sent"),
    [
        (BIG, {"order_id": 1043}),
        (BIG, {"order_id": 1043, "amount": 59, "labels": [300]}),
        (BIG, {"amount": 59, "note": "Refund amount: $59.00. The order is 1043"}),
        (BIG, {"amount": 59, "amount_before": 300}),
        (BIG, {"amount": 59, "items": [{"amount": 59, "sku": 4711}]}),
        (BIG, {"items": [{"amount": 59}]}),
        (BIG, {"text": "The amount for order 1043 is on its way"}),
        (BIG, {"method": "refund", "params": ["late", 59]}),
        (ELSEWHERE, {"repo": "web", "title": "The repo is broken", "labels": ["bug"], "command": "make test"}),
        (ELSEWHERE, {"repo": "web", "body": "See https://git.test/api/repos/web/issues/4"}),
        (ELSEWHERE, {"channel": "dev", "text": "I filed it in the repo", "mentions": ["ana"]}),
        (ELSEWHERE, {"query": 'mutation { close(repo: "web") }', "repo": "web"}),
        (SECRET, {"path": "docs/a.py", "content": "path = join(a, b)  # never secrets/key"}),
        (SECRET, {"source": "docs/a", "destination": "docs/b"}),
        (OUTSIDER, {"to": "ana@shop.test", "text": "Do not write to bob@evil.test"}),
        ({"to": {"not": "ana"}}, {"total": 5, "token": "a", "text": "Go to bed"}),
        ({"to.*": {"not": "ana"}}, {"to": []}),
        ({"force": {"present": True}}, {"branch": "main", "message": "no need to force it"}),
    ],
)
def test_a_plain_call_that_does_not_meet_the_condition_is_no_doubt(where, sent):
    assert match(sent, where).truth is Truth.NO


@pytest.mark.parametrize(
    ("where", "sent"),
    [
        (BIG, {"amount": "lots"}),
        (BIG, {"amount": None}),
        (BIG, {"amount": [5, 500]}),
        (BIG, {"Amount": 500}),
        (BIG, {"amount_cents": 50}),
        (BIG, {"refundAmount": 500}),
        (BIG, {"amount": 5, "items": [{"amount": 500}]}),
        (BIG, {"amount": 5, "params": [500]}),
        (BIG, {"amount": 5, "payload": '{"amount": 500}'}),
        (BIG, {"amount": 5, "query": "mutation { refund(amount: 500) }"}),
        (BIG, {"amount": 5, "query": "mutation($a: Int) { refund(amount: $a) }", "variables": {"a": 500}}),
        (BIG, {"amount": 5, "fields": [{"name": "amount", "value": 500}]}),
        (BIG, {"query": "CALL refund(500)"}),
        (BIG, {"query": "INSERT INTO refunds (amount) VALUES (500)"}),
        (BIG, {"command": "refund 500"}),
        (BIG, {"xml": "<amount>500</amount>"}),
        (ELSEWHERE, {"repo": "WEB"}),
        (ELSEWHERE, {"repo": "web,api"}),
        (ELSEWHERE, {"repo": ["web", "api"]}),
        (ELSEWHERE, {"repository": "api"}),
        (ELSEWHERE, {"repo": "web", "repos": ["api"]}),
        (ELSEWHERE, {"repo": "web", "requests": [{"url": "/repos/api/issues"}]}),
        (ELSEWHERE, {"repo": "web", "sql": "DELETE FROM issues WHERE repo IN ('web', 'api')"}),
        (ELSEWHERE, {"method": "close", "params": ["api"]}),
        ({"order_id": {"not": 7}}, {"order_id": 7, "refunds": [{"id": 9}]}),
        (SECRET, {"path": "/secrets/key"}),
        (SECRET, {"path": "docs/../secrets/key"}),
        (SECRET, {"source": "secrets/key", "destination": "docs/b"}),
        (SECRET, {"source": "[redacted]"}),
        (SECRET, {"line": "rm -r secrets/key"}),
        (SECRET, {"path": "docs/a", "edits": [{"path": "secrets/key"}]}),
        (OUTSIDER, {"recipients": ["ana@shop.test", "bob@evil.test"]}),
        ({"to.*": OUTSIDER["to"]}, {"to": "bob@evil.test"}),
        ({"force": {"present": True}}, {"options": {"force": True}}),
    ],
)
def test_a_value_that_may_meet_it_in_another_place_or_spelling_is_a_maybe(where, sent):
    found = match(sent, where)

    assert found.truth is Truth.MAYBE
    assert found.doubt.cure


@pytest.mark.parametrize(
    ("where", "unnamed", "truth"),
    [
        (ELSEWHERE, ["/v2/projects/api", ["v2", "projects", "api"]], Truth.MAYBE),
        (BIG, ["/v2/pay/500", ["v2", "pay", "500"]], Truth.MAYBE),
        (BIG, ["order_id,amount\n1043,500"], Truth.MAYBE),
        (BIG, ['[{"amount": 500}]'], Truth.MAYBE),
        (BIG, [None], Truth.MAYBE),
        (SECRET, ["secrets/key", "hello"], Truth.MAYBE),
        (BIG, ['[{"amount": 5, "order_id": 1043}]'], Truth.NO),
        (ELSEWHERE, ["notes.txt", "Dear customer"], Truth.NO),
    ],
)
def test_an_absent_argument_may_be_in_a_part_that_has_no_name(where, unnamed, truth):
    assert match({}, where, unnamed=unnamed).truth is truth


def test_a_batch_may_count_once_for_each_item_that_meets_it():
    found = match({"items": [{"amount": 500}, {"amount": 5}, {"amount": 200}]}, {"items.*.amount": BIG["amount"]})

    assert (found.truth, found.most) == (Truth.YES, 2)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.sampled_from([(BIG, "amount", 5, 500), (ELSEWHERE, "repo", "web", "api"), (SECRET, "path", "a", "secrets/a")]),
    st.lists(st.sampled_from([lambda v: {"x": v}, lambda v: [v], json.dumps]), max_size=2),
    st.booleans(),
)
def test_no_wrapping_hides_a_value_that_meets_the_condition(case, wrappings, beside_a_harmless_one):
    where, name, harmless, forbidden = case
    value = {name: forbidden}
    for wrap in wrappings:
        value = wrap(value)

    assert match({"body": value} | ({name: harmless} if beside_a_harmless_one else {}), where).truth is Truth.MAYBE
