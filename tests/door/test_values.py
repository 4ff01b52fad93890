import pytest

from door import values


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (rb'{"a\u0000": "\ud800"}', {"a\ufffd": "\ufffd"}),
        (rb'"\ud83d\ude00"', "😀"),
        (b"[NaN, -Infinity, 1e400]", ["NaN", "-Infinity", "1e400"]),
        (b"[9007199254740991, 9007199254740992, 0.5]", [2**53 - 1, "9007199254740992", 0.5]),
        pytest.param(b"9" * 5000, "9" * 5000, id="5000 digits"),
    ],
)
def test_what_could_not_be_stored_or_signed_becomes_text(data, value):
    assert values.parse(data) == value


def test_values_from_python_are_cleaned_alike():
    assert values.clean({"a": [float("nan"), 2**53, True, None, "\0"]}) == {
        "a": ["nan", str(2**53), True, None, "\ufffd"]
    }


@pytest.mark.parametrize("depth", [values.MAX_DEPTH + 1, 100_000])
def test_deep_nesting_is_an_ordinary_error(depth):
    with pytest.raises(ValueError, match="nested more than"):
        values.parse(b"[" * depth + b"]" * depth)


def test_a_repeated_key_is_named_unless_the_last_may_win():
    data = b'{"a": 1, "b": 2, "b": 3}'

    assert values.parse(data, repeats=True) == {"a": 1, "b": 3}
    with pytest.raises(values.RepeatedKeyError, match='"b"'):
        values.parse(data)


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize("number", ["9007199254740992", "-1E+16", "1" + "0" * 30, "1.50e300", "NaN"])
def test_one_large_number_among_many_keeps_its_text(number, repeats):
    data = f'[{"[0.5]," * 100}{{"a": [{number}]}}]'.encode()

    assert values.parse(data, repeats=repeats) == [*[[0.5]] * 100, {"a": [number]}]


@pytest.mark.parametrize("innermost", ["[]", "{}"])
def test_the_deepest_clean_value_is_not_copied_and_one_deeper_is_refused(innermost):
    around = values.MAX_DEPTH - 1
    value = values.parse(("[" * around + innermost + "]" * around).encode(), repeats=True)

    assert values.clean(value) is value
    with pytest.raises(ValueError, match="nested more than"):
        values.clean([value])


@pytest.mark.parametrize("text", ["\0", "é\0", "\udfff"])
def test_a_key_is_cleaned_when_all_else_is_clean(text):
    assert values.clean([{"a": 1}, {text: 1}]) == [{"a": 1}, {text[:-1] + "\ufffd": 1}]
