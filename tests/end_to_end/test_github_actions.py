"""The workflow is checked here, and `tests/integration/test_daily_loop.py` runs its kinds of command."""

import shlex
import shutil
import subprocess

import pytest
import yaml

from tests.harness.commands import ROOT
from worlddoor.cli.commands import worlddoor

WORKFLOW = ROOT / "examples" / "github-actions" / "worlddoor.yml"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_finds_no_fault():
    done = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "")


def test_its_commands_and_flags_exist():
    steps = [step for job in yaml.safe_load(WORKFLOW.read_text())["jobs"].values() for step in job["steps"]]
    lines = [shlex.split(step["run"])[1:] for step in steps if step.get("run", "").startswith("worlddoor ")]

    parsed = [worlddoor.resolve_command(worlddoor.make_context("worlddoor", line[:]), line) for line in lines]

    assert [command.make_context(name, rest).info_name for name, command, rest in parsed] == [
        "run",
        "report",
        "compare",
    ]
