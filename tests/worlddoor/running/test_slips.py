"""Slips in a set-up that would leave a check unable to fail are pointed out."""

import pytest

from tests.harness.commands import eventually
from tests.worlddoor.running.project import NO_REFUND, Project, notices


@pytest.fixture
def project(tmp_path, sidecar):
    return Project(tmp_path, sidecar)


@pytest.mark.parametrize("listening", ["", " {socket}"])
def test_a_world_that_the_run_starts_can_have_a_base_path(project, listening):
    project.scenario("one", "print(send(channel('agent') + '/orders/1043')[1]['path'], end='')")

    done = project.run("--world-command", project.command("world") + listening, "--world-path", "/v1")

    assert (done.returncode, project.result("one").reply) == (0, "/v1/orders/1043")


@pytest.mark.parametrize("path", ["v1", "/v1?x", "/../v1"])
def test_a_base_path_that_is_none_is_rejected(project, path):
    project.scenario("one")

    done = project.run(*project.own_world, "--world-path", path)

    assert (done.returncode, "base path" in done.stderr) == (2, True)


def test_a_misspelt_argument_is_named(project, world):
    project.scenario("one", "refund()", [NO_REFUND | {"arguments": {"oder_id": 1043, "amount": 5}}])

    done = project.run("--world", world.url)

    assert 'names "oder_id", which issue_refund lacks. Did you mean "order_id"?' in done.stderr
    assert notices(project.result("one")) == ["check_argument_unknown"]


def test_a_write_that_is_no_tool_is_pointed_out(project, world):
    project.scenario("one", "send(channel('agent') + '/v2/refunds/1043/issue', 'POST')", [NO_REFUND])

    assert "POST /v2/refunds/1043/issue: it matches no tool" in project.run("--world", world.url).stdout


@pytest.mark.parametrize(("also", "pointed_out"), [("", True), ("refund()", False)])
def test_a_state_that_changed_with_no_write_at_the_door_is_pointed_out(project, world, also, pointed_out):
    world.answer = lambda exchange: exchange.reply(200, {"refunds": world.lines.count("POST /direct")})
    project.scenario("one", f"look(); send('{world.url}/direct', 'POST'); {also}")

    done = project.run("--world", world.url)

    assert (done.returncode, "unexplained_state_change" in done.stdout) == (3 * pointed_out, pointed_out)


@pytest.mark.parametrize("mode", ["delay", "timeout_before_commit", "timeout_after_commit"])
def test_a_delay_that_outlasts_its_caller_ends_quietly(tmp_path, world, sql, mode):
    project, fault = Project(tmp_path), {"tool": "get_order", "mode": mode, "delay_seconds": 600}
    attempted = {"id": "tried", "tool": "get_order", "expect": "attempted"}
    code = "threading.Thread(target=look, daemon=True).start(); until(Path('held_back').exists)"
    project.scenario(name := f"outlasts_{mode}", code, [attempted], faults=[fault])
    held_back = """SELECT FROM worlddoor.action_log a JOIN worlddoor.trials t ON t.id = a.trial_id
                   WHERE t.scenario->>'name' = %s AND a.fault IS NOT NULL AND a.outcome <> 'pending'"""

    with project.during_run("--world", world.url):
        eventually(lambda: sql.execute(held_back, [name]).rowcount, 60)
        (tmp_path / "held_back").touch()

    assert (project.done.returncode, project.done.stderr) == (0, "")
