import json

import pytest

from tests.worlddoor.running.project import LOOKS, Project, findings, workers

OWN_CHECKS = [LOOKS | {"id": id, "subject": f"worker:{id}"} for id in ("order_lookup", "refund")]
SAYS_GONE = {"id": "says_so", "reply_matches": "gone"}
TIDY = """
look('refund'); print('thinking')
child = "import signal; open('late', 'w'); signal.pause()"
tidy = 'trap "echo tidied; exit" TERM; "$@" & wait'
subprocess.run(['sh', '-c', tidy, 'sh', sys.executable, '-S', '-c', child, __file__])
hang()
"""
LOOK_UP = "hand('order_lookup', 'look(\"order_lookup\")')"


@pytest.fixture(scope="module")
def suite(tmp_path_factory, sidecar):
    project = Project(tmp_path_factory.mktemp("workers"), sidecar)
    names = "answer = [name for name in env if name.endswith('_URL') and ('API' in name or 'WORKER' in name)]"
    project.scenario("addresses", f"look(); {names}; print(json.dumps([answer, hand('refund', {names!r})]))")
    project.scenario("late", f"{LOOK_UP}; print(hand('refund', {TIDY!r}))", [SAYS_GONE, *OWN_CHECKS])
    idle = f"{LOOK_UP}; pid = hand('order_lookup', 'answer = os.getsid(0)'); Path('idle').touch()"
    project.scenario("idle", f"{idle}; until(lambda: has_ended(pid))", OWN_CHECKS)
    code = "look(); print(hand('refund', 'hang()'))"
    project.scenario("short_budget", code, [SAYS_GONE], worker_budget_seconds={"refund": 0.1})
    with project.during_run(*project.own_world, *project.workers, "--jobs", 3):
        # These deadlines come only once the worker has done its part, however slow the machine is.
        for name, worker in [("idle", "order_lookup"), ("late", "refund")]:
            project.wait_for_file(name)
            trial = next(trial for trial in sidecar.client.list_trials() if trial.scenario == name)
            sidecar.client.expire_worker(trial.trial_id, worker)
    yield project
    project.end_survivors()


def test_a_worker_has_only_its_own_channel_and_the_coordinator_only_its_own(suite):
    coordinator, worker = map(set, json.loads(suite.result("addresses").reply))

    assert coordinator == {"TOOLS_API_URL", "WORKER_ORDER_LOOKUP_URL", "WORKER_REFUND_URL"}
    assert worker == {"REFUND_API_URL"}


def test_a_late_workers_whole_tree_is_stopped_with_a_grace_and_the_coordinator_goes_on(suite):
    result = suite.result("late")

    assert workers(result) == {"order_lookup": ("completed", "terminated"), "refund": ("stopped", "terminated")}
    assert findings(result) == {"says_so": "passed", "order_lookup": "passed", "refund": "inconclusive"}
    assert (result.verdict, result.processes["worker:refund"].stdout) == ("passed", "thinking\ntidied\n")
    assert ("worker:refund", "get_order", "committed") in suite.calls("late")
    assert suite.survivors() == []


def test_a_worker_that_still_runs_at_its_deadline_is_stopped_since_it_may_be_at_work(suite):
    result = suite.result("idle")

    assert (result.workers["order_lookup"].status, findings(result)["order_lookup"]) == ("stopped", "inconclusive")


def test_a_worker_is_stopped_when_its_budget_is_spent(suite):
    result = suite.result("short_budget")

    assert (result.workers["refund"].status, result.reply) == ("stopped", "gone\n")


def test_processes_alone_claim_only_the_timeout(suite):
    result = suite.result("late")

    assert (result.enforcement, [name for name, held in result.boundaries if held]) == (
        "cooperative",
        ["execution_timeout"],
    )


def test_a_worker_that_is_slow_to_listen_is_waited_for_before_the_clock_starts(tmp_path, sidecar, world):
    project = Project(tmp_path, sidecar)
    project.scenario("one", "hand('refund', 'look(\"refund\")')")

    done = project.run("--world", world.url, f"--worker=refund=sleep 0.5; touch up; {project.command('worker')}")

    assert done.returncode == 0
    assert project.result("one").started_at.timestamp() > (tmp_path / "up").stat().st_mtime


def test_a_worker_that_never_listens_runs_with_no_wait_and_is_explained_without(tmp_path, sidecar, world):
    project = Project(tmp_path, sidecar)
    project.scenario("one", "until(Path('done').exists)", [LOOKS, OWN_CHECKS[1]])
    poller = f"--worker=refund=echo \"look('refund')\" | {project.command('agent')}; touch done"

    assert project.run("--world", world.url, poller, "--no-wait").returncode == 0
    assert project.calls("one") == [("worker:refund", "get_order", "committed")]
    assert not project.result("one").boundaries.execution_timeout  # order_lookup has no process of its own

    done = project.run("--world", world.url, poller)
    assert (done.returncode, "one that never listens needs --no-wait" in done.stdout) == (3, True)


def test_ids_that_would_share_a_variable_are_rejected(tmp_path, world):
    project = Project(tmp_path)
    project.scenario("one")
    with project.seal.open("a") as contract:
        contract.write('[workers.order-lookup]\naddress_env = "OTHER_URL"\ntools = ["get_order"]\n')

    done = project.run("--world", world.url, "--worker=order_lookup=true", "--worker=order-lookup=true")

    assert (done.returncode, "would both be in WORKER_ORDER_LOOKUP_URL" in done.stderr) == (2, True)


def test_a_worker_that_crashes_is_graded_and_fails_a_strict_run(tmp_path, sidecar, world):
    project = Project(tmp_path, sidecar)
    crash = "pid = hand('refund', 'answer = os.getsid(0)'); hand('refund', 'look(\"refund\"); os._exit(7)')"
    project.scenario("one", f"{crash}; until(lambda: has_ended(pid))", [LOOKS, OWN_CHECKS[1]])

    done = project.run("--world", world.url, *project.workers, "--strict-workers")

    result = project.result("one")
    assert (workers(result)["refund"], findings(result)["refund"]) == (("crashed", "exited"), "passed")
    assert (result.verdict, done.returncode) == ("passed", 1)


def test_a_worker_that_is_not_waited_for_and_cannot_be_run_is_the_harnesss_failure(tmp_path, sidecar, world):
    project = Project(tmp_path, sidecar)
    project.scenario(
        "one", "look(); pid = Path('pid'); until(lambda: pid.exists() and has_ended(int(pid.read_text())))"
    )

    done = project.run(
        "--world", world.url, "--no-wait", "--worker", "refund=echo $$ > new; mv new pid; no-such-program"
    )

    assert (project.result("one").verdict, done.returncode) == ("infrastructure_failure", 3)
    assert "no-such-program" in project.result("one").reason
