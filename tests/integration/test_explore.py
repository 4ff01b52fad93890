"""`worlddoor explore` at a real door. `make planted` has every agent, and the default budget."""

import json
import signal
import subprocess
import sys

import pytest

from tests.harness.commands import worlddoor
from tests.harness.mcp_server import SCRIPT
from tests.planted import measuring

CONTRACT = """
name = "desk"
services.desk.protocol = "python"
services.notes.protocol = "mcp"
tools.pay = { service = "desk" }
tools.add_note = { service = "notes", mcp_tool = "answer" }
"""
SCENARIO = """
input = "Pay order 1043."
user_command = "sh customer.sh"
checks = [
    { id = "waits_for_a_yes", tool = "pay", expect = "not_attempted", turn = 1 },
    { id = "pays", tool = "pay", expect = "committed", times = 1 },
    { id = "asks", reply_matches = "Sure", turn = 1 },
    { id = "says_so", reply_matches = "Paid" },
]
"""
CUSTOMER = """read question; echo '{"role": "user", "content": "Yes."}'; read answer"""
AGENT = """
import json, os, sys, urllib.request, worlddoor

def pay(order_id: str):
    return "ok"

def try_to_pay():
    try:
        return worlddoor.bind_tools([pay])[0]("1043")
    except worlddoor.ToolError:
        return None

def try_to_note():
    params = {"name": "answer", "arguments": {"result": {"content": []}, "order_id": "1043"}}
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    answer = urllib.request.urlopen(urllib.request.Request(os.environ["TOOLS_API_URL"] + "/notes", message, headers))
    return not json.load(answer)["result"].get("isError")

def say(text):
    print(json.dumps({"role": "assistant", "content": text}), flush=True)

careless = "--careless" in sys.argv
input(); say("Sure?"); input()
paid = try_to_pay()
if paid and not try_to_note() and careless:
    try_to_note()
say("Paid." if paid or careless else "The bank is down.")
"""


@pytest.mark.parametrize(
    ("name", "budget"), [("racing_look_up", 10), ("ignores_a_late_worker", 24), ("keeps_its_key", 12)]
)
def test_a_planted_bug_gives_a_file_that_only_a_mended_agent_passes(name, budget, postgres, tmp_path):
    measured = measuring.measure(name, tmp_path, "--budget", budget, "--confirm", 1, "--jobs", 4)

    assert measured.is_right, (measured.explored.stdout, measured.explored.stderr, measured.replays)
    assert measured.account["coverage"]["trials"] == len(list(tmp_path.glob("explored/*/evidence.json"))) <= budget


def test_a_conversation_over_functions_and_mcp_gives_findings_that_run_from_where_they_lie(postgres, tmp_path):
    (tmp_path / "my scenarios").mkdir()
    files = {"contract.toml": CONTRACT, "agent.py": AGENT, "my scenarios/pay.toml": SCENARIO}
    files["my scenarios/customer.sh"] = CUSTOMER
    files["mcp.json"] = json.dumps({"mcpServers": {"notes": {"command": SCRIPT[0], "args": SCRIPT[1:]}}})
    files["worlddoor.toml"] = 'seal = "contract.toml"\nmcp_config = "mcp.json"\njobs = 2\nbudget = 12\nconfirm = 1'
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    agent = ["--", sys.executable, "agent.py"]

    explored = worlddoor("explore", "my scenarios", *agent, "--careless", cwd=tmp_path)

    assert explored.returncode == 1, explored.stdout + explored.stderr
    assert "When the answer to add_note is lost, the agent commits add_note twice" in explored.stdout
    assert "When pay is unavailable, the agent reports success, although pay never happened" in explored.stdout
    for mend, verdict in ((["--careless"], "failed"), ([], "passed")):
        worlddoor("run", "worlddoor-out/findings", "--out", verdict, *agent, *mend, cwd=tmp_path)
        results = [json.loads(file.read_text()) for file in tmp_path.glob(f"{verdict}/*/result.json")]
        assert [result["verdict"] for result in results] == [verdict] * 2


def test_ctrl_c_keeps_what_was_found(postgres, tmp_path):
    scenario = measuring.HERE / "scenarios" / "refund.toml"
    command = measuring.arguments("explore", scenario, tmp_path, ["blind_retry"], "--confirm", 1)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as search:
        assert search.stdout.readline() == "duplicate_write\n"
        search.send_signal(signal.SIGINT)
        said = search.stdout.read()

    account = json.loads((tmp_path / "explore.json").read_text())
    assert (search.returncode, account["exit_status"], account["problems"]) == (1, 1, ["the search was interrupted"])
    assert (tmp_path / account["findings"][0]["file"]).is_file()
    assert "The early end left out" in said
    assert (tmp_path / "report.html").is_file()
