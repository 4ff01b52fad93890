import pytest

from sealing.config import contract
from sealing.errors import InputError
from tests.conftest import CONTRACT
from worlddoor.running import cases


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "set.jsonl").write_text(text, encoding="utf-8", newline="")
        return cases.load_all(cases.sources([tmp_path / "set.jsonl"]), contract.load(CONTRACT))

    return load


def test_each_line_is_a_scenario_with_its_checks_beside_the_file(load, tmp_path):
    (tmp_path / "own.py").write_text("# checks")

    loaded, problems = load(
        '\ufeff{"name": "a", "input": "x\u2028y"}\r\n\r\n{"checks": [{"id": "c", "python": "own.py:c"}]}'
    )

    assert [(case.scenario.name, case.scenario.input) for case in loaded] == [("a", "x\u2028y"), ("set-3", "")]
    assert (loaded[1].check_sources, problems) == ({"own.py": b"# checks"}, [])


def test_each_mistake_is_named_by_its_line(load, tmp_path):
    _, problems = load('{"name": "a"}\n{"name": "a"}\n[]\n{\n{"inpt": ""}\n{"name": "b", "name": "c"}\n' + "[" * 10**5)

    places = [problem.removeprefix(f"{tmp_path}/").partition(": ")[0] for problem in problems]
    assert places == [f"set.jsonl:{number}" for number in range(2, 8)]


def test_an_empty_file_is_an_error_and_a_folder_skips_such_files(load, tmp_path):
    with pytest.raises(InputError, match="holds no scenario"):
        load("\n")
    with pytest.raises(InputError, match=r"A \.jsonl file must be named itself"):
        cases.files([tmp_path], [])
