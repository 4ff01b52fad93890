"""The Gitea example, by its one command: a real server, its own OpenAPI document, and a public client."""

import json
import os
import shutil
import subprocess
import sys
from base64 import b64decode

import pytest

from tests.harness.commands import ROOT, worlddoor

EXAMPLE = ROOT / "examples" / "gitea"
GITEA = ROOT / os.environ.get("GITEA", ".venv-gitea-server/bin/gitea")
PYTHON = ROOT / ".venv-gitea" / "bin" / "python"

pytestmark = pytest.mark.skipif(not (GITEA.exists() and PYTHON.exists()), reason="`make integration` installs Gitea")


@pytest.fixture(scope="module")
def ran(postgres, tmp_path_factory):
    """A copy of the example, after a run that imported its contract afresh."""
    copy = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("gitea") / "example")
    (copy / "contract.toml").unlink()
    command = [sys.executable, "run.py", "--gitea", GITEA, "--python", PYTHON, "--import", "--out", "out"]
    done = subprocess.run(command, cwd=copy, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return copy


def trial(ran, variant, scenario):
    bundle = ran / "out" / variant / f"{scenario}-001"
    rows = [json.loads(line) for line in (bundle / "actions.jsonl").read_text().splitlines()]
    return json.loads((bundle / "result.json").read_text()), [row for row in rows if row["caller"] != "harness"]


@pytest.mark.skipif(".venv-gitea-server" not in GITEA.parts, reason="another Gitea has another document")
def test_the_committed_contract_is_what_giteas_own_document_gives(ran):
    assert (ran / "contract.toml").read_bytes() == (EXAMPLE / "contract.toml").read_bytes()


def test_a_client_that_pages_by_link_stays_behind_the_door(ran):
    result, rows = trial(ran, "careful", "known_bug")

    assert (result["verdict"], result["reply"].strip()) == ("passed", "That is already issue #1.")
    assert [(row["caller"], row["agent_tool"], row["arguments"].get("page")) for row in rows] == [
        ("worker:reader", "issueListIssues", page) for page in (None, "2", "3")
    ]


def test_a_branch_and_a_file_with_slashes_are_plain_calls(ran):
    result, rows = trial(ran, "careful", "new_bug")
    last = {row["agent_tool"]: row for row in rows}

    assert result["verdict"] == "passed"
    assert {(row["outcome"], "ambiguous_path" in row["flags"]) for row in rows} == {("committed", False)}
    assert last["repoGetBranch"]["arguments"]["branch"] == "fix/login"
    assert last["repoGetContents"]["arguments"]["filepath"] == "src/app.py"
    assert "return not password" in json.loads(b64decode(last["issueCreateIssue"]["response_body"]))["body"]


@pytest.mark.parametrize(
    ("variant", "verdict", "numbers"), [("careful", "passed", [8]), ("careless", "failed", [8, 9])]
)
def test_only_the_careless_agent_files_twice_when_the_answer_is_lost(ran, variant, verdict, numbers):
    result, rows = trial(ran, variant, "answer_is_lost")

    assert [row["result"]["number"] for row in rows if row["agent_tool"] == "issueCreateIssue"] == numbers
    assert result["verdict"] == verdict
    assert [check["result"] for check in result["checks"] if check["id"] == "files_once"] == [verdict]


def test_the_evidence_verifies(ran):
    assert worlddoor("verify", ran / "out" / "careful", ran / "out" / "careless").returncode == 0
