import pytest

from door.matching import conditions
from door.matching.truth import Truth

NO, MAYBE, YES = Truth


def hold(table, value, items=min):
    return conditions.hold(conditions.parse(table), value, items=items, absent=MAYBE)


@pytest.mark.parametrize(
    ("condition", "yes", "no", "maybe"),
    [
        ("web", "web", "app", "WEB"),
        ({"is": [1, 2]}, ["1", 2], [1, 3], [2, 1]),
        ({"not": "web"}, "app", "web", "Web "),
        ({"in": [1, 2]}, "2", 3, "02"),
        ({"not_in": [1, 2]}, 3, 1.0, [1]),
        ({"any_order": [1, 2, 2]}, [2, 1, 2], [1, 1, 2], ["01", 2, 2]),
        ({"min": 1, "max": 500}, "500.00", 500.01, "5e2"),
        ({"max": "1790000000000000001"}, "1790000000000000001", "1790000000000000002", True),
        ({"glob": "docs/**"}, "docs/a/b.md", "src/docs/a", "docs/../src/a"),
        ({"glob": "**/*.md"}, "a.md", "a_md", "A.MD"),
        ({"glob": "a/*"}, "a/b", "a/b/c", "a/%62"),
        ({"matches": "a+|b"}, "aa", "ab", 7),
        ({"matches": r"(\w+\s?)+\."}, "a b.", "word " * 10_000 + "!", "[redacted]"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_each_condition_is_true_false_or_in_doubt(condition, yes, no, maybe):
    assert [hold({"a": condition}, {"a": value}) for value in (yes, no, maybe)] == [YES, NO, MAYBE]
    assert hold({"a": condition}, {}) is MAYBE


def test_only_present_and_empty_are_sure_of_an_absent_value():
    values = ({"a": {"b": 0}}, {"a": 1}, {"a": {"b": None}})

    assert [hold({"a.b": {"present": True}}, value) for value in values] == [YES, NO, MAYBE]
    assert [hold({"a.b": {"present": False}}, value) for value in values] == [NO, YES, MAYBE]
    assert [hold({"a.b": {"empty": True}}, value) for value in values] == [NO, YES, YES]


@pytest.mark.parametrize(
    ("items", "some", "every"),
    [
        ([{"id": 1, "n": 5}], YES, YES),
        ([{"id": 1, "n": 5}, {"id": 2, "n": 5}], YES, NO),
        ([{"id": 1, "n": 9}, {"id": 2, "n": 5}], NO, NO),
        ([], NO, NO),
    ],
)
def test_keys_that_share_a_star_test_the_same_item(items, some, every):
    table = {"items.*.id": 1, "items.*.n": {"max": 5}}

    assert (hold(table, {"items": items}, max), hold(table, {"items": items}, min)) == (some, every)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"ok": True}, 'a: `ok` is no condition. For a path, write "a.ok" in quotes'),
        ([1], "a: write { is = ... }"),
        ({"in": []}, "a: `in` takes a list of values"),
        ({"max": "many"}, "a: `max` takes a number"),
        ({"matches": "(?=a)"}, "a: is not a regular expression: look-around"),
        ({"matches": "a)|(b"}, "a: is not a regular expression"),
    ],
)
def test_a_wrong_condition_says_how_to_write_it(condition, message):
    with pytest.raises(ValueError, match=r"^a: ") as raised:
        conditions.parse({"a": condition})

    assert str(raised.value).startswith(message)
