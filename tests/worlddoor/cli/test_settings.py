"""`worlddoor.toml`, for a contract with no services."""

import json

import pytest

from tests.harness.commands import ROOT
from tests.harness.sidecar import HTTP
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from tests.worlddoor.running.project import Project

TOKEN = "sesame-0123456789"


@pytest.fixture
def project(tmp_path, sidecar):
    project = Project(tmp_path, sidecar)
    project.scenario("one")
    return project


def errors(done):
    assert done.returncode == 2
    return [line.removeprefix("error: ") for line in done.stderr.splitlines()]


def test_paths_and_commands_are_relative_to_the_file_which_is_no_scenario(project, tmp_path_factory):
    (project.scenarios / "one.json").rename(project.folder / "one.json")
    (project.folder / "servers.json").write_text('{"mcpServers": {}}')
    world = {"command": "python -S puppet.py world"}
    project.settings(scenarios=["."], agent=["python", "puppet.py", "agent"], world=world, mcp_config="servers.json")
    config = (project.folder / "worlddoor.toml").rename(project.folder / "other.toml")

    done = project.bare("run", "--config", config, cwd=tmp_path_factory.mktemp("elsewhere"))

    assert (done.returncode, [result.scenario for result in project.results()]) == (0, ["one"])


def test_a_flag_wins_and_what_it_replaces_is_not_read(project, world):
    replaced = {"command": "${NO_SUCH}", "headers": {"X-Key": "${NO_SUCH}"}, "reset": "exit 1"}
    project.settings(world=replaced, repeat=3, isolate=True, seal="${NO_SUCH}", public_url="${NO_SUCH}")

    done = project.bare("run", "--world", world.url, "--repeat", 1, "--no-isolate", "--seal", project.seal)

    [result] = project.results()
    assert (done.returncode, result.boundaries.evaluator_files, world.requests[0].header("X-Key")) == (0, False, None)


def test_a_secret_reaches_its_world_and_nothing_else(project, world):
    world.answer = lambda exchange: exchange.reply(200, {"echo": [TOKEN, "in-a-hook-0123"]})
    headers = {"Authorization": "Bearer ${SHOP_TOKEN}", "X-Pin": "${PIN}", "x-mode": "${NO_SUCH}"}
    project.settings(world={"url": "${SHOP}", "headers": headers, "reset": "echo '${DB_KEY}' > got"})
    project.scenario("one", "look(); Path('seen').write_text(json.dumps(dict(env)))")
    env = {"SHOP": world.url, "SHOP_TOKEN": TOKEN, "COPY": f"x{TOKEN}", "PIN": "42", "DB_KEY": "in-a-hook-0123"}

    done = project.bare("run", "--world-header", "X-Mode: test", env=env | {"MODEL_KEY": "kept"})

    sent = [world.requests[-1].header(name) for name in ("Authorization", "X-Pin", "X-Mode")]
    assert (done.returncode, sent) == (0, [f"Bearer {TOKEN}", "42", "test"])
    assert (project.folder / "got").read_text() == "in-a-hook-0123\n"
    seen = json.loads((project.folder / "seen").read_text())
    assert (seen.keys() & env.keys(), seen["MODEL_KEY"]) == (set(), "kept")
    assert [secret for secret in (TOKEN, "in-a-hook") if secret in project.everything_shown()] == []


def test_every_problem_is_named_at_once_with_its_file_and_key(project, cli, monkeypatch):
    monkeypatch.setenv("KEY", TOKEN)
    world = {"url": "ftp://shop/${KEY}", "headers": {"A": "${NO_SUCH}"}, "reset": ["./seed.sh"], "snapsot": "x"}
    project.settings(world=world, jobs=2, repeat="3", world_command="x", agent=["./nowhere"], worker={"refnd": "x"})

    lines = errors(cli("run"))

    assert sorted(line.split(": ")[1] for line in lines if line.startswith("worlddoor.toml: ")) == [
        *("agent", "jobs", "repeat", "worker", "world.headers.A", "world.reset", "world.snapsot", "world.url"),
        "world_command",
    ]
    for cure in ('Did you mean "snapshot"', "one string for /bin/sh", "NO_SUCH is not set", "`command` under [world]"):
        assert cure in "".join(lines)
    assert (len(lines), TOKEN in "".join(lines)) == (9, False)


def test_what_is_missing_can_be_a_flag_or_a_key(cli):
    seal, agent = errors(cli("run", "scenarios"))

    assert seal.endswith('--seal), or write seal = "contract.toml" in worlddoor.toml')
    assert agent.startswith("agent: end with `--` and the command that runs the agent, or write agent = [")


def test_a_path_that_is_not_there_is_named_by_its_key(project, cli):
    project.settings(seal="contact.toml")

    assert errors(cli("ready")) == [
        'worlddoor.toml: seal: "contact.toml" does not exist. Give its path from the folder of this file.'
    ]


def test_serve_reads_its_own_keys_and_no_others(project, world, serve):
    table = {"url": world.url, "headers": {"X-Key": "${KEY}"}, "reset": "${NO_SUCH}"}
    project.settings(world=table, env_file="door.env", agent=["${NO_SUCH}"], scenarios=["nowhere"])

    sidecar = serve(f"--config={project.folder / 'worlddoor.toml'}", env={"KEY": TOKEN})

    assert HTTP.get(f"{sidecar.url}/orders/1043").status_code == 200
    assert world.requests[0].header("X-Key") == TOKEN
    assert f"TOOLS_API_URL={sidecar.url}\n" in (project.folder / "door.env").read_text()


def test_the_schema_has_a_key_for_each_flag():
    from worlddoor.cli.exploring import explore
    from worlddoor.cli.running import ready, run
    from worlddoor.cli.serving import serve

    flags = {"agent", "services", *(param.name for command in (run, ready, explore, serve) for param in command.params)}
    keys = json.loads((ROOT / "schemas" / "worlddoor.schema.json").read_text())["properties"]

    assert flags ^ keys.keys() == {"$schema", "config", "world_command", "world_path", "world_header"}
