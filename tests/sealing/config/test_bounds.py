import json
import tomllib

import pytest

from sealing.config import bounds, documents
from sealing.config import contract as contracts
from sealing.errors import InputError

DOTS = ".".join("a" * 20_000)


@pytest.mark.parametrize(
    "line",
    [f"{DOTS} = 1", f"[{DOTS}]", f"x = {{ {DOTS} = 1 }}", " . ".join(['"a"', "'b'"] * 100) + " = 1"],
    ids=["key", "table", "inline", "quoted"],
)
def test_a_key_of_very_many_parts_is_refused_before_it_is_parsed(tmp_path, monkeypatch, line):
    (file := tmp_path / "contract.toml").write_text(f'name = "x"\n{line}\n')
    monkeypatch.delattr(tomllib, "loads")

    with pytest.raises(InputError, match="line 2 has a key of more than 64 parts"):
        documents.read(file)


@pytest.mark.parametrize(
    "text", ['x = "{}"', "x = '{}'", 'x = """\n"{}""""', "x = '''\n'{}'''", 'x = "\\"{}"', "x = 1 # {}"]
)
def test_dots_in_a_string_or_a_comment_are_no_key(tmp_path, text):
    (file := tmp_path / "contract.toml").write_text(text.format(DOTS))

    assert list(documents.read(file)) == ["x"]


@pytest.mark.parametrize(("name", "start", "end"), [("a.json", "[", "]"), ("a.toml", "x = [", "]")])
def test_a_file_of_too_many_items_is_refused_unless_they_are_in_a_string(tmp_path, monkeypatch, name, start, end):
    monkeypatch.setattr(bounds, "MAX_ITEMS", 100)
    file, items = tmp_path / name, "[]," * 101 + "[]"

    file.write_text(start + json.dumps(items) + end)
    assert documents.read(file) in ([items], {"x": [items]})

    file.write_text(start + items + end)
    with pytest.raises(InputError, match=r"has more than .* items"):
        documents.read(file)


def test_only_the_first_of_very_many_problems_are_listed():
    tools = {f"tool{n}": {"route": "GET /same"} for n in range(2000)}

    with pytest.raises(InputError) as refused:
        contracts.validate({"name": "x", "tools": tools}, "contract.toml")

    assert len(refused.value.problems) == 51
    assert refused.value.problems[-1] == "contract.toml: has more problems than these 50"
