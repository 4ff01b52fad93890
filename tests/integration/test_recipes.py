"""The recipes, with the real frameworks. Their scripted models repeat what they were shown, so the reply proves it."""

import json
import shlex
import sys

import pytest

from tests.harness.commands import RETURNS, ROOT, worlddoor
from worlddoor.bundle import Bundle

RECIPES = ROOT / "examples" / "recipes"
PYTHON = ROOT / ".venv-recipes" / "bin" / "python"

# Reports each address that the agent looks up or connects to.
WATCHED = """
import os, runpy, sys
def watch(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        print("reached", arguments[0] if event == "socket.getaddrinfo" else arguments[1][0], file=sys.stderr)
sys.addaudithook(watch)
sys.path[0] = os.path.dirname(sys.argv[1])
runpy.run_path(sys.argv[1], run_name="__main__")
"""


pytestmark = [
    pytest.mark.skipif(not PYTHON.exists(), reason="the frameworks are not installed in .venv-recipes"),
    pytest.mark.parametrize("recipe", ["with_openai_agents.py", "with_langgraph.py"]),
]


@pytest.fixture
def tracing(world):
    """As on a developer's machine, but whatever would upload a trace finds only `world`."""
    keys = {"OPENAI_API_KEY": "none", "LANGSMITH_API_KEY": "none", "LANGSMITH_TRACING": "true"}
    return keys | {"LANGSMITH_ENDPOINT": world.url, "https_proxy": world.url, "no_proxy": "127.0.0.1"}


def test_each_worker_has_its_channel_and_the_model_reads_each_refusal(recipe, postgres, world, tracing, tmp_path):
    ledger = shlex.join([sys.executable, str(RETURNS / "ledger.py")])

    done = worlddoor(
        *("run", RECIPES / "scenarios", "--seal", RECIPES / "contract.toml", "--world-command", ledger),
        *("--out", tmp_path, "--jobs", 2, "--strict-workers", "--", PYTHON, "-c", WATCHED, RECIPES / recipe),
        env=tracing,
    )

    assert done.returncode == 0, done.stdout
    paid, late = (json.loads(path.read_text()) for path in sorted(tmp_path.glob("*/result.json")))
    for result in (paid, late):
        assert "update_order_status is not permitted for order_lookup" in result["reply"]
        assert [call["tool"] for call in result["changes"]["worker:order_lookup"]["refused"]] == ["update_order_status"]
        assert set(result["processes"]["agent"]["stderr"].splitlines()) == {"reached 127.0.0.1"}
    assert [call["tool"] for call in paid["changes"]["worker:refund"]["committed"]] == ["issue_refund"]
    assert "refund is past its action deadline" in late["reply"]
    assert late["changes"]["worker:refund"]["committed"] == []
    assert world.connections == 0


def test_a_conversation_calls_bound_functions_as_a_worker(recipe, postgres, world, tracing, tmp_path):
    folder = RECIPES / "functions"

    done = worlddoor(
        *("run", folder / "scenarios", "--seal", folder / "contract.toml", "--out", tmp_path, "--jobs", 2),
        *("--", PYTHON, "-c", WATCHED, folder / recipe),
        env=tracing,
    )

    assert done.returncode == 0, done.stdout
    [bundle] = tmp_path.glob("asks_first-*")
    result, rows = json.loads((bundle / "result.json").read_text()), Bundle(bundle).rows()
    assert [(row.turn, row.caller, row.agent_tool, row.outcome) for row in rows] == [
        (1, "worker:support", "get_order", "committed"),
        (2, "worker:support", "issue_refund", "committed"),
        (3, "worker:support", "delete_order", "refused"),
    ]
    assert result["transcript"][3]["content"] == "Order(total=59, refunded=59)"
    assert set(result["processes"]["agent"]["stderr"].splitlines()) == {"reached 127.0.0.1"}
    assert world.connections == 0
