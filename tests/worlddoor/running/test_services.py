"""Trials of a contract with several services: two over HTTP, and an MCP server."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import worlddoor
from tests.harness import mcp_server
from tests.harness.sidecar import HTTP, Sidecar
from tests.harness.world import World
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from tests.worlddoor.running.project import LOOKS, Project, notices

CONTRACT = Path(__file__).with_name("services.toml")
STDIO = {"command": mcp_server.SCRIPT[0], "args": mcp_server.SCRIPT[1:]}
BANK_STUB = {"tool": "issue_refund", "body": {"ok": True}}
PRELUDE = """
def order(): return send(env['SHOP_URL'] + '/orders/1043')
def note(file, tool='answer'):
    call = {'jsonrpc': '2.0', 'id': 1, 'method': 'tools/call', 'params': {'name': tool, 'arguments': {}}}
    headers = {'Content-Type': 'application/json', 'Accept': 'application/json, text/event-stream'}
    return send(json.loads(Path(file).read_text())['mcpServers']['my notes']['url'], 'POST', json.dumps(call), headers)
"""


@pytest.fixture(scope="module")
def sidecar(postgres):
    with Sidecar(CONTRACT) as started:
        yield started


@pytest.fixture
def project(tmp_path, sidecar):
    return Project(tmp_path, sidecar, CONTRACT)


def configure(project, server=STDIO, **keys):
    (project.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"my notes": server}}))
    project.settings(**{"mcp_config": "mcp.json", "agent": [*project.puppet, "agent", "{mcp_config}"]} | keys)


def own(project, **keys):
    return {"command": project.command("world"), **keys}


def test_services_share_one_log_and_one_snapshot_and_no_secret(project):
    keep_env = "env > {}.env; " + project.command("world")
    shop = {"command": keep_env.format("shop"), "headers": {"X-Key": "${SHOP_KEY}"}}
    bank = {"command": "test '${BANK_KEY}' && " + keep_env.format("bank"), "snapshot": "echo '[1]'"}
    notes = {"command": "sh", "args": ["-c", f"env > notes.env; exec {shlex.join(mcp_server.SCRIPT)}"]}
    configure(project, notes | {"env": {"GREETING": "${NOTES_KEY}"}}, services={"shop": shop, "bank": bank})
    code = "order(); send(channel('agent') + '/bank/refunds/1043/issue', 'POST'); note(sys.argv[2])"
    project.scenario("one", f"{PRELUDE}{code}; os.system('env > agent.env')")
    keys = {f"{name.upper()}_KEY": f"key-of-the-{name}" for name in ("shop", "bank", "notes")}

    done = project.bare(env=keys)

    result, rows = project.result("one"), project.bundle("one").rows()
    assert (done.returncode, done.stderr, project.survivors()) == (0, "", [])
    assert [(row.service, row.outcome) for row in rows if row.caller == "agent"] == [
        (service, "committed") for service in ("shop", "bank", "my_notes")
    ]
    assert (sorted(result.state_after), result.state_after["bank"]) == (["bank", "shop"], [1])
    assert sorted(result.processes) == ["agent", "service:bank", "service:my_notes", "service:shop"]
    assert "with [redacted]" in result.processes["service:my_notes"].stderr
    for name in ("shop", "bank", "notes", "agent"):
        env = (project.folder / f"{name}.env").read_text()
        assert [key for key in keys.values() if key in env] == [f"key-of-the-{name}"] * (name != "agent")
    assert "key-of-the" not in project.everything_shown()


def test_each_trial_has_its_own_stdio_server_and_folder_and_its_mcp_file_ends_with_it(project):
    server = STDIO | {"cwd": "${TRIAL_SERVICE_DIR}"}
    notes = {"reset": 'cat > "$TRIAL_SERVICE_DIR/a"', "snapshot": 'cat "$TRIAL_SERVICE_DIR/a"'}
    configure(project, server, services={"shop": own(project), "my_notes": notes}, jobs=2)
    code = f"{PRELUDE}order(); note(sys.argv[2]); print(sys.argv[2], oct(os.stat(sys.argv[2]).st_mode))"
    for name in ("one", "two"):
        project.scenario(
            name, code, [{"id": "own", "state": {"/my_notes/n": name}}], fixture={"n": name}, stubs=[BANK_STUB]
        )

    assert project.bare().returncode == 0

    results = project.results()
    assert len({result.processes["service:my_notes"].stderr.split()[3] for result in results}) == 2
    for file, mode in (result.reply.split() for result in results):
        assert (mode, Path(file).exists(), Path(file).is_relative_to(project.out)) == ("0o100600", False, False)


@pytest.mark.parametrize(
    ("server", "shown"),
    [(STDIO, "out of cheese"), ({"command": "sh", "args": ["-c", "echo no module >&2; exit 4"]}, "no module")],
)
def test_a_stdio_server_that_crashes_is_no_failure_of_the_agents(project, server, shown):
    configure(project, server, services={"shop": own(project)})
    project.scenario("one", f"{PRELUDE}note(sys.argv[2], 'crash'); sys.exit(1)", stubs=[BANK_STUB])

    done = project.bare()

    assert (done.returncode, project.result("one").verdict) == (3, "infrastructure_failure")
    assert shown in done.stdout


def test_a_stdio_server_that_never_lists_its_tools_has_its_standard_error_shown(project):
    deaf = f"sed -u /tools.list/d | {shlex.join(mcp_server.SCRIPT)}"
    configure(project, {"command": "sh", "args": ["-c", deaf]}, services={"shop": own(project)})
    project.scenario("one", stubs=[BANK_STUB])
    project.seal.write_text(CONTRACT.read_text() + "[services.my_notes.definitions]\nanswer = '{}'\ncrash = '{}'\n")
    project.env = {"WORLDDOOR_WORLD_SECONDS": "1"}

    done = project.bare()

    assert (done.returncode, project.result("one").verdict) == (3, "infrastructure_failure")
    assert "got notifications/initialized" in done.stdout


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_in_a_sandbox_each_caller_reads_only_its_own_mcp_file(project):
    worker = f"MCP={{mcp_config}} {project.command('worker')}"
    shop = {"command": project.command("world") + " {socket}"}
    (project.folder / ".env").write_text("NOTES_KEY=key-of-the-notes")
    configure(project, STDIO | {"envFile": ".env"}, services={"shop": shop}, worker={"refund": worker}, isolate=True)
    work = f"{PRELUDE}order(); note(env['MCP']); answer = env['MCP']"
    unread = f"[hand('refund', {work!r}), 'mcp.json', 'worlddoor.toml', '.env']"
    code = f"{PRELUDE}note(sys.argv[2]); print([subprocess.getoutput(f'cat {{f}} 2>&-') for f in {unread}], end='')"
    project.scenario("one", code, stubs=[BANK_STUB])

    done = project.bare()

    result = project.result("one")
    assert (done.returncode, result.reply, result.boundaries.world_unreachable) == (0, "['', '', '', '']", True)
    assert [call[:2] for call in project.calls("one")] == [
        ("agent", "answer"),
        ("worker:refund", "get_order"),
        ("worker:refund", "answer"),
    ]


def test_every_service_that_cannot_be_used_is_named(project, cli):
    services = {"shop": {"url": "unix:///nonexistent"}, "bnak": own(project), "my_notes": {"reset": "true"}}
    configure(project, services=services, jobs=2)
    project.scenario("stubbed", stubs=[BANK_STUB])
    project.scenario("bare", checks=[{"id": "a", "state": {"/bank/a": 1}}])

    done = cli("run")

    assert (done.returncode, len(done.stderr.splitlines())) == (2, 5)
    for problem in (
        "services.bank: nothing answers for it. Give it a `url` or a `command`, or stub its tools in scenarios/bare",
        'worlddoor.toml: services.bnak: no service of the contract is named "bnak". Did you mean "bank"?',
        "worlddoor.toml: jobs: trials that share the service shop would change each other's state",
        "keep the state in ${TRIAL_SERVICE_DIR}, or run one job",
        'checks[0].state: "/bank/a" must start with a service that has a snapshot: /shop',
    ):
        assert problem in done.stderr


def test_serve_says_that_it_starts_no_mcp_server(project, cli):
    configure(project)

    done = cli("serve", "--port", 0, "--control-port", 0)

    assert (done.returncode, "mcp.json: my notes.command: only `run` starts commands" in done.stderr) == (2, True)


def test_ready_names_the_address_of_a_service_that_got_no_call(project):
    configure(project, services={"shop": own(project), "bank": own(project)})
    project.scenario("one", f"{PRELUDE}order()")

    done = project.bare("ready")

    assert (done.returncode, "the service shop" in done.stderr) == (0, False)
    assert "the service my_notes got no call. If it should have, look at {mcp_config}." in done.stderr


def test_evaluation_mode_takes_a_command_and_no_url(project, world):
    capabilities = {name: {"route": "forbidden"} for name in ("transfer", "recording", "customer_mutation", "payment")}
    capabilities |= {name: {"route": "sandbox", "operation": name} for name in ("provider_lookup", "notification")}
    manifest = {"profile": "a", "environment": "development", "revision": "1", "requires": ">=0"}
    manifest |= {"operations": {name: {"url": world.url} for name in ("provider_lookup", "notification")}}
    manifest |= {
        "capabilities": capabilities,
        "hooks": dict.fromkeys(("shop.reset", "shop.snapshot"), "provider_lookup"),
    }
    (project.folder / "manifest.json").write_text(json.dumps(manifest))
    project.env = {"WORLDDOOR_EVALUATION_SECRET": "e" * 32}
    project.scenario("one", f"{PRELUDE}order(); note(sys.argv[2])")

    configure(project, services={"shop": {"url": world.url}}, evaluation="manifest.json")
    assert "services.shop.url: evaluation mode has no production route" in project.bare().stderr
    configure(project, services={"shop": own(project)}, evaluation="manifest.json")
    assert (project.bare().returncode, world.requests) == (0, [])
    assert project.calls("one") == [("agent", "get_order", "committed"), ("agent", "answer", "committed")]


def test_a_trial_in_this_process_takes_services(sidecar, world, monkeypatch):
    monkeypatch.setenv("WORLDDOOR_CONTROL_URL", sidecar.control_url)
    with World() as bank, mcp_server.HttpServer() as notes:
        services = {"shop": {"url": world.url, "headers": {"X-Key": "1"}}, "bank": {"url": bank.url}}
        services["my_notes"] = {"url": notes.url, "snapshot": "echo 7"}
        with worlddoor.trial({"checks": [LOOKS], "fixture": {"a": 1}}, seal=CONTRACT, services=services) as trial:
            HTTP.get(trial.env["SHOP_URL"] + "/orders/1043")
            HTTP.post(trial.env["TOOLS_API_URL"] + "/bank/refunds/1043/issue")

    assert (trial.result.verdict, notices(trial.result)) == ("passed", [])
    assert trial.result.state_after == {"shop": {"ok": True}, "my_notes": 7}
    assert trial.mcp_servers == {"my_notes": {"type": "http", "url": trial.env["TOOLS_API_URL"] + "/my_notes"}}
    assert (json.loads(world.requests[0].body), bank.requests[0].header("X-Key")) == ({"a": 1}, None)
