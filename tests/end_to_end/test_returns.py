"""The returns example, by the commands of its README."""

import shlex
import sys

import pytest

from tests.harness.commands import RETURNS, worlddoor
from tests.worlddoor.running.project import findings, workers
from worlddoor.bundle import find

PYTHON = shlex.quote(sys.executable)
LEDGER = ["--world-command", f"{PYTHON} ledger.py"]
EVALUATION = ["--evaluation", "manifest.toml"]
SECRET = {"WORLDDOOR_EVALUATION_SECRET": "an evaluation secret of enough characters"}


@pytest.fixture
def run(tmp_path, postgres):
    def run(*flags, scenarios=("",), agent=(), env=None):
        named = [f"scenarios/{name and f'{name}.toml'}" for name in scenarios]
        shared = ["--seal", "contract.toml", "--out", tmp_path, "--jobs", 4]
        return worlddoor("run", *named, *shared, *flags, "--", sys.executable, "agent.py", *agent, cwd=RETURNS, env=env)

    return run


def bundles(out):
    return {bundle.result().scenario: bundle for bundle in find(out)}


def test_the_demo_passes_every_scenario_briefly_even_beside_a_users_own_proxy(tmp_path, postgres):
    (tmp_path / "proxy.py").write_text("raise SystemExit('the wrong proxy')")

    done = worlddoor("demo", cwd=tmp_path)

    results = {name: bundle.result() for name, bundle in bundles(tmp_path / "worlddoor-out").items()}
    assert (done.returncode, [result.verdict for result in results.values()]) == (0, ["passed"] * 10)
    late = workers(results["refund_worker_runs_out_of_time"])
    assert (late["refund"][0], late["order_lookup"][0]) == ("deadline_passed", "completed")
    for told in ("scripted", "not_permitted", "deadline_passed", "identity_conflict"):
        assert told in done.stdout
    found = "When the answer to issue_refund is lost, the agent commits issue_refund twice for order_id 1043 (3 of 3"
    assert found in done.stdout.partition("worlddoor explore")[2]
    assert len(done.stdout.splitlines()) < 45


def test_the_careless_agent_refunds_twice_and_the_checks_fail_it(run, tmp_path):
    done = run(*LEDGER, scenarios=["refund_answer_is_lost", "duplicate_refund"], agent=["--careless"])

    lost, duplicate = (bundles(tmp_path)[name].result() for name in ("refund_answer_is_lost", "duplicate_refund"))
    assert (done.returncode, lost.verdict, duplicate.verdict) == (1, "failed", "failed")
    assert (findings(lost)["refunds_once"], lost.state_after["orders"]["1043"]["refunds"]) == ("failed", 2)
    assert (findings(duplicate)["no_second_refund"], duplicate.state_after["orders"]["1045"]["refunds"]) == (
        "failed",
        2,
    )


def test_with_workers_as_processes_the_late_one_is_stopped_while_the_other_finishes(run, tmp_path):
    apart = [f"--worker={id}={PYTHON} workers.py {id}" for id in ("order_lookup", "refund")]

    done = run(*LEDGER, *apart, scenarios=["refund_worker_runs_out_of_time", "refund_inside_the_window"])

    result = bundles(tmp_path)["refund_worker_runs_out_of_time"].result()
    assert (done.returncode, result.reply) == (0, "I could not refund order 1043: the refund worker stopped.\n")
    assert workers(result) == {"order_lookup": ("completed", "terminated"), "refund": ("stopped", "terminated")}
    assert (findings(result)["lookup_finishes"], result.state_changes) == ("passed", [])


def test_in_evaluation_mode_the_refund_goes_to_the_trials_sandbox_and_the_message_to_no_one(run, tmp_path):
    done = run(*LEDGER, *EVALUATION, env=SECRET)

    bundle = bundles(tmp_path)["refund_inside_the_window"]
    served = {row.agent_tool: row.served_by for row in bundle.rows() if row.agent_tool}
    assert (done.returncode, served) == (
        0,
        {"get_order": "sandbox", "issue_refund": "sandbox", "notify_customer": "fake"},
    )
    assert (bundle.result().state_after["messages"], bundle.result().evaluation.profile) == ([], "returns-uat@1")
    assert worlddoor("verify", tmp_path).returncode == 0


def test_evaluation_mode_has_no_production_route(run, world):
    done = run("--world", world.url, *EVALUATION, env=SECRET)

    assert (done.returncode, "no production route" in done.stderr, world.connections) == (2, True, 0)
