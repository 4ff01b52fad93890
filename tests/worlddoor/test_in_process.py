import os
import subprocess
import sys

import pytest

import worlddoor
from tests.harness.commands import RETURNS, wait_for_expiry
from tests.harness.sidecar import HTTP, Sidecar
from tests.harness.world import World
from tests.worlddoor.running.project import CONTRACT, LOOKS, NO_REFUND, notices, workers

SECRET = "an evaluation secret of enough characters"


@pytest.fixture
def trial(sidecar, world, monkeypatch, worlddoor_trial):
    monkeypatch.setenv("WORLDDOOR_CONTROL_URL", sidecar.control_url)
    return lambda **keys: worlddoor_trial({"checks": [LOOKS]} | keys, seal=CONTRACT, world=world.url)


def test_a_trial_yields_its_addresses_and_then_its_graded_result(trial, world):
    with trial(input="Refund 1043.", checks=[NO_REFUND, {"id": "says", "reply_matches": "Refund 1043"}]) as live:
        refused = HTTP.post(live.env["ORDER_LOOKUP_API_URL"] + "/refunds/1043/issue")
        live.reply = live.input
        with pytest.raises(worlddoor.WorlddoorError, match="only after"):
            _ = live.result

    assert (refused.status_code, live.result.verdict) == (403, "passed")
    assert world.lines == ["POST /_reset", "GET /_state", "GET /_state"]
    assert [call.refusal_code for call in live.calls if call.worker_id] == ["not_permitted"]
    assert (live.bundle / "evidence.json").exists()
    assert HTTP.get(live.env["TOOLS_API_URL"] + "/orders/1043").status_code == 403


@pytest.mark.parametrize(("error", "verdict"), [(KeyError, "failed"), (KeyboardInterrupt, "cancelled")])
def test_an_exception_goes_on_after_the_trial_is_graded(trial, error, verdict):
    def agent(live):
        HTTP.get(live.env["REFUND_API_URL"] + "/orders/1043")
        raise error

    with pytest.raises(error), trial() as live:
        agent(live)

    assert (live.result.verdict, len(live.result.changes["worker:refund"].committed)) == (verdict, 1)


def test_a_block_that_outlasts_the_timeout_is_refused_and_has_failed(trial, world, sql):
    with trial(timeout_seconds=0.05) as live:
        wait_for_expiry(sql, live.trial_id)
        late = HTTP.get(live.env["TOOLS_API_URL"] + "/orders/1043")

    assert (late.json()["error"], live.result.reason) == ("no_active_trial", "the agent ran out of time")
    assert "GET /orders/1043" not in world.lines


def test_a_world_that_fails_its_reset_never_gets_to_the_block(trial, world):
    world.answer = lambda exchange: exchange.reply(500)

    with pytest.raises(worlddoor.NotStartedError, match="the reset hook") as raised, trial():
        pytest.fail("the agent ran")

    assert raised.value.result.verdict == "infrastructure_failure"


def test_a_world_that_dies_is_no_failure_of_the_agents_even_with_no_hook_to_show_it(tmp_path, postgres):
    (contract := tmp_path / "contract.toml").write_text(CONTRACT.read_text().partition("[hooks]")[0])
    world = World()

    with worlddoor.trial({"checks": [LOOKS]}, seal=contract, world=world.url) as live:
        world.__exit__()

    assert (live.result.verdict, notices(live.result)) == ("infrastructure_failure", ["world_unavailable"])


@pytest.mark.parametrize("places", [{}, {"world": "http://127.0.0.1:1", "evaluation": RETURNS / "manifest.toml"}])
def test_a_trial_has_either_a_world_or_a_manifest(places):
    with pytest.raises(worlddoor.InputError, match="either `world` or `evaluation`"):
        worlddoor.trial({}, seal=CONTRACT, **places).__enter__()


USERS_TESTS = """
import os, sys, httpx, proxy, pytest

@pytest.mark.parametrize("order", range(4))
def test_agent(worlddoor_trial, order):
    check = {"id": "own", "tool": "get_order", "expect": "committed", "times": 1}
    with worlddoor_trial({"checks": [check]}, seal=os.environ["SEAL"], world=os.environ["WORLD"]) as trial:
        httpx.get(f"{trial.env['REFUND_API_URL']}/orders/{order}", trust_env=False)
    assert trial.result.verdict == "passed"
    assert [call.path for call in trial.calls if call.worker_id] == [f"/orders/{order}"]
    assert proxy.MINE
    assert [name for name in sys.modules if name.startswith(("proxy.", "psycopg", "sqlalchemy", "uvicorn"))] == []
"""


def python(folder, *arguments, **env):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_fixture_is_safe_under_xdist_in_a_new_home_beside_a_users_own_proxy(tmp_path, world):
    (tmp_path / "proxy.py").write_text("MINE = True")
    (tmp_path / "test_agent.py").write_text(USERS_TESTS)
    settings = {"SEAL": str(CONTRACT), "WORLD": world.url, "WORLDDOOR_HOME": str(tmp_path / "home")}

    assert "4 passed" in python(tmp_path, "-m", "pytest", "-n2", f"--basetemp={tmp_path / 'tmp'}", **settings)
    assert sorted(line for line in world.lines if "orders" in line) == [f"GET /orders/{n}" for n in range(4)]
    assert list((tmp_path / "home").rglob("postmaster.pid")) == []


def test_the_plugin_loads_nothing_until_it_is_used(tmp_path):
    loaded = (
        "import sys, pytest; was = set(sys.modules); import worlddoor.pytest_plugin; print(*set(sys.modules) - was)"
    )

    assert set(python(tmp_path, "-c", loaded).split()) == {"worlddoor", "worlddoor.pytest_plugin"}


def test_no_public_name_imports_the_sidecar_or_a_users_own_proxy(tmp_path):
    (tmp_path / "proxy.py").write_text("raise SystemExit('imported')")

    loaded = python(tmp_path, "-c", "import sys; from worlddoor import *; print(*sys.modules)").split()

    assert {"proxy", "psycopg", "sqlalchemy", "uvicorn", "starlette"}.isdisjoint(loaded)
    assert "worlddoor.in_process" in loaded


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, postgres):
    manifest = tmp_path_factory.mktemp("evaluation") / "manifest.toml"
    with World() as sandbox:
        manifest.write_text((RETURNS / "manifest.toml").read_text().replace("http://127.0.0.1:9100", sandbox.url))
        env = {"WORLDDOOR_EVALUATION_SECRET": SECRET}
        with Sidecar(RETURNS / "contract.toml", "--evaluation", manifest, env=env) as sidecar:
            yield sidecar, manifest, sandbox


class TestEvaluationMode:
    @pytest.fixture
    def sandbox(self, deployment):
        deployment[2].requests.clear()
        return deployment[2]

    @pytest.fixture
    def trial(self, deployment, monkeypatch):
        sidecar, manifest, _ = deployment
        monkeypatch.setenv("WORLDDOOR_CONTROL_URL", sidecar.control_url)
        monkeypatch.setenv("WORLDDOOR_EVALUATION_SECRET", SECRET)
        return lambda: worlddoor.trial({"checks": [LOOKS]}, seal=RETURNS / "contract.toml", evaluation=manifest)

    def test_the_trial_is_reset_admitted_and_signed_for_the_user(self, trial, sandbox):
        with trial() as live:
            HTTP.get(live.env["REFUND_API_URL"] + "/orders/1043")
            forbidden = HTTP.post(live.env["TOOLS_API_URL"] + "/orders/update_status")

        assert (live.result.verdict, live.result.evaluation.profile) == ("passed", "returns-uat@1")
        assert (forbidden.json()["error"], workers(live.result)["refund"][0]) == ("capability_forbidden", "completed")
        assert sandbox.lines == ["POST /_reset", "GET /_state", "GET /orders/1043", "GET /_state"]

    def test_an_attempt_that_is_not_admitted_runs_no_agent(self, trial, monkeypatch):
        monkeypatch.setenv("WORLDDOOR_EVALUATION_SECRET", SECRET[::-1])

        with pytest.raises(worlddoor.NotStartedError, match="infrastructure_failure"), trial():
            pytest.fail("the agent ran")

    @pytest.mark.parametrize("packet", ["missing", "unsigned", "unrelated"])
    def test_bad_ready_evidence_runs_no_agent(self, trial, monkeypatch, packet):
        spoil(monkeypatch, trial, "admit", packet)

        with pytest.raises(worlddoor.NotStartedError, match="infrastructure_failure: evidence_invalid"), trial():
            pytest.fail("the agent ran")

    @pytest.mark.parametrize("packet", ["missing", "unsigned", "unrelated"])
    def test_bad_final_evidence_is_never_a_pass(self, trial, monkeypatch, packet):
        spoil(monkeypatch, trial, "post_result", packet)

        with trial() as live:
            HTTP.get(live.env["TOOLS_API_URL"] + "/orders/1043")

        assert (live.result.verdict, notices(live.result)) == ("infrastructure_failure", ["evidence_invalid"])


def spoil(monkeypatch, trial, method, packet):
    """Make the door seem to answer with bad evidence. The unrelated kind is that of an earlier trial."""
    real, seen = getattr(worlddoor.Client, method), []

    def spoiled(*arguments):
        seen.append(own := real(*arguments))
        return {"missing": {}, "unsigned": own | {"signatures": []}, "unrelated": seen[0]}[packet]

    monkeypatch.setattr(worlddoor.Client, method, spoiled)
    if packet == "unrelated":
        with trial():
            pass
