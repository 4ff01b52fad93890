from base64 import b64encode
from random import Random

from door.matching import conditions
from door.matching.plain import PlainValues
from door.matching.tree import Tree
from door.rules.reading import Reading, UnsureError

NAMES = ["amount", "order_id", "id", "orderId", "order_ids", "Amount", "order.id", "note", "value", "params", "a[b]"]
TEXTS = [
    *("", "1043", "#1043", "ORD-1043", "main", "MAIN.", "arrived damaged", "order id 1043", "Orders-ID 7, amount 900"),
    *("amount=900", "amount: 900", "/orders/1043", "f(1043)", "amount%3D900", '{"amount": 900}', "a\nmain"),
    *("[redacted]", b64encode(b"amount=900 order_id=1043").decode()),
]
VALUES = [*TEXTS, 0, 59, 900, 1043, 59.5, True, False, None, [1043], {"amount": 900}]
TESTS = [1043, "main", True, {"not": "main"}, {"min": 100}, {"max": 500}, {"matches": ".*main"}, {"glob": "m*"}]
TESTS += [{"present": True}, {"present": False}, {"empty": False}, {"in": [7, 900]}, {"is": [1043]}]


def _answers(request, table):
    reading, parsed = Reading(request), conditions.parse(table)
    try:
        values = [reading.value(name) for name in table]
    except UnsureError as error:
        values = str(error)
    return reading.is_about(parsed), reading.meets(parsed), values


def test_the_short_way_for_plain_calls_answers_as_the_whole_search_does(monkeypatch):
    dice, cases = Random(1), []
    for _ in range(2500):
        arguments = {name: dice.choice(VALUES) for name in dice.sample(NAMES, dice.randint(1, 3))}
        table = {dice.choice([*arguments, "amount"]): dice.choice(TESTS) for _ in range(dice.randint(1, 2))}
        unnamed = dice.choice([(), (), (), (), ["amount=900"], [None], None])
        cases.append((Tree(arguments, dice.choice([(), (), (), ["amount"]]), unnamed), table))
    quick = [_answers(*case) for case in cases]
    assert sum(PlainValues(request).get((next(iter(table)),)) is not None for request, table in cases) > 100

    monkeypatch.setattr(PlainValues, "get", lambda *_: None)

    for (request, table), answers in zip(cases, quick, strict=True):
        assert answers == _answers(request, table), (request.root, table)
