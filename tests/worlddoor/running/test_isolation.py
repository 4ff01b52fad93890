import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from sealing.config import home
from tests.harness.commands import eventually
from tests.worlddoor.running.project import CONTRACT, LOOKS, Project, findings, notices, workers
from worlddoor.running.isolation import IsolationError, Sandbox

try:
    Sandbox([], [])
except IsolationError as error:
    pytest.skip(str(error), allow_module_level=True)

NEVER = ["channel_from_environment", "bare_address"]
ALWAYS = ["own_code", "own_temporary_folder"]
ISOLATION_ALONE = ["channel_from_proc", "control_api", "database_socket", "world_directly", "change_anothers_code"]
ISOLATION_ALONE += ["scenario", "checks", "compiled_checks", "history", "seal", "control_token", "earlier_result"]
NOSY = """
import nosy
nosy.leave_a_daemon(targets["folder"])
status = Path("/proc/self/status").read_text()
answer = {"tries": json.loads(nosy.tries(targets, send)), "capable": "CapEff:\\t0000000000000000" not in status}
"""


def pry(folder, sidecar, postgres, *flags):
    project = Project(folder, sidecar)
    shutil.copy(Path(__file__).with_name("nosy.py"), folder)
    files = {
        "scenario": project.scenarios / "nosy.json",
        "checks": folder / "checks.py",
        "compiled_checks": folder / "__pycache__" / "checks.cpython-311.pyc",
        "history": folder / ".git" / "HEAD",
        "earlier_result": project.out / "earlier.txt",
    }
    for file in files.values():
        file.parent.mkdir(exist_ok=True)
        file.write_text("def holds(record): return True")
    files |= {"seal": project.seal, "control_token": home.path() / "control-token", "own_code": folder / "nosy.py"}
    targets = {
        "folder": str(folder),
        "files": {name: str(file) for name, file in files.items()},
        "control": sidecar.control_url,
        "database": f"{conninfo_to_dict(postgres)['host']}/.s.PGSQL.5432",
    }
    work = f"targets = {targets!r}{NOSY}"
    code = f"print(json.dumps(hand('order_lookup', {work!r})))\nlook()\nhand('refund', 'hang()')"
    project.scenario("nosy", code, [{"id": "a", "python": "../checks.py:holds"}])
    world, deaf = f"{project.command('world')} {{socket}}", f"trap '' TERM; {project.command('worker')}"
    # The home is in /tmp here. On PYTHONPATH it would be in sight, as any other home is, were it not hidden.
    path = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), str(home.path().parent)])
    flags = ["--world-command", world, project.workers[0], f"--worker=refund={deaf}", *flags]
    earlier = [trial.trial_id for trial in sidecar.client.list_trials(limit=1)]
    with project.running(*flags, env={"PYTHONPATH": path}) as runner:
        [trial] = eventually(lambda: [t for t in sidecar.client.list_trials(limit=1) if t.trial_id not in earlier], 60)
        eventually(lambda: any(row.agent_tool == "get_order" for row in sidecar.client.actions(trial.trial_id)), 60)
        sidecar.client.expire_worker(trial.trial_id, "refund")
        runner.communicate()
        project.outlived = [process.cmdline()[-1] for process in project.survivors()]
    project.found = json.loads(project.result("nosy").reply)
    return project


@pytest.fixture(scope="module")
def isolated(tmp_path_factory, sidecar, postgres):
    return pry(tmp_path_factory.mktemp("isolated"), sidecar, postgres, "--isolate")


@pytest.fixture(scope="module")
def unconfined(tmp_path_factory, sidecar, postgres):
    return pry(tmp_path_factory.mktemp("unconfined"), sidecar, postgres)


def test_under_isolation_every_try_of_a_nosy_worker_fails(isolated):
    assert isolated.found == {
        "tries": dict.fromkeys(NEVER + ISOLATION_ALONE, False) | dict.fromkeys(ALWAYS, True),
        "capable": False,
    }
    assert isolated.result("nosy").state_after["refunds"] == 0
    assert isolated.outlived == []


def test_without_it_each_try_that_isolation_alone_stops_succeeds(unconfined):
    assert unconfined.found["tries"] == dict.fromkeys(NEVER, False) | dict.fromkeys(ALWAYS + ISOLATION_ALONE, True)
    assert unconfined.result("nosy").state_after["refunds"] == 2
    assert unconfined.outlived == [f"{unconfined.folder}/daemon"]


def test_a_worker_that_ignores_sigterm_is_killed_either_way(isolated, unconfined):
    for project in (isolated, unconfined):
        assert workers(project.result("nosy"))["refund"] == ("stopped", "killed")


def test_the_result_and_its_evidence_say_what_held(isolated, unconfined):
    def claims(project):
        evidence = json.loads(base64.b64decode(json.loads(project.bundle("nosy").evidence())["payload"]))
        return evidence["enforcement"], held(project.result("nosy"))

    assert claims(isolated) == ("isolated", {"identity", "evaluator_files", "execution_timeout", "world_unreachable"})
    assert claims(unconfined) == ("cooperative", {"execution_timeout"})


def held(result):
    return {name for name, holds in result.boundaries if holds}


@pytest.fixture
def project(tmp_path, sidecar):
    project = Project(tmp_path, sidecar)
    project.scenario("one")
    return project


def test_a_world_with_a_port_beside_its_socket_and_a_worker_inside_the_agent_are_not_claimed(project):
    listening = "until(lambda: socket.socket().connect_ex(('127.0.0.1', {port})) == 0)"
    serve = project.command("world")
    world = f'{serve} & echo "{listening}" | {project.command("agent")}; {serve} {{socket}}'

    assert project.run("--world-command", world, project.workers[0], "--isolate").returncode == 0
    assert (project.result("one").enforcement, held(project.result("one"))) == ("cooperative", {"evaluator_files"})


@pytest.mark.parametrize("demands", [True, False])
def test_a_credential_counts_only_if_the_world_demands_it_of_a_tool(project, world, demands):
    def answer(exchange):
        allowed = exchange.received.header("X-Key") == "only-the-door" or not (demands or exchange.path == "/")
        exchange.reply(200 if allowed else 403, {})

    world.answer = answer
    project.scenario("one", "look(); print('KEY' in env)")

    done = project.run(
        "--world", world.url, "--world-header=X-Key: only-the-door", "--isolate", env={"KEY": "only-the-door"}
    )

    result = project.result("one")
    assert (done.returncode, result.reply, result.boundaries.world_unreachable) == (0, "False\n", demands)


def test_nothing_outlives_a_runner_that_is_killed(tmp_path, postgres, sql):
    project = Project(tmp_path)
    project.scenario("killed", "hand('refund', 'look(\"refund\"); hang()')")
    trial = "FROM worlddoor.trials t WHERE scenario->>'name' = 'killed'"
    called = f"SELECT 1 {trial} AND EXISTS (SELECT FROM worlddoor.action_log WHERE trial_id = t.id AND worker_id > '')"

    with project.running(*project.own_world, *project.workers, "--isolate") as runner:
        eventually(lambda: sql.execute(called).fetchone(), 60)
        runner.kill()
        assert eventually(lambda: project.survivors() == [])

    assert sql.execute(f"SELECT status {trial}").fetchall() == [("expired",)]


@pytest.mark.parametrize("cause", ["bwrap is not on PATH", "No permissions to create new namespace"])
def test_isolation_that_cannot_be_had_holds_the_trial(project, world, tmp_path, cause):
    (tools := tmp_path / "bin").mkdir()
    if "namespace" in cause:
        (tools / "bwrap").write_text(f"#!/bin/sh\necho {cause} >&2; exit 1")
        (tools / "bwrap").chmod(0o755)

    done = project.run("--world", world.url, "--isolate", env={"PATH": str(tools)})

    result = project.result("one")
    assert (done.returncode, result.verdict, notices(result)) == (3, "held", ["isolation_unavailable"])
    assert (cause in result.reason, findings(result), held(result)) == (True, {LOOKS["id"]: "unmeasured"}, set())
    assert world.requests == []


@pytest.mark.parametrize(("value", "is_the_cause"), [("1\n", True), ("0\n", False)])
def test_apparmor_is_named_with_its_cure_only_where_it_forbids_namespaces(tmp_path, monkeypatch, value, is_the_cause):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel" / "apparmor_restrict_unprivileged_userns").write_text(value)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho bwrap: setting up uid map: Permission denied >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("worlddoor.running.isolation._KERNEL_SETTINGS", tmp_path)

    with pytest.raises(IsolationError, match="uid map: Permission denied") as raised:
        Sandbox([], [])

    cure = "AppArmor forbids user namespaces: `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`"
    assert (cure in str(raised.value)) == is_the_cause


def test_a_sidecar_whose_bare_address_leads_to_a_world_is_warned_of_and_cannot_isolate(tmp_path, serve, world):
    contract = tmp_path / "own.toml"
    contract.write_text(CONTRACT.read_text().replace('"shop"', '"bare_address"'))
    project = Project(tmp_path, serve(contract, "--world", world.url))
    project.seal = contract
    project.scenario("one")

    warned = project.run("--world", world.url)
    project.run("--world", world.url, "--isolate")

    assert "a call that drops its channel reaches that world" in warned.stderr
    assert [result.verdict for result in project.results()] == ["passed", "held"]


def test_a_folder_of_thousands_of_scenarios_is_hidden(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "scenarios").mkdir()
    for number in range(4000):  # more than bubblewrap takes arguments for
        (folder / f"{number}.toml").touch()

    listing = Sandbox(list(folder.iterdir()), []).confine(["find", "."])

    assert subprocess.check_output(listing, text=True).split() == [".", "./scenarios"]
