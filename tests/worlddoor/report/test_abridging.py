import json

import pytest

from worlddoor.report.abridging import as_json

ROOM = 4000


def nested(depth, width):
    return {f"k{n}": nested(depth - 1, width) for n in range(width)} if depth else "x" * 100


def test_a_value_that_fits_is_whole():
    value = {"id": 1790000000000000002, "text": "é" * 3000, "items": [1, None, {"a": []}]}

    assert json.loads(as_json(value, ROOM)) == value


@pytest.mark.parametrize(
    "long", ["x" * 100_000, list(range(20_000)), [{"text": "x" * 9000}] * 50, nested(1, 5000), nested(5, 5)], ids=type
)
def test_the_keys_after_a_long_value_stay_whole(long):
    shown = as_json({"a": long, "note": "n" * 500, "z": {"b": long, "total": 59}}, ROOM)

    value = json.loads(shown)
    assert (value["note"], value["z"]["total"]) == ("n" * 500, 59)
    assert "[cut: " in json.dumps(value["a"])


def test_a_cut_says_how_much_is_gone():
    *items, mark = json.loads(as_json(list(range(20_000)), ROOM))

    assert items == list(range(len(items)))
    assert mark == f"… [cut: {20_000 - len(items):,} more items]"
