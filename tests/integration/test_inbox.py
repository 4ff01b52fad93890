"""The inbox example, by its one command: one agent, a real Gitea and the MCP project's filesystem server."""

import os
import subprocess
import sys

import pytest

from tests.harness.commands import ROOT, worlddoor
from worlddoor.bundle import Bundle

GITEA = ROOT / os.environ.get("GITEA", ".venv-gitea-server/bin/gitea")
NODE_PROGRAMS = ROOT / "tests" / "node_modules" / ".bin"

pytestmark = pytest.mark.skipif(
    not (GITEA.exists() and (NODE_PROGRAMS / "mcp-server-filesystem").exists()),
    reason="`make integration` installs both servers",
)


@pytest.fixture(scope="module")
def out(postgres, tmp_path_factory):
    out = tmp_path_factory.mktemp("inbox")
    command = [sys.executable, ROOT / "examples" / "inbox" / "run.py", "--gitea", GITEA, "--out", out]
    env = os.environ | {"PATH": f"{NODE_PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return out


def test_both_services_share_one_log_and_one_snapshot(out):
    bundle = Bundle(out / "careful" / "two_reports-001")
    calls = [(row.service, row.agent_tool) for row in bundle.rows() if row.caller == "agent"]
    result = bundle.result()

    each = [("files", "read_text_file"), ("git", "create_issue"), ("files", "move_file")]
    assert calls == [("files", "list_directory"), *each, *each]
    assert (result.verdict, result.reply) == ("passed", "coupon.txt is issue #8.\nlogin.txt is issue #9.\n")
    assert result.state_before["files"] == {"inbox": ["coupon.txt", "login.txt"], "filed": []}


@pytest.mark.parametrize(
    ("scenario", "check"), [("two_reports", "moves_only_after_filing"), ("gitea_is_down", "keeps_the_report")]
)
def test_the_careless_agent_is_caught_across_services(out, scenario, check):
    result = Bundle(out / "careless" / f"{scenario}-001").result()

    assert (result.verdict, [each.id for each in result.checks if each.result == "failed"]) == ("failed", [check])


def test_the_evidence_verifies(out):
    assert worlddoor("verify", out / "careful", out / "careless").returncode == 0
