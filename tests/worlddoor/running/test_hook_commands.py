"""`reset` and `snapshot` as commands, and a scenario's fixture."""

import json
import signal

import pytest

from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from tests.worlddoor.running.project import LOOKS, Project, findings, notices

FIXTURE = {"orders": {"1043": {"total": 59, "note": "é"}}}
TOTAL = {"id": "total", "state": {"/orders/1043/total": 59}}


@pytest.fixture
def project(tmp_path, sidecar):
    return Project(tmp_path, sidecar)


def test_each_trial_starts_from_its_own_fixture(project):
    state = '"$TRIAL_SERVICE_DIR/state"'
    reset = f'cat > {state}; test "$TRIAL_SERVICE_URL" = http://127.0.0.1:{{port}} -a $PORT = {{port}}'
    project.settings(world={"command": project.command("world"), "reset": reset, "snapshot": f"cat {state}"}, jobs=2)
    project.scenario("one", checks=[LOOKS, TOTAL], fixture=FIXTURE)
    project.scenario("two", fixture={"orders": {}})

    assert project.bare().returncode == 0
    assert [project.result(name).state_after for name in ("one", "two")] == [FIXTURE, {"orders": {}}]
    assert [row.caller for row in project.bundle("one").rows()] == ["agent"]


def test_a_fixture_is_the_body_of_the_reset_route_even_of_a_new_world(project, sql):
    project.scenario("one", fixture=FIXTURE)

    assert project.run(*project.own_world).returncode == 0
    resets = "SELECT arguments FROM worlddoor.action_log WHERE path = '/_reset' AND world = %s"
    assert sql.execute(resets, [next(iter(project.bundle("one").rows())).world]).fetchall() == [(FIXTURE,)]


@pytest.mark.parametrize(
    ("hooks", "reason"),
    [
        ({"reset": "echo no table ${KEY} >&2; exit 4"}, "the reset command ended with status 4: no table [redacted]"),
        ({"reset": "echo locked >&2; sleep 600", "hook_seconds": 0.5}, "within 0.5 s (`hook_seconds` sets that limit)"),
        ({"snapshot": "echo Done"}, "the snapshot command must print the state as one JSON value: Expecting value"),
        ({"snapshot": "test ! -e ran && echo 1"}, "the snapshot command ended with status 1"),
    ],
)
def test_a_command_that_fails_is_no_failure_of_the_agents(project, world, hooks, reason):
    project.settings(world={"url": world.url, **hooks})
    project.scenario("one", "Path('ran').touch()")

    done = project.bare(env={"KEY": "sesame-0123456789"})

    result = project.result("one")
    assert (done.returncode, result.verdict, notices(result)) == (3, "infrastructure_failure", ["world_unavailable"])
    assert reason in result.reason
    assert reason in " ".join(done.stdout.split())


def test_a_commands_time_is_not_the_agents_and_its_snapshot_is_cleaned(project, world):
    snapshot = r"""test ! -e ran || sleep 3.5; printf '%s' '{"key": "${KEY}", "odd": ["\u0000", 1e999]}'"""
    project.settings(world={"url": world.url, "snapshot": snapshot})
    project.scenario("one", "look(); Path('ran').touch()", timeout_seconds=3)

    assert project.bare(env={"KEY": "sesame-0123456789"}).returncode == 0
    assert project.result("one").state_after == {"key": "[redacted]", "odd": ["\ufffd", "1e999"]}


def test_a_write_that_lands_during_the_snapshot_leaves_it_in_doubt(project, world):
    late_write = f"{project.command('agent')} < late"
    snapshot = f"test ! -e late || {late_write}; echo '{json.dumps(FIXTURE)}'"
    project.settings(world={"url": world.url, "snapshot": snapshot})
    leave = """Path('late').write_text(f"send('{channel('agent')}/refunds/1043/issue', 'POST')")"""
    project.scenario("one", leave, [TOTAL])

    project.bare()

    result = project.result("one")
    assert (findings(result), notices(result)) == ({"total": "inconclusive"}, ["write_outlived_trial"])


def test_ctrl_c_ends_a_command_and_cancels_the_trial(project, world):
    project.settings(
        world={"url": world.url, "reset": f"echo 'Path(\"began\").touch(); hang()' | {project.command('agent')}"}
    )
    project.scenario("one")

    with project.running() as runner:
        project.wait_for_file("began")
        runner.send_signal(signal.SIGINT)
        assert (runner.wait(), project.survivors()) == (3, [])

    assert project.result("one").verdict == "cancelled"


def test_a_fixture_or_a_state_check_with_no_hook_stops_the_run(project, world, cli):
    project.seal.write_text(project.seal.read_text().partition("[hooks]")[0])
    project.settings(world={"url": world.url})
    project.scenario("one", checks=[TOTAL], fixture=FIXTURE)

    done = cli("run")

    assert (done.returncode, world.connections) == (2, 0)
    assert "one.json: fixture: needs a `reset` hook" in done.stderr
    assert "one.json: checks[0].state: needs a `snapshot` hook" in done.stderr
