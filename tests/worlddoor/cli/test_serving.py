import json
import os
import secrets
import socket
import stat
from pathlib import Path

import pytest

from tests.conftest import CONTRACT
from tests.harness.commands import eventually, worlddoor
from tests.harness.sidecar import HTTP, Sidecar
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from worlddoor import ControlError


@pytest.fixture
def contract(tmp_path):
    """The harness's contract, as a project of its own."""
    path = tmp_path / "contract.toml"
    path.write_text(CONTRACT.read_text().replace('"shop"', f'"{secrets.token_hex(6)}"'))
    return path


@pytest.fixture
def trial(cli, monkeypatch):
    def trial(sidecar, *arguments):
        monkeypatch.setenv("WORLDDOOR_CONTROL_URL", sidecar.control_url)
        return cli("trial", *arguments)

    return trial


def addresses(path):
    return dict(line.split("=", 1) for line in path.read_text().splitlines())


def channel(sidecar, env, name):
    """An address from an earlier start, at this one's port."""
    return f"{sidecar.url}/w/{env[name].partition('/w/')[2]}"


def test_tokens_and_the_open_trial_outlast_a_restart_and_only_a_new_seal_ends_it(postgres, contract, world, trial):
    file = contract.with_name("door.env")
    arguments = (contract, "--world", world.url, "--env-file", file)
    with Sidecar(*arguments) as first:
        env = addresses(file)
        assert set(env) == {"TOOLS_API_URL", "ORDER_LOOKUP_API_URL", "REFUND_API_URL"}
        assert (env["TOOLS_API_URL"], stat.S_IMODE(file.stat().st_mode)) == (first.url, 0o600)
        assert HTTP.get(f"{first.url}/standing").status_code == 200
        Path("late.toml").write_text("worker_budget_seconds = { refund = 0 }")
        started = trial(first, "start", "late.toml").stdout.strip()
        assert [(t.scenario, t.status) for t in first.client.list_trials()] == [
            ("late", "open"),
            ("standing", "closed"),
        ]
        assert "wdt1" not in first.output()

    with Sidecar(*arguments) as second:
        assert HTTP.get(channel(second, env, "ORDER_LOOKUP_API_URL") + "/orders/1").status_code == 200
        assert HTTP.get(channel(second, env, "REFUND_API_URL") + "/orders/2").json()["error"] == "deadline_passed"
        assert len(list(second.client.actions(started))) == 2

    contract.write_text(contract.read_text() + '[tools.ping]\nroute = "GET /ping"')
    with Sidecar(*arguments) as third:
        ended = third.client.get_trial(started)
        assert (ended.status, [notice.code for notice in ended.notices]) == ("cancelled", ["seal_changed"])
        assert HTTP.get(channel(third, env, "REFUND_API_URL") + "/orders/3").status_code == 200
        trial(third, "close")

    with Sidecar(*arguments) as fourth:
        assert HTTP.get(f"{fourth.url}/refused").json()["error"] == "no_active_trial"
        assert "no trial is open" in fourth.output()
        assert trial(fourth, "start", "--standing").returncode == 0
        assert HTTP.get(f"{fourth.url}/again").status_code == 200

    assert world.lines == ["GET /standing", "GET /orders/1", "GET /orders/3", "GET /again"]


def test_two_projects_on_one_database_share_no_world_token_or_trial(serve, contract, door, world):
    other = serve(contract)

    twin = other.client.create_world(door.world.name, world.url)

    assert other.client.start_trial(twin.name).status == "open"
    assert HTTP.get(channel(other, door.world.env, "TOOLS_API_URL") + "/a").json()["error"] == "identity_conflict"
    assert len(other.client.list_trials()) == 1
    with pytest.raises(ControlError, match="no trial has the id"):
        other.client.close_trial(door.trial.trial_id)
    other.client.delete_world(twin.name)
    assert door.call("agent", "GET", "/b").status_code == 200
    assert world.lines == ["GET /b"]


def test_a_held_trial_never_opens_and_leaves_no_standing_one_in_its_place(serve, contract, world, cli, trial):
    cli("seal", contract, "-o", "seal")
    index = Path("seal/door.json")
    index.write_text(json.dumps(json.loads(index.read_text()) | {"enforces": ["worker_permissions"]}))
    Path("late.toml").write_text("worker_budget_seconds = 0")
    sidecar = serve("seal", "--world", world.url)

    held = trial(sidecar, "start", "late.toml")

    assert held.returncode == 3
    assert "worker_limits_not_enforced" in held.stderr
    assert "Seal the contract again" in held.stderr
    refund = sidecar.client.get_world("default").env["REFUND_API_URL"]
    assert HTTP.post(f"{refund}/refunds/1/issue").json()["error"] == "no_active_trial"
    assert world.lines == []
    assert sidecar.client.close_trial(held.stdout.strip()).status == "held"
    assert sidecar.client.evidence(held.stdout.strip())["payload"]
    assert trial(sidecar, "start").returncode == 0


def test_a_dead_world_is_named_and_an_env_file_that_is_a_pipe_is_not_replaced(serve, contract, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        sidecar = serve(contract, "--world", f"unix://{tmp_path}/dead", "--env-file", pipe)

        assert reader.readline() == f"TOOLS_API_URL={sidecar.url}\n"
    assert pipe.is_fifo()
    assert HTTP.get(f"{sidecar.url}/a").status_code == 502
    eventually(lambda: f"nothing listens at unix://{tmp_path}/dead" in sidecar.output())


def test_a_busy_port_is_one_line(postgres, contract):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = worlddoor("serve", contract, "--port", 0, "--control-port", port)

    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert line.endswith(f"127.0.0.1:{port}: Address already in use. Choose another with --control-port.")


@pytest.mark.parametrize("option", [("--env-file", "door.env"), ("--world-header", "X-Key: 1")])
def test_an_option_of_the_default_world_is_not_ignored_without_one(postgres, contract, option):
    done = worlddoor("serve", contract, "--port", 0, "--control-port", 0, *option, cwd=contract.parent)

    assert done.returncode == 2
    assert "needs --world" in done.stderr


def test_trial_ends_the_worlds_open_trial_and_lists_it(sidecar, door, trial):
    world = ("--world", door.world.name)
    assert "Close or cancel it first" in trial(sidecar, "start", *world).stderr

    assert trial(sidecar, "cancel", *world).stdout == f"{door.trial.trial_id} cancelled\n"

    assert "has no open trial" in trial(sidecar, "close", *world).stderr
    [_, line] = trial(sidecar, "list", *world).stdout.splitlines()
    assert line.split()[:4] == [door.trial.trial_id, door.world.name, "unnamed", "cancelled"]


def test_a_bad_scenario_is_reported_under_its_files_name(sidecar, door, trial):
    Path("bad.toml").write_text("timeout = 1")

    done = trial(sidecar, "start", "bad.toml", "--world", door.world.name)

    assert done.returncode == 2
    assert done.stderr.startswith(
        'error: bad.toml: timeout: no key is named "timeout". Did you mean "timeout_seconds"?'
    )
