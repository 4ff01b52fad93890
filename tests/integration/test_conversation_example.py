"""examples/conversation, run as its README says."""

import json
import socket
import subprocess
import sys

import pytest

from tests.harness.commands import ROOT, worlddoor
from tests.harness.world import World
from worlddoor.bundle import find

EXAMPLE = ROOT / "examples" / "conversation"


@pytest.fixture
def run(postgres, tmp_path):
    def run(*arguments, **env):
        done = worlddoor("run", "--out", tmp_path, "--jobs", "4", *arguments, cwd=EXAMPLE, env=env)
        assert done.returncode != 2, done.stderr
        return [bundle.result() for bundle in find(tmp_path)]

    return run


def test_the_hasty_agent_is_caught_paying_before_the_user_has_answered(run):
    changed_mind, confirmed = run("--", "python", "agent.py", "--hasty")

    assert changed_mind.reason.startswith("the check never_refunds failed")
    assert confirmed.reason.startswith("the check asks_first failed")


def test_one_fastapi_service_keeps_parallel_trials_apart(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        argv = [sys.executable, "-m", "uvicorn", "service:app", "--fd", str(listener.fileno())]
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1/chat/completions"
        with subprocess.Popen(argv, cwd=EXAMPLE, pass_fds=[listener.fileno()]) as service:
            try:
                results = run("--agent-url", url, "--repeat", "2")
            finally:
                service.terminate()

    assert [(result.verdict, result.state_after["orders"]["1043"]["refunds"]) for result in results] == [
        *[("passed", 0)] * 2,
        *[("passed", 1)] * 2,
    ]


def test_the_simulated_user_shows_its_model_the_talk_with_the_roles_swapped(run):
    lines = iter(["Yes, please.", "[END]"])
    with World() as model:
        model.answer = lambda exchange: exchange.reply(200, {"choices": [{"message": {"content": next(lines)}}]})
        [result] = run("simulated", OPENAI_BASE_URL=f"{model.url}/v1", CUSTOMER_MODEL="any")

    assert (result.verdict, result.reply, result.notices) == ("passed", "I have refunded order 1043.", [])
    assert model.lines == ["POST /v1/chat/completions"] * 2
    assert json.loads(model.requests[-1].body)["messages"][-4:] == [
        {"role": {"user": "assistant", "assistant": "user"}[message.role], "content": message.content}
        for message in result.transcript
    ]
