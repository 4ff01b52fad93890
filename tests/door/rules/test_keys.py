from itertools import product

import pytest

from door.matching.equality import equal
from door.matching.truth import Truth
from door.rules import keys
from door.rules.reading import UnsureError

IDS = [1043, 1043.0, "1043", "01043", "+1043", "1043.0", "0x413", "ORD-1043", "ord 1043", "INV-1043", "1043,7", 7, 104]
IDS += ["1790000000000000001", "1790000000000000002", "gid://shop/Order/1043", "MTA0Mw==", "a@x.test", "A@X.test"]
IDS += [True, "yes", "1.10", "1.1", 1.1, "docs/a", "docs/./a"]
TIMES = ["2027-03-01T09:00:00Z", "2027-03-01T10:00:00+01:00", "2027-03-01T10:00:00Z", "2027-03-01T10:00:00"]
TIMES += ["2027-03-01T11:00:00", "2027-03-01", "2027-03-02", "2027-03-09T09:00:00Z"]


def share(make, one, other):
    return not set(make("scope", one).looks).isdisjoint(make("scope", other).takes)


@pytest.mark.parametrize("values", [IDS, TIMES])
def test_counters_are_shared_as_the_matcher_compares(values):
    for one, other in product(values, repeat=2):
        truth = max(equal(one, other), equal(other, one))
        assert share(keys.of_alike, [one], [other]) or not truth, (one, other)
        assert truth is Truth.YES or not share(keys.of_equal, [one], [other]), (one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["ORD-2027-001"], ["ORD-2027-002"]),
        (["1790000000000000001"], ["1790000000000000002"]),
        (["7f3a1c20-0000-4000-8000-000000000001"], ["7f3a1c20-0000-4000-8000-000000000002"]),
        (["2027-03-01T09:00:00Z"], ["2027-03-01T10:00:00Z"]),
        (["2027-03-01T09:00:00"], ["2027-03-01T10:00:00"]),
        (["a", 1], ["a", 2]),
        ([1, 2], [2, 1]),
    ],
)
def test_plainly_different_values_have_counts_of_their_own(one, other):
    assert not share(keys.of_alike, one, other)


@pytest.mark.parametrize(("one", "other"), [(1043, "1043"), ({"a": [1.0]}, {"a": ["1"]}), (TIMES[0], TIMES[1])])
def test_an_approval_holds_for_another_spelling_of_the_same_value(one, other):
    assert share(keys.of_equal, [one], [other])


def test_values_with_too_many_readings_are_not_counted():
    with pytest.raises(UnsureError, match="too many ways"):
        keys.of_alike("scope", [",".join(map(str, range(100)))] * 2)
