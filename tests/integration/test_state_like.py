"""`state_like`, on the returns example's ledger and the MCP project's filesystem server."""

import json
import shlex
import shutil
import signal
import sys
import threading

import httpx
import pytest

import worlddoor
from tests.harness import commands
from tests.harness.commands import RETURNS, ROOT
from tests.harness.sidecar import Sidecar
from tests.harness.world import World
from tests.worlddoor.running.project import Project, findings

FILESYSTEM = ROOT / "tests" / "node_modules" / ".bin" / "mcp-server-filesystem"
LEDGER = shlex.join([sys.executable, str(RETURNS / "ledger.py")])
FOLDER = shlex.join([sys.executable, str(ROOT / "examples" / "inbox" / "folder.py")])
CONTRACT = """
name = "two"
hooks.ignore = ["/shop/messages"]
services.shop.hooks = { reset = "POST /_reset", snapshot = "GET /_state" }
services.files.protocol = "mcp"
tools.refund = { service = "shop", route = "POST /refunds/{order_id}/issue" }
tools.notify = { service = "shop", route = "POST /messages", success = { queued = false } }
tools.move_file.service = "files"
rules = [{ id = "never", tools = ["refund"], where = { order_id = 1047 }, at_most = { calls = 0 } }]
"""
PRELUDE = """
def pay(id): send(f"{channel('agent')}/shop/refunds/{id}/issue", 'POST')
def tell(): send(f"{channel('agent')}/shop/messages", 'POST', '{}')
def move():
    params = {'name': 'move_file', 'arguments': {'source': 'inbox/a', 'destination': 'filed/a'}}
    headers = {'Content-Type': 'application/json', 'Accept': 'application/json, text/event-stream'}
    call = {'jsonrpc': '2.0', 'id': 1, 'method': 'tools/call', 'params': params}
    send(f"{channel('agent')}/files", 'POST', json.dumps(call), headers)
"""
PAY = {"tool": "refund", "arguments": {"order_id": 1043}}
MOVE = {"tool": "move_file", "arguments": {"source": "inbox/a", "destination": "filed/a"}}
REFUND = {"tool": "issue_refund", "arguments": {"order_id": "1043", "amount": 59}}
TOLD = {"tool": "notify_customer", "arguments": {"order_id": "1043", "text": "Your refund is on its way."}}


def like(*calls):
    return [{"id": "like", "state_like": list(calls)}]


@pytest.fixture(scope="module")
def two_services(postgres, tmp_path_factory):
    if not FILESYSTEM.exists():
        pytest.skip("`make integration` installs the server")
    (contract := tmp_path_factory.mktemp("contract") / "contract.toml").write_text(CONTRACT)
    project = Project(tmp_path_factory.mktemp("project"), contract=contract)
    server = {"command": str(FILESYSTEM), "args": ["${TRIAL_SERVICE_DIR}"]}
    (project.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"files": server}}))
    files = {"reset": f"{FOLDER} reset", "snapshot": f"{FOLDER} snapshot"}
    project.settings(mcp_config="mcp.json", jobs=2, services={"shop": {"command": LEDGER}, "files": files})
    for name, code, calls in [
        ("right", "move(); tell(); pay(1043)", [PAY, MOVE]),
        ("wrong", "pay(1044)", [PAY | {"arguments": {"order_id": 1047}}, MOVE]),
        ("mcp_error", "", [MOVE, MOVE]),
        ("declined", "", [{"tool": "notify"}]),
    ]:
        project.scenario(name, PRELUDE + code, like(*calls), fixture={"inbox": {"a": "text"}})
    project.bare()
    return project


def test_another_way_to_the_same_state_passes_and_the_references_calls_are_not_in_its_log(two_services):
    result, rows = two_services.result("right"), two_services.bundle("right").rows()

    assert (result.verdict, result.state_before["shop"]["orders"]["1043"]["refunds"]) == ("passed", 0)
    assert result.references["like"].state["files"] == {"inbox": [], "filed": ["a"]}
    assert [row.agent_tool for row in rows if row.agent_tool] == ["move_file", "notify", "refund"]


def test_a_failure_names_each_field_in_each_service_and_no_rule_binds_the_reference(two_services):
    assert two_services.result("wrong").checks[0].reason.split(". ") == [
        'the state is unlike the reference\'s: /files/filed/0 is absent; wanted "a"',
        '/files/inbox/0 is "a"; wanted absent',
        "/shop/orders/1044/refunds is 1; wanted 0",
        "/shop/orders/1047/refunds is 0; wanted 1",
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("mcp_error", "state_like[1], move_file, got status 500"), ("declined", "state_like[0], notify, got an answer")],
)
def test_a_reference_call_that_fails_is_the_harnesss_fault_and_the_agent_never_starts(two_services, name, cause):
    result = two_services.result(name)

    assert (result.verdict, "agent" in result.processes) == ("infrastructure_failure", False)
    assert f"the reference of the check like failed: {cause}" in result.reason


def test_the_bundle_grades_the_same_offline_and_its_reference_is_signed(two_services, tmp_path):
    right, wrong = (two_services.bundle(name).folder for name in ("right", "wrong"))
    forged = shutil.copytree(wrong, tmp_path / "forged")
    result = json.loads((forged / "result.json").read_text())
    result["references"]["like"]["state"] = result["state_after"]
    (forged / "result.json").write_text(json.dumps(result))

    assert [commands.worlddoor("grade", folder).returncode for folder in (right, wrong, forged)] == [0, 1, 3]


@pytest.fixture(scope="module")
def sidecar(postgres):
    with Sidecar(RETURNS / "contract.toml") as started:
        yield started


@pytest.fixture
def counter():
    """A world that trials share. It counts refunds, and its reset sets the count back only while `resets` is set."""
    with World() as world:
        world.paid, world.resets = 0, True

        def answer(exchange):
            line = world.lines[-1]
            world.paid = 0 if line == "POST /_reset" and world.resets else world.paid + line.endswith("/issue")
            exchange.reply(body={"paid": world.paid})

        world.answer = answer
        yield world


@pytest.mark.parametrize(
    ("resets", "refunds", "verdict"), [(True, 1, "passed"), (True, 0, "failed"), (False, 0, "inconclusive")]
)
def test_on_a_shared_world_the_references_write_never_counts_as_the_agents(
    sidecar, counter, monkeypatch, resets, refunds, verdict
):
    monkeypatch.setenv("WORLDDOOR_CONTROL_URL", sidecar.control_url)
    counter.resets = resets

    with worlddoor.trial({"checks": like(REFUND)}, seal=sidecar.seal, world=counter.url) as trial:
        for _ in range(refunds):
            httpx.post(f"{trial.env['TOOLS_API_URL']}/refunds/1043/issue", json={"amount": 59})

    assert trial.result.verdict == verdict


def test_it_works_in_a_world_of_the_running_sidecar(sidecar, counter, tmp_path):
    sidecar.client.create_world("deployed", counter.url)
    project = Project(tmp_path, sidecar, RETURNS / "contract.toml")
    project.scenario("one", "send(channel('agent') + '/refunds/1043/issue', 'POST', '{\"amount\": 59}')", like(REFUND))

    done = project.run("--in-world", "deployed", "--quiet-seconds", 0)

    assert (done.returncode, findings(project.result("one"))) == (0, {"like": "passed"})


def test_it_works_in_evaluation_mode(postgres, tmp_path):
    (scenario := tmp_path / "one.json").write_text(
        json.dumps({"input": "Refund order 1043.", "checks": like(REFUND, TOLD)})
    )
    flags = ["--seal=contract.toml", "--evaluation=manifest.toml", "--world-command", LEDGER, "--out", tmp_path / "out"]
    secret = {"WORLDDOOR_EVALUATION_SECRET": "an evaluation secret of enough characters"}

    done = commands.worlddoor("run", scenario, *flags, "--", sys.executable, "agent.py", cwd=RETURNS, env=secret)

    assert done.returncode == 0, done.stdout


def test_by_hand_it_warns_at_the_start_and_is_unmeasured(sidecar, counter, tmp_path):
    sidecar.client.create_world("by_hand", counter.url)
    (scenario := tmp_path / "one.json").write_text(json.dumps({"checks": like(REFUND)}))
    options = {"env": {"WORLDDOOR_CONTROL_URL": sidecar.control_url}, "cwd": tmp_path}

    started = commands.worlddoor("trial", "start", scenario, "--world=by_hand", **options)
    closed = commands.worlddoor("trial", "close", "--grade", "--world=by_hand", **options)

    assert "`state_like` needs `worlddoor run`" in started.stderr
    assert (closed.returncode, "unmeasured like" in closed.stdout, counter.paid) == (3, True, 0)


def test_what_cannot_work_is_refused_before_anything_is_called(counter, tmp_path):
    project = Project(tmp_path, contract=RETURNS / "contract.toml")
    project.seal.write_text(project.seal.read_text().partition("[hooks]")[0])
    checks = [*like(REFUND, TOLD), {"id": "only", "changes_only": []}]
    project.scenario("one", checks=checks, stubs=[{"tool": "notify_customer"}])

    done = project.run("--world", counter.url)

    assert (done.returncode, counter.connections) == (2, 0)
    for cause in (
        "checks[0].state_like: needs a `snapshot` hook",
        "checks[1].changes_only: needs a `snapshot` hook",
        "what issue_refund does to the world would still be there when the agent starts",
        "only a stub answers notify_customer",
    ):
        assert cause in done.stderr


def test_ctrl_c_during_a_reference_call_cancels_the_trial_before_its_agent_starts(sidecar, counter, tmp_path):
    project, arrived, done = Project(tmp_path, sidecar, RETURNS / "contract.toml"), threading.Event(), threading.Event()
    project.scenario("one", checks=like(REFUND))
    usual = counter.answer

    def answer(exchange):
        if exchange.path.endswith("/issue"):
            arrived.set()
            done.wait(90)
        usual(exchange)

    counter.answer = answer
    with project.running("--world", counter.url) as runner:
        assert arrived.wait(90)
        runner.send_signal(signal.SIGINT)
        status = runner.wait(90)
    done.set()

    result = project.result("one")
    assert (status, result.verdict, "agent" in result.processes) == (3, "cancelled", False)
