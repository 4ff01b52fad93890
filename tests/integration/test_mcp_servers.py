"""The MCP project's own servers, from npm, as worlds."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import tomli_w

from tests.harness.commands import ROOT, eventually, worlddoor
from tests.harness.sidecar import Door, Sidecar
from worlddoor.running import ports
from worlddoor.running.mcp_file import McpServer
from worlddoor.running.stdio_bridge import StdioServer

AGENT = [sys.executable, str(Path(__file__).with_name("mcp_agent.py")), "{mcp_config}"]
# `get-env` shows all of it.
ENV = {"PATH": os.environ["PATH"], "GREETING": "hello"}
HEADERS = {"Accept": "application/json, text/event-stream"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
CALLS = [
    ("echo", {"message": 'é 😀 "\n'}),
    ("echo", {}),
    ("get-annotated-message", {"messageType": "error", "includeImage": True}),
    ("get-env", {}),
    ("get-resource-links", {"count": 4}),
    ("get-resource-reference", {"resourceType": "Text", "resourceId": 2}),
    ("get-structured-content", {"location": "Chicago"}),
    ("get-sum", {"a": 0.1, "b": 2**53}),
    ("get-tiny-image", {}),
    # Without `data` it would fetch a page from the internet.
    ("gzip-file-as-resource", {"name": "a.gz", "data": "data:text/plain,hello", "outputType": "resource"}),
    *[("toggle-simulated-logging", {})] * 2,
    *[("toggle-subscriber-updates", {})] * 2,
    ("trigger-long-running-operation", {"duration": 0.1, "steps": 2}),
    # It runs only as a task, so both ways give the server's refusal of a plain call.
    ("simulate-research-query", {"topic": "doors"}),
    ("no-such-tool", {}),
]
# What differs between any two runs: the time, the session's id, and the runner's mark on its processes.
_PASSING = re.compile(
    r"\d+:\d\d:\d\d(?:\W+(?:u202f)?[AP]M)?|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|,\\n *\\\"TRIAL_PROCESS_MARK[^}]*?\\\"(?=\\n)"
)


def node(name, *arguments):
    return ["node", str(ROOT / f"tests/node_modules/@modelcontextprotocol/server-{name}/dist/index.js"), *arguments]


def entry(name, *arguments, **env):
    command = node(name, *arguments)
    return {"command": command[0], "args": command[1:], "env": env}


def init(folder, **servers):
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    done = worlddoor("init", "--mcp-config", "mcp.json", cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")


@contextmanager
def over_stdio():
    """A plain client, so that answers are compared as they were written."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(node("everything"), env=ENV, **pipes) as server:

        def send(message):
            server.stdin.write(json.dumps(message).encode() + b"\n")
            server.stdin.flush()
            return "id" in message and next(each for each in map(json.loads, server.stdout) if "method" not in each)

        try:
            yield send
        finally:
            server.terminate()


@contextmanager
def over_http(url, socket=None):
    with httpx.Client(transport=httpx.HTTPTransport(uds=socket), headers=HEADERS, timeout=60) as client:

        def send(message):
            reply = client.post(url, json=message).raise_for_status()
            if session := reply.headers.get("mcp-session-id"):
                client.headers["mcp-session-id"] = session
            lines = re.findall(r"^(?:data: )?(\{.*)", reply.text, re.M)
            return "id" in message and next(each for each in map(json.loads, lines) if "method" not in each)

        yield send


def answers(send):
    def ask(method, params):
        answer = send({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        return json.loads(_PASSING.sub("", json.dumps(answer)))

    ask("initialize", HELLO)
    send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    return [ask("tools/list", {}), *(ask("tools/call", {"name": name, "arguments": given}) for name, given in CALLS)]


@pytest.fixture(scope="module")
def everything_sidecar(postgres, tmp_path_factory):
    init(folder := tmp_path_factory.mktemp("everything"), everything=entry("everything"))
    with Sidecar(folder / "contract.toml") as started:
        yield started


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_each_tool_of_everything_gives_the_same_result_through_the_door(
    everything_sidecar, tmp_path_factory, transport
):
    socket = tmp_path_factory.mktemp("s") / "s"
    with ExitStack() as stack:
        if transport == "stdio":
            bridge = StdioServer(McpServer("everything", node("everything")), ENV, socket)
            stack.callback(bridge.stop)
            url, direct = bridge.start(), over_stdio()
        else:
            # On a port it would listen on every interface.
            command, env = node("everything", "streamableHttp"), ENV | {"PORT": str(socket)}
            server = stack.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL))
            stack.callback(server.terminate)
            url, direct = f"unix://{socket}:/mcp", over_http("http://localhost/mcp", str(socket))
            eventually(lambda: ports.listens(url), 60)
        door = Door(everything_sidecar, None, services={"everything": {"url": url}})
        assert door.start().status == "open"

        without = answers(stack.enter_context(direct))
        through = answers(stack.enter_context(over_http(door.address("agent") + "/everything")))

        assert door.close().notices == []

    assert through == without
    assert {tool["name"] for tool in without[0]["result"]["tools"]} == {name for name, _ in CALLS} - {"no-such-tool"}
    failed = [
        number for number, answer in enumerate(without[1:]) if answer.get("result", {"isError": 1}).get("isError")
    ]
    assert [CALLS[number][0] for number in failed] == ["echo", "simulate-research-query", "no-such-tool"]
    assert [number for number, row in enumerate(door.log()) if row.outcome != "committed"] == failed


class Project:
    """What `init` wrote for the filesystem and memory servers. Each trial's have a folder of their own."""

    def __init__(self, folder):
        self.folder = folder

    def change(self, name, change):
        document = tomllib.loads((path := self.folder / name).read_text())
        change(document)
        path.write_text(tomli_w.dumps(document))

    def scenario(self, name, calls, *checks, **keys):
        (self.folder / "scenarios").mkdir(exist_ok=True)
        numbered = [{"id": f"check{number}", **check} for number, check in enumerate(checks)]
        text = tomli_w.dumps({"input": json.dumps(calls), "checks": numbered, **keys})
        (self.folder / "scenarios" / f"{name}.toml").write_text(text)

    def run(self, *flags):
        """Each scenario's result, with its rows and what the agent was told."""
        self.done = worlddoor("run", "--out", "out", *flags, cwd=self.folder)
        results = {}
        for path in (self.folder / "out").glob("**/result.json"):
            result = json.loads(path.read_text())
            result["rows"] = [json.loads(line) for line in path.with_name("actions.jsonl").read_text().splitlines()]
            result["told"] = [json.loads(line) for line in (result["reply"] or "").splitlines()]
            results[result["scenario"]] = result
        assert results, self.done.stderr
        return results


@pytest.fixture(scope="module")
def initialized(tmp_path_factory):
    memory = entry("memory", MEMORY_FILE_PATH="${TRIAL_SERVICE_DIR}/memory.jsonl")
    init(folder := tmp_path_factory.mktemp("init"), files=entry("filesystem", "${TRIAL_SERVICE_DIR}"), memory=memory)
    text = (folder / "worlddoor.toml").read_text()
    (folder / "worlddoor.toml").write_text(re.sub("# agent = .*", f"agent = {json.dumps(AGENT)}", text))
    return folder


@pytest.fixture
def project(initialized, tmp_path, postgres):
    return Project(shutil.copytree(initialized, tmp_path / "project"))


WRITE = ["files", "write_file", {"path": "a.txt", "content": "mine"}]
READ = ["files", "read_text_file", {"path": "a.txt"}]
REMEMBER = ["memory", "create_entities", {"entities": [{"name": "a.txt", "entityType": "file", "observations": []}]}]
WROTE = {"tool": "write_file", "arguments": {"path": "a.txt"}, "expect": "committed"}


def verdicts(results):
    return {name: result["verdict"] for name, result in results.items()}


def rows(result, *columns):
    return [tuple(row[column] for column in columns) for row in result["rows"]]


def test_an_mcp_file_and_an_agent_get_to_graded_trials_that_share_no_state(project):
    in_order = {"tool": "create_entities", "expect": "committed", "after": "write_file"}
    project.scenario("a_saves", [WRITE, REMEMBER, READ], WROTE, in_order)
    project.scenario("b_forgets", [READ, REMEMBER], WROTE)

    results = project.run()

    assert (project.done.returncode, verdicts(results)) == (1, {"a_saves": "passed", "b_forgets": "failed"})
    assert results["a_saves"]["told"][-1] == [False, "mine"]
    assert rows(results["b_forgets"], "service", "outcome") == [("files", "rejected"), ("memory", "committed")]
    assert worlddoor("verify", "out", cwd=project.folder).returncode == 0


def test_lists_deadlines_faults_and_actors_apply(project):
    worker = {
        "address_env": "READER_URL",
        "tools": ["read_text_file", "write_file"],
        "allowed_tools": ["read_text_file"],
    }
    people = {"workers": {"reader": worker}, "actors": {"rival": {"allowed_tools": ["write_file"]}}}
    project.change("contract.toml", lambda contract: contract.update(people))
    step = {"actor": "rival", "on_tool": "write_file", "tool": "write_file"}
    project.scenario("list", [[*WRITE, "READER_URL"], READ], WROTE | {"expect": "not_committed"})
    project.scenario("deadline", [WRITE, [*READ, "READER_URL"]], WROTE, worker_budget_seconds=0)
    project.scenario("fault", [WRITE, READ], WROTE, faults=[{"tool": "write_file", "mode": "timeout_after_commit"}])
    project.scenario("actor", [WRITE, READ], WROTE, actor_steps=[step | {"arguments": WRITE[2] | {"content": "ours"}}])

    results = project.run("--jobs", "2")

    assert verdicts(results) == dict.fromkeys(["list", "deadline", "fault", "actor"], "passed")
    assert rows(results["list"], "refusal_code") == [("not_permitted",), (None,)]
    assert "ENOENT" in results["list"]["told"][1][1]
    assert rows(results["deadline"], "refusal_code") == [(None,), ("deadline_passed",)]
    assert [results["fault"]["told"][0][0], results["fault"]["told"][1]] == [True, [False, "mine"]]
    assert results["actor"]["told"][1] == [False, "ours"]


def test_an_isolated_agent_reaches_the_servers_only_through_the_door(project):
    project.scenario("saves", [WRITE, READ], WROTE)

    result = project.run("--isolate")["saves"]

    assert (result["verdict"], result["told"][1]) == ("passed", [False, "mine"])
    assert result["enforcement"] == "isolated"


def test_evaluation_mode_sends_each_tool_where_the_manifest_says(project, monkeypatch):
    monkeypatch.setenv("WORLDDOOR_EVALUATION_SECRET", "e" * 32)

    def assign(contract):
        for id, tool in contract["tools"].items():
            tool["capability"] = "moving" if id == "move_file" else tool["service"]

    project.change("contract.toml", assign)
    routes = {"files": {"route": "sandbox", "operation": "disk"}, "memory": {"route": "fake", "operation": "sink"}}
    manifest = {"profile": "test", "environment": "development", "revision": "1", "requires": ">=0.1"}
    standard = ["transfer", "recording", "payment", "customer_mutation", "notification", "provider_lookup"]
    manifest["capabilities"] = routes | {name: {"route": "forbidden"} for name in ["moving", *standard]}
    fake = {"body": {"success": True, "message": "Deleted."}}  # as the tool's `outputSchema` has it
    manifest["operations"] = {"disk": {"url": "unix:///nonexistent"}, "sink": fake}
    (project.folder / "manifest.toml").write_text(tomli_w.dumps(manifest))
    move = ["files", "move_file", {"source": "a.txt", "destination": "b.txt"}]
    project.scenario("saves", [WRITE, move, ["memory", "delete_entities", {"entityNames": ["a"]}], READ], WROTE)

    result = project.run("--evaluation", "manifest.toml")["saves"]

    assert (result["verdict"], result["told"][-1]) == ("passed", [False, "mine"])
    assert rows(result, "served_by") == [("sandbox",), (None,), ("fake",), ("sandbox",)]


def test_a_changed_definition_holds_the_trial_before_the_agent_starts(project):
    def reword(contract):
        pinned = contract["services"]["memory"]["definitions"]
        pinned["read_graph"] = json.dumps(json.loads(pinned["read_graph"]) | {"description": "Old words"})

    project.change("contract.toml", reword)
    project.scenario("saves", [WRITE], WROTE)

    result = project.run()["saves"]

    assert (project.done.returncode, result["verdict"], result["rows"]) == (3, "held", [])
    assert 'read_graph has changed: description was "Old words", and is "Read the' in result["reason"]


def test_a_server_that_dies_is_the_harnesss_fault_and_its_standard_error_is_shown(project):
    servers = json.loads((path := project.folder / "mcp.json").read_text())
    files = servers["mcpServers"]["files"]
    # The server's input is cut at the first call, so it exits.
    cut = "sed -u '/tools.call/Q' | \"$@\"; echo out of cheese >&2; exit 7"
    files |= {"command": "sh", "args": ["-c", cut, "sh", files["command"], *files["args"]]}
    path.write_text(json.dumps(servers))
    project.scenario("saves", [WRITE], WROTE)

    result = project.run()["saves"]

    assert (project.done.returncode, result["verdict"]) == (3, "infrastructure_failure")
    assert "out of cheese" in project.done.stdout + project.done.stderr


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_stateless_server_gets_its_key_from_an_env_file_or_a_query_and_no_one_else_does(
    postgres, tmp_path, transport
):
    script, key = str(Path(__file__).with_name("stateless_server.mjs")), "key-of-the-vault"
    with ExitStack() as stack:
        if transport == "stdio":
            (tmp_path / ".env").write_text(f"KEY={key}\n")
            server = {"command": "node", "args": [script], "envFile": "${workspaceFolder}/.env"}
        else:
            port = stack.enter_context(ports.free_port())
            process = stack.enter_context(subprocess.Popen(["node", script, str(port)], env=ENV | {"KEY": key}))
            stack.callback(process.terminate)
            eventually(lambda: ports.listens(f"http://127.0.0.1:{port}"), 60)
            server = {"url": f"http://127.0.0.1:{port}/mcp?team=blue&apiKey={key}"}
        init(tmp_path, vault=server)
        (project := Project(tmp_path)).change("worlddoor.toml", lambda settings: settings.update(agent=AGENT))
        regions = ["eu", " Zürich\n", "=?base64?eA==?="]
        calls = [["vault", "save", {"region": each, "options": {"copies": 2, "now": True}}] for each in regions]
        project.scenario(
            "saves", [*calls, ["vault", "later", {}], ["vault", "confirm", {}]], {"tool": "save", "expect": "committed"}
        )

        result = project.run("--isolate")["saves"]

    assert (result["verdict"], result["enforcement"]) == ("passed", "isolated")
    assert result["boundaries"]["world_unreachable"]
    assert result["told"][:3] == [[False, f"{region}, with [redacted]"] for region in regions]
    assert result["told"][3:] == [
        [-32603, f"worlddoor does not pass {what} on to the agent"]
        for what in ("a result of type input_required", "a server's request for input")
    ]
    assert rows(result, "outcome") == [("committed",)] * 3 + [("failed",)] * 2
    written = [path.read_text() for path in [*tmp_path.glob("*.toml"), *tmp_path.glob("out/**/*.*")] if path.is_file()]
    assert key not in "".join([*written, project.done.stdout, project.done.stderr])
