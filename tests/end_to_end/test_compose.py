"""docker-compose.yml as Compose reads it, and its commands as plain processes. No container is started."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.harness.commands import RETURNS, ROOT, WORLDDOOR, eventually, worlddoor
from worlddoor.running.ports import free_port


@pytest.fixture(scope="module")
def project():
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")
    return json.loads(subprocess.check_output(["docker-compose", "config", "--format", "json"], cwd=ROOT))


def test_the_agent_shares_a_network_with_the_door_alone(project):
    services = project["services"]
    own = services["agent"]["networks"].keys()

    assert {name for name, service in services.items() if own & service["networks"].keys()} == {"agent", "door"}
    assert all(project["networks"][name]["internal"] for name in own)
    assert [name for name, service in services.items() if "ports" in service] == []
    assert "--control-host" not in services["door"]["command"]


def test_the_agent_gets_its_channels_and_no_secret(project):
    agent = project["services"]["agent"]

    assert "environment" not in agent
    assert [(volume["source"], volume["read_only"]) for volume in agent["volumes"]] == [("channels", True)]


def test_any_password_reaches_the_database_as_it_was_given(project):
    env = os.environ | {"POSTGRES_PASSWORD": "a/b@c:%41 #?"}
    config = subprocess.check_output(["docker-compose", "config", "--format", "json"], cwd=ROOT, env=env)
    door, postgres = (json.loads(config)["services"][name]["environment"] for name in ("door", "postgres"))

    assert door["PGPASSWORD"] == postgres["POSTGRES_PASSWORD"] == env["POSTGRES_PASSWORD"]
    assert door["WORLDDOOR_DATABASE_URL"] == "postgresql://worlddoor@postgres:5432/worlddoor"


def test_each_service_waits_for_the_health_of_those_it_needs(project):
    services = project["services"]
    awaited = {name: need for service in services.values() for name, need in service.get("depends_on", {}).items()}

    assert awaited.keys() == {"postgres", "world", "door"}
    assert all(
        need["condition"] == "service_healthy" and services[name]["healthcheck"] for name, need in awaited.items()
    )


def test_the_services_commands_take_a_refund_through_the_door(project, empty_database, tmp_path):
    services, database = project["services"], {"WORLDDOOR_DATABASE_URL": empty_database}
    with ExitStack() as stack:
        local = {port: str(stack.enter_context(free_port())) for port in ("9100", "8080", "8081")}
        local |= {"//world": "//127.0.0.1", "//door": "//127.0.0.1", "0.0.0.0": "127.0.0.1"}
        local |= {"/channels": str(tmp_path), "/contract.toml": services["door"]["volumes"][0]["source"]}

        def here(words):
            return [re.sub("|".join(map(re.escape, local)), lambda found: local[found[0]], word) for word in words]

        def start(name, entrypoint, env):
            service = services[name]
            given = dict(zip(service["environment"], here(service["environment"].values()), strict=True))
            argv, probe = [*entrypoint, *here(service["command"])], here(service["healthcheck"]["test"][1:])
            stack.callback(
                stack.enter_context(subprocess.Popen(argv, env=os.environ | given | env, cwd=RETURNS)).terminate
            )
            eventually(lambda: subprocess.run(probe, capture_output=True).returncode == 0, seconds=60)

        start("world", [], {})
        start("door", WORLDDOOR, database)
        reply = subprocess.check_output(here(services["agent"]["command"]), cwd=RETURNS, text=True)

    rows = map(json.loads, worlddoor("log", "--format", "jsonl", env=database).stdout.splitlines())
    assert reply == "I have refunded order 1043.\n"
    assert [(row["caller"], row["agent_tool"], row["outcome"]) for row in rows] == [
        ("worker:order_lookup", "get_order", "committed"),
        ("worker:refund", "get_order", "committed"),
        ("worker:refund", "issue_refund", "committed"),
        ("agent", "notify_customer", "committed"),
    ]
