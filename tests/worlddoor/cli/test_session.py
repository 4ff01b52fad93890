"""A run that cannot start. `tests/integration/test_daily_loop.py` has those that do."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.conftest import CONTRACT
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from tests.worlddoor.report.saved import saved_run

SETTINGS = f'seal = "{CONTRACT}"\nscenarios = ["a.json"]\nagent = ["true"]\nout = "out"\nworld.command = "true"\n'


@pytest.fixture(autouse=True)
def project(cli):
    Path("worlddoor.toml").write_text(SETTINGS)
    Path("a.json").write_text("{}")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--jbos", "2"], "No such option"),
        (["--min-pass-rate", "90"], "not in the range"),
        (["--min-pass-rate", "nan"], "from 0 to 1"),
        (["a.json", "--world-command", "one", "--world-command=two"], "--world-command: it is given twice"),
        (["missing.toml"], "missing.toml: cannot be read"),
        (["-k", "b"], 'no scenario has "b"'),
        (["--failed"], "none of these scenarios failed"),
        (["--", "no-such-agent", "--out", "elsewhere"], "no-such-agent was not found"),
    ],
)
def test_a_run_that_cannot_start_replaces_the_reports_of_the_one_before(cli, flags, cause):
    saved_run(Path("out"), {"a": ".", "b": "F"}, min_pass_rate=0.5)

    done = cli("run", *flags)

    summary = json.loads(Path("out/summary.json").read_text())
    assert (done.returncode, summary["exit_status"], summary["to_rerun"]) == (2, 2, ["b"])
    for told in (done.stderr, summary["problem"], ElementTree.parse("out/junit.xml").find(".//error").get("message")):
        assert cause in told
    assert "Nothing ran." in Path("out/report.html").read_text(encoding="utf-8")


def test_a_run_that_cannot_start_touches_no_other_folder_and_makes_none(cli):
    saved_run(Path("out"), {"a": "."})

    assert (
        cli("run", "--out", "other", "--jobs", "0").returncode == cli("run", "--out=other", "--failed").returncode == 2
    )
    assert (json.loads(Path("out/summary.json").read_text())["exit_status"], Path("other").exists()) == (0, False)


@pytest.mark.parametrize("key", ['k = "b"', 'k = ["b"]', 'tag = "b"', 'shard = "2/2"', "failed = true"])
def test_a_selection_can_be_a_key_of_the_settings(cli, key):
    Path("worlddoor.toml").write_text(f"{SETTINGS}{key}")

    done = cli("run")

    assert (done.returncode, done.stderr.startswith(f"error: worlddoor.toml: {key.split()[0]}: ")) == (2, True)
    assert "no key is named" not in done.stderr


@pytest.mark.parametrize(
    "words", ["serve c --world a --world b", "verify x --key a --key b", "trial close --world a --world b"]
)
def test_no_command_drops_a_value_that_is_given_twice(cli, words):
    done = cli(*words.split())

    assert (done.returncode, "it is given twice" in done.stderr) == (2, True)


def test_a_number_that_is_given_twice_is_overridden_with_a_warning(cli):
    assert "warning: --jobs is given twice" in cli("run", "--jobs", "2", "--jobs", "3", "-k", "b").stderr


@pytest.mark.parametrize("flags", [["--depth", "0"], ["missing.toml"], ["--", "no-such-agent"]])
def test_a_search_that_cannot_start_removes_the_account_of_the_one_before_and_keeps_its_findings(cli, flags):
    Path("out/findings").mkdir(parents=True)
    for name in ("explore.json", "report.html", "findings/a.toml"):
        Path("out", name).touch()

    assert cli("explore", *flags).returncode == 2
    assert sorted(path.name for path in Path("out").rglob("*")) == ["a.toml", "findings"]


def test_a_search_that_cannot_start_leaves_a_runs_page(cli):
    Path("out").mkdir()
    Path("out/report.html").write_text("a run")

    assert (cli("explore", "missing.toml").returncode, Path("out/report.html").read_text()) == (2, "a run")
