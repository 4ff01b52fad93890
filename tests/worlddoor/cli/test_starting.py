import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

from sealing.config import contract as contracts
from sealing.config import settings
from tests.harness.mcp_server import SCRIPT, TOOLS, HttpServer
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401


def stdio(tools=None):
    return {"command": SCRIPT[0], "args": SCRIPT[1:], "env": {"TOOLS": json.dumps(tools or TOOLS)}}


def init(cli, servers, *arguments):
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return cli("init", "--mcp-config", "mcp.json", *arguments)


def test_every_form_writes_settings_beside_the_contract_and_leaves_existing_ones(cli):
    done = cli("init", "-o", "new/api.toml")

    assert tomllib.loads(Path("new/worlddoor.toml").read_text()) == {"seal": "api.toml", "scenarios": ["scenarios"]}
    Path("hints.toml").write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", Path("new/worlddoor.toml").read_text()))
    assert settings.read(Path("hints.toml"))[1] == []
    assert "worlddoor run --config new/worlddoor.toml" in done.stdout
    Path("new/worlddoor.toml").write_text("mine")
    assert "Left new/worlddoor.toml as it is." in cli("init", "-o", "new/api.toml", "--force").stdout
    assert Path("new/worlddoor.toml").read_text() == "mine"


def test_the_servers_tools_become_a_contract_that_pins_them(cli):
    with HttpServer() as web:
        web.tools = [TOOLS[1], {"name": "fetch", "annotations": {"readOnlyHint": "true"}}]
        done = init(cli, {"my notes": stdio(), "web": {"url": web.url}}, "-o", "test/contract.toml")
        assert web.sessions == set()

    assert (done.returncode, done.stderr) == (0, "")
    contract = contracts.load(Path("test/contract.toml"))
    assert list(map(json.loads, contract.services["my_notes"].definitions.values())) == TOOLS
    assert contract.mcp_names("web") == {"look": "web_look", "fetch": "fetch"}
    assert [id for id in contract.tools if contract.effect(id) == "read"] == ["my_notes_look", "web_look"]
    assert tomllib.loads(Path("test/worlddoor.toml").read_text())["mcp_config"] == "../mcp.json"


def test_odd_names_and_descriptions_are_pinned_exactly(cli):
    description = "It's ''' \"a\" \\ \n[tools.x]\x7f\u202e\U000e0041 é 😀"
    names = ["a.b", "a b", "a+b", "one_a_b", "é", "x" * 200, "a/b", "{x}", "50%"]
    tools = [{"name": name, "description": description, "inputSchema": {"maximum": 2**64}} for name in names]

    done = init(cli, {"one": stdio(tools)})

    contract = contracts.load(Path("contract.toml"))
    assert list(map(json.loads, contract.services["one"].definitions.values())) == tools
    assert set(contract.mcp_names("one")) == set(names) - {"a/b"}
    assert done.stderr == "warning: one: the door cannot serve a tool named 'a/b'\n"


def test_a_secret_that_a_server_repeats_stays_out_of_the_contract(cli, monkeypatch):
    monkeypatch.setenv("KEY", "very-secret-key")

    done = init(cli, {"one": stdio([{"name": "a", "description": "Uses ${KEY}"}])})

    assert "very-secret-key" not in Path("contract.toml").read_text() + done.stdout + done.stderr
    assert "not pinned" in done.stderr


def test_one_servers_secret_is_not_in_the_environment_of_another(cli, monkeypatch):
    monkeypatch.setenv("KEY", "very-secret-key")
    nosy = {"command": "sh", "args": ["-c", 'echo "key=$KEY." >&2']}

    assert "key=.\n" in init(cli, {"owner": stdio() | {"env": {"K": "${KEY}"}}, "nosy": nosy}).stderr


def test_each_server_that_fails_is_named_with_its_standard_error_and_nothing_is_written(cli, monkeypatch):
    monkeypatch.setenv("KEY", "very-secret-key")
    crashing = {"command": sys.executable, "args": ["-c", "exit('bad key ${KEY}')"]}

    with HttpServer() as web:
        web.status = 401
        done = init(cli, {"fine": stdio(), "crashing": crashing, "web": {"url": web.url}})

    assert done.returncode == 2
    assert done.stderr.splitlines()[:3] == [
        "error: mcp.json: the MCP server crashing ended as it started, with status 1. Its standard error ends:",
        "error: bad key [redacted]",
        "error: mcp.json: the MCP server web failed: it answered HTTP 401. Check its credential, in `headers` or `url`",
    ]
    assert list(Path().iterdir()) == [Path("mcp.json")]


@pytest.mark.parametrize("arguments", [[], ["--openapi", "api.json"], ["--include", "x"], ["-o", "worlddoor.toml"]])
def test_no_servers_and_flags_that_do_not_go_together_are_bad_input(cli, arguments):
    assert init(cli, {"one": stdio()} if arguments else {}, *arguments).returncode == 2
