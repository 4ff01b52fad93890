import subprocess

import pytest

from door.redaction import Redactor
from tests.worlddoor.exploring.agents import retries_blindly
from tests.worlddoor.exploring.model import CONTRACT, REFUNDS, Explored, scenario
from worlddoor.exploring.saving import save_finding
from worlddoor.running import cases


@pytest.fixture
def saved(tmp_path):
    def saved(redactor=None, **keys):
        [finding] = Explored(retries_blindly, scenario(REFUNDS, **keys), budget=4).search.findings
        file = save_finding(finding, tmp_path / "it's here", tmp_path / "out", redactor or Redactor())
        return finding, tmp_path / "out" / file

    return saved


@pytest.mark.parametrize(("fixture", "suffix"), [({"orders": [{"id": 1}]}, ".toml"), ({"note": None}, ".json")])
def test_a_findings_file_reads_back_as_the_scenario_that_was_confirmed(saved, tmp_path, fixture, suffix):
    finding, file = saved(name="../受付 a/b", input='Say "hi"\\n\x1b', fixture=fixture)

    assert file == tmp_path / "out" / "findings" / f"a_b-duplicate_write-refund{suffix}"
    assert cases.load(file, CONTRACT).scenario == finding.scenario


def test_a_simulated_user_still_runs_in_the_first_scenarios_folder(saved, tmp_path):
    (tmp_path / "it's here").mkdir()
    _, file = saved(input="hi", user_command="true & pwd -P")

    command = cases.load(file, CONTRACT).scenario.user_command

    assert subprocess.check_output(command, shell=True, cwd=file.parent, text=True) == f"{tmp_path}/it's here\n"


def test_protected_text_stays_out_of_the_file_which_says_so(saved):
    _, file = saved(Redactor(["Asha Rao"]), input="I am Asha Rao.")

    assert "Asha" not in file.read_text()
    assert "# Protected text was redacted" in file.read_text()
