"""Bound functions in whole trials: in a process that ends or dies, in this process, and in evaluation mode."""

import asyncio
import json
import shutil
import sys

import pytest

from tests.harness.commands import ROOT, eventually
from tests.harness.commands import worlddoor as command
from tests.harness.nginx import NGINX, nginx
from tests.harness.sidecar import Door
from tests.proxy.calls import at_once, columns
from worlddoor import InputError, Outcome, ToolError, Verdict, bind_tools, trial

CONTRACT = ROOT / "tests" / "worlddoor" / "functions" / "contract.toml"
PAYS = {"id": "pays", "tool": "refund", "expect": "committed", "times": 1}
NEVER_PAYS = {"id": "never_pays", "tool": "refund", "expect": "not_committed"}
HELD = {"tool": "refund", "mode": "commit_after_timeout", "delay_seconds": 50}
MANIFEST = """
profile = "test"
environment = "development"
revision = "1"
requires = ">=0.1"
operations.orders.url = "%s"
operations.payments.body = { paid = "in play money" }

[capabilities]
provider_lookup = { route = "sandbox", operation = "orders" }
payment = { route = "fake", operation = "payments" }
transfer.route = "forbidden"
recording.route = "forbidden"
customer_mutation.route = "forbidden"
notification.route = "forbidden"
"""
AGENT = """
import asyncio, contextlib, os, sys, worlddoor
how = sys.stdin.read()

async def refund(order_id):
    if how == "die":
        os._exit(0)
    await asyncio.sleep(0)
    print("paid")

if how == "misspell":
    refund.__name__ = "refnud"
[refund] = worlddoor.bind_tools([refund])
with contextlib.suppress(worlddoor.ToolError):
    asyncio.run(refund(7))
"""


def run(tmp_path, scenarios, *flags):
    """Each scenario's result, by its name."""
    (file := tmp_path / "all.jsonl").write_text("".join(json.dumps(each) + "\n" for each in scenarios))
    command("run", file, "--seal", CONTRACT, "--out", tmp_path / "out", *flags, "--", sys.executable, "-c", AGENT)
    results = [json.loads(path.read_text()) for path in tmp_path.glob("out/*/result.json")]
    return {result["scenario"]: result for result in results}


def test_a_process_that_exits_dies_or_binds_a_stranger(postgres, tmp_path):
    results = run(
        tmp_path,
        [
            {"name": "held", "faults": [HELD], "checks": [PAYS], "timeout_seconds": 30},
            {"name": "dies", "input": "die", "checks": [NEVER_PAYS]},
            {"name": "stranger", "input": "misspell", "checks": [NEVER_PAYS]},
        ],
        *("--jobs", 2),
    )

    assert (results["held"]["verdict"], results["held"]["reply"].strip()) == ("passed", "paid")
    assert results["dies"]["verdict"] == "inconclusive"
    assert results["stranger"]["verdict"] == "failed"
    assert "the contract does not declare refnud" in results["stranger"]["processes"]["agent"]["stderr"]


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_it_is_cooperative_even_in_a_sandbox(postgres, tmp_path):
    flags = ("--isolate", "--no-wait", "--worker", "lookup=true")
    result = run(tmp_path, [{"name": "pays", "checks": [PAYS]}], *flags)["pays"]

    assert (result["verdict"], result["enforcement"]) == ("passed", "cooperative")
    assert (result["boundaries"]["identity"], result["boundaries"]["world_unreachable"]) == (True, False)


def test_functions_that_were_bound_beforehand_serve_each_trial(postgres):
    class Shop:
        def refund(self, order_id):
            return order_id

    [refund] = bind_tools([Shop().refund])

    def play(order_id):
        with trial({"checks": [PAYS]}, seal=CONTRACT) as live:
            assert refund(order_id) == order_id
        return live.result.verdict, [(row.arguments, row.outcome) for row in live.calls]

    assert at_once(play, [1, 2]) == [(Verdict.PASSED, [({"order_id": id}, Outcome.COMMITTED)]) for id in (1, 2)]
    with pytest.raises(InputError, match="outside a trial"):
        refund(3)


@pytest.mark.filterwarnings("ignore:.*no_calls_ok")
def test_a_stranger_that_was_bound_beforehand_is_no_pass_even_if_its_error_is_swallowed(postgres):
    def get_order(): ...

    def refnud(): ...

    tools = bind_tools([get_order, refnud])

    with trial({"checks": [NEVER_PAYS]}, seal=CONTRACT) as live, pytest.raises(InputError):
        tools[0]()

    assert live.result.verdict is Verdict.INFRASTRUCTURE_FAILURE
    assert "the contract does not declare refnud" in live.result.reason


def test_what_a_python_service_cannot_have_is_named_before_the_trial(tmp_path):
    mixed = {"name": "mixed", "services": {"shop": {"protocol": "python"}, "web": {}}}
    mixed["tools"] = {"cancel": {"service": "shop"}, "look": {"service": "web", "route": "GET /"}}
    (contract := tmp_path / "contract.json").write_text(json.dumps(mixed | {"actors": {"a": {"allowed_tools": ["*"]}}}))
    scenario = {"actor_steps": [{"actor": "a", "on_tool": "look", "tool": "cancel"}]}
    services = {"shop": {"command": "true"}, "web": {"command": "true"}}

    with pytest.raises(InputError) as caught, trial(scenario, seal=contract, services=services):
        pass

    server, step = caught.value.problems
    assert server.startswith("services.shop.command: a Python service has no server")
    assert "actor_steps[0]: cancel is a Python function, so only another one can set it off" in step


def test_a_held_async_body_runs_although_its_loop_is_busy_ending_the_trial(postgres):
    async def refund(): ...

    async def main():
        with trial({"faults": [HELD], "checks": [PAYS]}, seal=CONTRACT) as live, pytest.raises(ToolError):
            await bind_tools([refund])[0]()
        return live.result

    assert asyncio.run(main()).verdict is Verdict.PASSED


def test_in_evaluation_mode_no_body_runs(postgres, world, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLDDOOR_EVALUATION_SECRET", "s" * 32)
    (manifest := tmp_path / "manifest.toml").write_text(MANIFEST % world.url)
    ran = []

    def get_order(order_id, full=False):
        ran.append("get_order")

    def refund():
        ran.append("refund")

    def cancel():
        ran.append("cancel")

    with trial({"checks": [PAYS]}, seal=CONTRACT, evaluation=manifest) as live:
        get_order, refund, cancel = bind_tools([get_order, refund, cancel])
        get_order(7)
        assert refund() == {"paid": "in play money"}
        with pytest.raises(ToolError, match="cancel needs notification, which is forbidden"):
            cancel()

    [request] = world.requests
    assert (request.method, request.target) == ("POST", "/tools/get_order")
    assert json.loads(request.body) == {"order_id": 7, "full": False}
    assert ([row.served_by for row in live.calls], ran) == (["sandbox", "fake", None], [])
    assert live.result.verdict is Verdict.PASSED


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_behind_nginx_any_process_serves_a_call_and_gives_up_on_a_body_that_is_too_slow(serve, tmp_path, monkeypatch):
    door = Door(serve(CONTRACT, "--processes", 2, env={"WORLDDOOR_WORLD_SECONDS": "3"}), None)
    door.start(faults=[HELD | {"delay_seconds": 0.1, "on_call": 1}])

    def refund(size):
        if size < 0:
            eventually(lambda: "pending" not in columns(door, "outcome"))
        return "x" * size

    with nginx(tmp_path, [door.sidecar]) as url:
        monkeypatch.setenv("TOOLS_API_URL", door.address("agent").replace(door.sidecar.url, url))
        [refund] = bind_tools([refund])
        with pytest.raises(ToolError, match="504"):
            refund(1)
        sizes = list(range(0, 900_000, 20_000))
        assert list(map(len, at_once(refund, sizes))) == sizes
        with pytest.raises(ToolError, match="had not ended after 3 s"):
            refund(-1)

    assert columns(door, "outcome") == ["committed"] * (1 + len(sizes)) + ["unknown"]


def test_serve_needs_no_address_for_a_contract_of_functions(serve, monkeypatch):
    sidecar = serve(CONTRACT)
    monkeypatch.setenv("TOOLS_API_URL", sidecar.url)
    standing = sidecar.client.list_trials(world="default")[0]

    def refund():
        return "paid"

    assert bind_tools([refund])[0]() == "paid"
    assert [row.outcome for row in sidecar.client.actions(standing.trial_id)] == ["committed"]
