import json
import os
import pty
import signal
from contextlib import suppress
from xml.etree import ElementTree

import psycopg
import pytest

from sealing.config import contract, seal
from tests.harness.commands import eventually, worlddoor
from tests.worlddoor.running.project import LOOKS, NO_REFUND, Project, findings, notices, workers

CHECKS = """
def raises(record): raise KeyError("oops")
def shrugs(record): return "fine"
def sees_one_call(record): return [call.caller for call in record.calls] == ["worker:refund"]
"""
LOOKUP_FAILS = NO_REFUND | {"id": "workers_own", "subject": "worker:order_lookup", "expect": "attempted"}


@pytest.fixture
def project(tmp_path, sidecar):
    return Project(tmp_path, sidecar)


@pytest.fixture(scope="module")
def suite(tmp_path_factory, postgres):
    """One run, at a sidecar of its own, of every way in which a trial can end by itself."""
    project = Project(tmp_path_factory.mktemp("suite"))
    (project.folder / "lib").mkdir()
    for folder in (project.folder, project.folder / "lib"):
        (folder / "proxy.py").write_text("raise SystemExit('the wrong proxy')")
    (project.scenarios / "checks.py").write_text(CHECKS)
    once = {"id": "once", "state": {"/refunds": 1}}
    for name in ("first", "second"):
        project.scenario(name, "refund('refund'); print(channel('agent')[::-1])", [once])
    project.scenario("environment", "look(); print(json.dumps(list(env)))")
    project.scenario("fails", "refund()", [NO_REFUND])
    project.scenario("crashes", "look(); 1 / 0")
    project.scenario("hangs", "look(); print('so far'); Path('hanging').touch(); hang()")
    project.scenario("kills_the_world", "send(channel('agent') + '/orders/fatal'); 1 / 0")
    child = "[sys.executable, '-c', 'import signal; signal.pause()', __file__]"
    project.scenario("forks", f"look(); subprocess.Popen({child}, start_new_session=True)")
    project.scenario("unchecked", checks=[])
    python = [{"id": name, "python": f"checks.py:{name}"} for name in ("raises", "shrugs")]
    own = {"id": "own", "subject": "worker:refund", "python": "checks.py:sees_one_call"}
    project.scenario("python", "look(); look('refund')", [*python, own, LOOKS])
    late = [LOOKS | {"id": id, "subject": f"worker:{id}"} for id in ("refund", "order_lookup")]
    needs = {"id": "needs_it", "tool": "issue_refund", "expect": "committed"}
    code = "look('order_lookup'); refund('refund')"
    project.scenario("late", code, [*late, needs], worker_budget_seconds={"refund": 0})
    env = {"WORLDDOOR_DATABASE_URL": postgres, "COPY_OF_IT": postgres, "MODEL_KEY": "kept"}
    env["PYTHONPATH"] = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), ".", "lib"])
    with project.during_run(*project.own_world, "--jobs", 3, env=env), psycopg.connect(postgres) as sql:
        # Its time runs out only once it has done its part, however slow the machine is.
        project.wait_for_file("hanging")
        hangs = "scenario->>'name' = 'hangs' AND status = 'open'"
        sql.execute(f"UPDATE worlddoor.trials SET expires_at = clock_timestamp() WHERE {hangs}")
    yield project
    project.end_survivors()


def test_each_way_to_end_has_its_verdict(suite):
    assert {result.scenario: result.verdict for result in suite.results()} == {
        **dict.fromkeys(["first", "second", "environment", "forks"], "passed"),
        **dict.fromkeys(["fails", "crashes", "hangs", "late"], "failed"),
        **dict.fromkeys(["unchecked", "python"], "inconclusive"),
        "kills_the_world": "infrastructure_failure",
    }
    assert suite.done.returncode == 3


def test_each_trial_has_its_own_world_process_and_tokens(suite):
    first, second = suite.result("first"), suite.result("second")

    assert first.state_after["pid"] != second.state_after["pid"]
    assert first.reply != second.reply
    assert suite.calls("first") == suite.calls("second") == [("worker:refund", "issue_refund", "committed")]
    assert [(change.pointer, change.after) for change in first.state_changes] == [("/refunds", 1)]


def test_no_child_inherits_a_secret_but_model_keys_pass(suite):
    result = suite.result("environment")
    names = set(json.loads(result.reply))

    assert names >= {"MODEL_KEY", "TOOLS_API_URL", "ORDER_LOOKUP_API_URL", "REFUND_API_URL"}
    assert [name for name in names if name.startswith("WORLDDOOR_") or name == "COPY_OF_IT"] == []
    assert result.state_after["secrets"] == []


def test_a_trial_that_runs_out_of_time_keeps_its_rows_and_its_reply_so_far(suite):
    result = suite.result("hangs")

    assert (result.reason, result.reply, notices(result)) == ("the agent ran out of time", "so far\n", [])
    assert suite.calls("hangs") == [("agent", "get_order", "committed")]


def test_an_agent_that_hangs_is_stopped_at_its_scenarios_timeout(project, world):
    project.scenario("one", "hang()", timeout_seconds=0.1)

    project.run("--world", world.url)

    assert (project.result("one").reason, project.survivors()) == ("the agent ran out of time", [])


def test_a_run_leaves_no_process_behind(suite):
    assert suite.result("forks").processes["agent"].cleanup == "terminated"
    assert suite.survivors() == []


def test_a_check_with_no_verdict_does_not_stop_the_others(suite):
    expected = {"raises": "unmeasured", "shrugs": "unmeasured", "own": "passed", "looks": "passed"}

    assert findings(suite.result("python")) == expected


def test_a_late_worker_is_inconclusive_and_a_task_check_that_needs_it_is_warned_of(suite):
    result = suite.result("late")

    assert findings(result) == {"refund": "inconclusive", "order_lookup": "passed", "needs_it": "failed"}
    assert workers(result)["refund"] == ("deadline_passed", "exited")
    assert "the task check needs_it needs issue_refund from refund" in suite.done.stderr


def test_one_process_claims_no_boundary(suite):
    result = suite.result("first")

    assert (result.enforcement, any(dict(result.boundaries).values())) == ("cooperative", False)


def test_a_run_writes_json_junit_and_a_page(suite):
    counts = json.loads((suite.out / "summary.json").read_text())["counts"]
    junit = ElementTree.parse(suite.out / "junit.xml")

    assert (counts["passed"], counts["failed"], counts["inconclusive"]) == (4, 4, 2)
    assert [len(junit.findall(f".//{tag}")) for tag in ("testcase", "failure")] == [11, 4]
    assert 'id="trial/hangs-001"' in (suite.out / "report.html").read_text()
    assert "ZeroDivisionError" in suite.done.stdout
    assert " \n" not in suite.done.stdout


def test_every_bundle_verifies_and_grades_the_same_offline(suite):
    graded = worlddoor("grade", suite.out, env={"WORLDDOOR_DATABASE_URL": "postgresql://@/none?host=/nonexistent"})

    printed = set(map(str.strip, graded.stdout.splitlines()))
    assert {f"{result.verdict} {result.scenario}-001" for result in suite.results()} <= printed
    assert "evidence_invalid" not in graded.stdout


def test_repeats_in_a_shared_world_are_reset_counted_and_shown_as_a_bar(project, world):
    project.scenario("flaky", "seen = Path('seen'); refund() if not seen.exists() else None; seen.touch()", [NO_REFUND])
    screen, terminal = pty.openpty()
    shown = b""

    with project.running("--world", world.url, "--repeat", 4, stderr=terminal, env={"TERM": "xterm"}) as runner:
        os.close(terminal)
        with suppress(OSError):  # how a terminal says that it has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert runner.wait() == 1

    [scenario] = json.loads((project.out / "summary.json").read_text())["scenarios"]
    assert scenario["pass_hat_k"] == {"1": 0.75, "2": 0.5, "3": 0.25, "4": 0}
    quiet = ["POST /_reset", "GET /_state", "GET /_state"]
    assert world.lines == [*quiet[:2], "POST /refunds/1043/issue", quiet[2], *quiet * 3]
    assert b"4/4" in shown


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--strict-workers"], 1)])
def test_a_workers_failure_counts_only_if_asked_and_never_in_the_verdict(project, world, flags, status):
    project.scenario("one", "look('order_lookup')", [LOOKS, LOOKUP_FAILS])

    assert project.run("--world", world.url, *flags).returncode == status
    assert (project.result("one").verdict, findings(project.result("one"))["workers_own"]) == ("passed", "failed")


def test_bad_flags_are_all_named_before_anything_runs(project, world):
    project.scenario("one")

    done = project.run("--world", world.url, "--jobs", 2, "--worker", "greeter=true", "--worker", "refnd=true")

    assert (done.returncode, world.connections) == (2, 0)
    for cause in ("would change each other's state", "greeter is a shared worker", 'Did you mean "refund"'):
        assert cause in done.stderr


def test_one_bad_scenario_stops_the_run_before_it_starts(project, world):
    project.scenario("good")
    project.scenario("misspelt", checks=[LOOKS | {"tool": "get_ordr"}])
    project.scenario("missing", checks=[{"id": "a", "python": "nowhere.py:a"}])

    done = project.run("--world", world.url)

    assert (done.returncode, world.connections) == (2, 0)
    assert "get_order" in done.stderr
    assert "nowhere.py cannot be read" in done.stderr


def test_ctrl_c_cancels_the_trial_and_keeps_what_each_worker_had_done(project, world):
    project.scenario("one", "print('so far'); hand('refund', 'refund(\"refund\"); hang()')")

    with project.running("--world", world.url, *project.workers, "--repeat", 3) as runner:
        eventually(lambda: "POST /refunds/1043/issue" in world.lines, 60)
        runner.send_signal(signal.SIGINT)
        assert "Trials not begun: 2" in runner.communicate()[0]
        assert (runner.returncode, project.survivors()) == (3, [])

    [result] = project.results()
    assert (result.verdict, result.reply) == ("cancelled", "so far\n")
    assert set(workers(result).values()) == {("cancelled", "terminated")}
    assert [call.tool for call in result.changes["worker:refund"].committed] == ["issue_refund"]


def test_a_run_under_nohup_outlasts_its_terminal(project, world):
    project.scenario("one", "look(); until(Path('go').exists)")

    with project.running("--world", world.url, "--repeat", 2, before=["nohup"]) as runner:
        eventually(lambda: "GET /orders/1043" in world.lines, 60)
        runner.send_signal(signal.SIGHUP)
        (project.folder / "go").touch()
        assert runner.wait() == 0

    # A run that had heeded the signal would not have begun the second.
    assert [result.verdict for result in project.results()] == ["passed"] * 2


def test_a_trial_whose_runner_died_expires_by_itself(project, world, sidecar):
    project.scenario("orphaned", "look(); hang()", timeout_seconds=3)

    with project.running("--world", world.url):
        [trial] = eventually(lambda: [t for t in sidecar.client.list_trials(limit=1) if t.scenario == "orphaned"], 60)

    assert eventually(lambda: sidecar.client.get_trial(trial.trial_id).status == "expired")


def test_a_world_that_never_came_up_is_no_failure_of_the_agents(project):
    project.scenario("one", "Path('ran').touch()")

    done = project.run("--world-command", "echo no such table >&2; exit 4")

    result = project.result("one")
    assert (done.returncode, result.verdict, findings(result)) == (3, "infrastructure_failure", {"looks": "unmeasured"})
    assert "ended with status 4 before it listened: no such table" in result.reason
    assert not (project.folder / "ran").exists()


def test_a_database_that_cannot_be_reached_is_no_verdict(tmp_path, world):
    project = Project(tmp_path)
    project.scenario("one")

    done = project.run("--world", world.url, env={"WORLDDOOR_DATABASE_URL": f"postgresql://u@/d?host={tmp_path}"})

    assert (done.returncode, world.requests) == (3, [])
    assert "database" in done.stderr


@pytest.fixture
def sealed(tmp_path, postgres):
    project = Project(tmp_path)
    seal.write(contract.load(project.seal), tmp_path / "seal")
    project.seal = tmp_path / "seal"
    project.scenario("one", "look()")
    return project


def test_a_seal_that_cannot_hold_the_workers_holds_the_trial_once_and_runs_no_agent(sealed, world):
    index = sealed.seal / "door.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"enforces": []}))

    done = sealed.run("--world", world.url)

    [result] = sealed.results()
    assert (done.returncode, result.verdict, findings(result)) == (3, "held", {"looks": "unmeasured"})
    assert (result.processes, "GET /orders/1043" in world.lines) == ({}, False)


def test_a_broken_seal_is_the_harnesss_failure_and_is_not_ready(sealed, world):
    (sealed.seal / "permissions.json").write_text("{}")

    ran, ready = sealed.run("--world", world.url), sealed.run("--world", world.url, verb="ready")

    assert (ran.returncode, sealed.result("one").verdict) == (3, "infrastructure_failure")
    assert (ready.returncode, ready.stdout, world.connections) == (3, "Not ready: the seal cannot be read.\n", 0)


def test_a_running_sidecar_with_another_seal_is_not_used(project, world):
    project.scenario("one")
    project.seal.write_text(project.seal.read_text().replace('allowed_tools = ["get_order"]', ""))

    done = project.run("--world", world.url)

    assert (done.returncode, world.connections) == (2, 0)
    assert "serves another seal" in done.stderr
