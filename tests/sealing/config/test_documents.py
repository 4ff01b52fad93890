import json
import tomllib
from decimal import Decimal
from functools import reduce

import pytest

from sealing.config import contract as contracts
from sealing.config import documents, scenario, seal
from sealing.crypto.canonical import canonical

TOML = '''name = "café"
methods = ["GET"]
[tools.menu]
route = "GET /menú"
description = """Crème
brûlée"""
'''


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("bom.toml", "\ufeff" + TOML),
        ("crlf.toml", TOML.replace("\n", "\r\n")),
        ("lower-case.toml", TOML.replace('["GET"]', '["get"]')),
        ("lower-case-route.toml", TOML.replace("GET /", "get  /")),
        ("bom.JSON", "\ufeff" + json.dumps({"$schema": "contract.schema.json", **tomllib.loads(TOML)})),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_file_as_people_save_it_seals_to_the_same_bytes(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())

    assert seal.build(contracts.load(tmp_path / name)) == seal.build(contracts.validate(tomllib.loads(TOML)))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("windows-1252.toml", b"# Menu\n" + TOML.encode("cp1252"), "line 2 is not UTF-8"),
        ("utf-16.toml", TOML.encode("utf-16"), "Save the file as UTF-8"),
        ("broken.toml", b"name = returns", "is not valid TOML: Invalid value (at line 1"),
        ("repeats.json", b'{"name": "a", "name": "b"}', 'the key "name" is repeated'),
        ("deep.json", b"[" * 100_000, "nested too deeply"),
        ("list.json", b"[]", "should be a table"),
        ("absent.toml", None, "cannot be read: No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, problems, name, data, cause):
    if data:
        (tmp_path / name).write_bytes(data)

    [line] = problems(contracts.load, tmp_path / name)

    assert line.startswith(f"{tmp_path / name}: ")
    assert cause in line


def test_an_oversized_file_is_not_parsed(tmp_path, problems, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 10)
    (tmp_path / "contract.toml").write_bytes(TOML.encode())

    assert "is larger than" in problems(contracts.load, tmp_path / "contract.toml")[0]


def faulting_with(body):
    return {"faults": [{"tool": "get_order", "mode": "error", "body": body}]}


def test_toml_values_that_json_lacks_become_text(contract):
    body = tomllib.loads("values = [2026-01-02, inf, 9007199254740993]")["values"]

    assert scenario.validate(faulting_with(body), contract).faults[0].body == ["2026-01-02", "inf", "9007199254740993"]


@pytest.mark.parametrize("depth", [62, 5000])
def test_a_value_too_deep_to_store_is_rejected_at_its_place(contract, problems, depth):
    body = reduce(lambda inner, _: [inner], range(depth), 0)

    assert problems(scenario.validate, faulting_with(body), contract) == (
        "scenario: faults[0].body: nested more than 64 deep",
    )


def test_a_python_value_that_is_no_json_is_rejected_at_its_place(contract, problems):
    assert problems(scenario.validate, faulting_with(Decimal(1)), contract) == (
        "scenario: faults[0].body: a Decimal is no JSON value",
    )


def test_text_that_cannot_be_stored_is_cleaned_before_it_is_digested(contract):
    assert (
        canonical(scenario.validate({"input": "\0\ud800"}, contract).document()) == '{"input":"\ufffd\ufffd"}'.encode()
    )
