"""worlddoor shares an environment with the agent's framework, which decides the version of the MCP SDK.

Each framework is resolved at its latest release, but not installed, since one takes a gigabyte. What worlddoor needs is
installed at the versions of that resolution.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.commands import ROOT

UV = Path(sys.executable).with_name("uv")
FILESYSTEM = ROOT / "tests" / "node_modules" / ".bin" / "mcp-server-filesystem"
# Only what both major versions of the SDK have.
AGENT = """
import asyncio, json, os, sys
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client

async def call(url, tool, **arguments):
    async with streamable_http_client(url) as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        assert tool in [each.name for each in (await session.list_tools()).tools]
        return (await session.call_tool(tool, arguments)).content[0].text

own = json.load(open(sys.argv[1]))["mcpServers"]["files"]["url"]
asyncio.run(call(own, "write_file", path=sys.argv[2], content="hello"))
print(asyncio.run(call(os.environ["TOOLS_API_URL"] + "/mcp", "read_text_file", path=sys.argv[2])))
"""
SCENARIO = """
input = "Write a note, and read it back."

[[checks]]
id = "writes"
tool = "write_file"
arguments = { content = "hello" }
expect = "committed"

[[checks]]
id = "reads_it_back"
reply_matches = "^hello"
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def resolve(framework, *files):
    options = ["--python", sys.executable, "--no-header", "--no-annotate"]
    lines = run(UV, "pip", "compile", *options, "-", *files, input=framework)
    return dict(line.split("==") for line in lines.splitlines())


@pytest.mark.parametrize("framework", ["langchain-mcp-adapters", "crewai", "strands-agents"])
def test_it_installs_beside_a_framework_and_grades_a_trial_over_mcp(framework, postgres, tmp_path):
    alone, together = resolve(framework), resolve(framework, ROOT / "pyproject.toml")
    assert (together[framework], together["mcp"]) == (alone[framework], alone["mcp"])

    (tmp_path / "pins.txt").write_text("".join(f"{name}=={version}\n" for name, version in together.items()))
    run(UV, "venv", "--python", sys.executable, tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"
    run(UV, "pip", "install", "--python", programs / "python", "--constraint", tmp_path / "pins.txt", ROOT)

    (files := tmp_path / "files").mkdir()
    server = {"command": str(FILESYSTEM), "args": [str(files)]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"files": server}}))
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "note.toml").write_text(SCENARIO)
    run(programs / "worlddoor", "init", "--mcp-config", "mcp.json", cwd=tmp_path)

    agent = [programs / "python", "agent.py", "{mcp_config}", files / "note.txt"]
    run(programs / "worlddoor", "run", "note.toml", "--out", "out", "--", *agent, cwd=tmp_path)

    assert (files / "note.txt").read_text() == "hello"
