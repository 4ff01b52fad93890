import json
import random
import struct
from enum import IntEnum, StrEnum
from pathlib import Path

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from sealing.crypto.canonical import canonical, joined

SAFE = 2**53 - 1
# Private-use and astral characters are in one order as code points, and in the other as UTF-16.
TEXTS = st.text(
    st.sampled_from('aZ1/"\\\0\b\n\x1f\x7f\x80é\u2028\ud7ff\ue000\ufb33\uffff\U00010000😀\U0010ffff'), max_size=3
)
SCALARS = st.none() | st.booleans() | st.integers(-SAFE, SAFE) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(SCALARS | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=10)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.dictionaries(TEXTS, VALUES, max_size=5))
def test_the_bytes_are_those_of_the_reference(value):
    assert canonical(value) == rfc8785.dumps(value)
    assert joined({key: canonical(member) for key, member in value.items()}) == rfc8785.dumps(value)


def test_so_are_those_of_floats_of_every_size():
    dice = random.Random(8785)
    edges = [float(f"{digits}e{power}") for digits in ("1", "1.5", "9.999999999999999") for power in range(-324, 308)]
    any_bits = [struct.unpack("d", dice.randbytes(8))[0] for _ in range(5000)]
    everyday = [round(dice.random() * 10 ** dice.randint(-8, 22), dice.randint(0, 20)) for _ in range(5000)]
    floats = [sign * each for each in (0.0, 2.0**53, *edges, *any_bits, *everyday) if each == each for sign in (1, -1)]

    assert canonical(floats).split(b",") == rfc8785.dumps(floats).split(b",")


def test_so_are_those_of_every_character():
    text = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))

    assert canonical({text: text}) == rfc8785.dumps({text: text})


def test_keys_are_in_the_order_of_utf_16():
    assert canonical({"\ue000": -0.0, "😀": 1e21, "a": 1e-7}) == '{"a":1e-7,"😀":1e+21,"\ue000":0}'.encode()


def test_so_are_those_of_a_released_bundle():
    folder = Path(__file__).parents[2] / "formats/v1/bundle"
    rows, result = (
        (folder / "actions.jsonl").read_bytes().splitlines(),
        json.loads((folder / "result.json").read_text()),
    )

    assert [canonical(json.loads(row)) for row in rows] == rows != []
    assert canonical(result) == rfc8785.dumps(result)


def test_so_are_those_of_subclasses_tuples_and_deep_values():
    word, number = StrEnum("Word", "b").b, IntEnum("Number", "one").one
    for value in ([word, number, (1.0, {"b": 1, "a": 2})], {word: 1, "a": 2}, json.loads("[" * 300 + "]" * 300)):
        assert canonical(value) == rfc8785.dumps(value)


@pytest.mark.parametrize(
    "value", [SAFE + 1, -SAFE - 1, float("nan"), float("inf"), "\ud800", {"\ud800": 1}, {1: 1}, b""]
)
def test_what_has_no_canonical_form_is_refused(value):
    with pytest.raises(ValueError, match=r"."):
        canonical({"in": [value]})
