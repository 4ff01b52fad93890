"""A newcomer's way from a published OpenAPI document to calls through the door, by the real commands."""

import re
import tomllib

import pytest

from tests.harness.commands import outside_data, worlddoor
from tests.harness.sidecar import HTTP
from tests.proxy.inbound.mcp_client import connected


@pytest.mark.parametrize(
    ("name", "base_path"), [("petstore3", "/api/v3"), ("google_library", ""), ("netlify_swagger2", "/api/v1")]
)
def test_every_operation_can_be_called_by_http_and_by_mcp(name, base_path, serve, world, tmp_path):
    document = outside_data("openapi") / f"{name}.yaml"
    contract, seal, env_file = tmp_path / "contract.toml", tmp_path / "seal", tmp_path / "door.env"

    started = worlddoor("init", "--openapi", document, "-o", contract)
    assert f"--world http://HOST:PORT{base_path} " in started.stdout
    contract.write_text(re.sub(r"(?m)^# (?=\[workers\.|\w+ = )", "", contract.read_text()))
    sealed = worlddoor("seal", contract, "-o", seal, "--openapi", document)
    assert (sealed.returncode, sealed.stderr) == (0, "")
    sidecar = serve(seal, "--world", world.url + base_path, "--env-file", env_file)
    env = dict(line.split("=", 1) for line in env_file.read_text().splitlines())

    written = tomllib.loads(contract.read_text())
    routes = {tool: re.sub(r"\{.*?\}", "7", entry["route"]).split() for tool, entry in written["tools"].items()}
    for method, path in routes.values():
        HTTP.request(method, env["TOOLS_API_URL"] + path)
    with connected(env["TOOLS_API_URL"]) as agent:
        listed = agent.tools()
        for tool in routes:
            assert not agent.call(tool, **dict.fromkeys(listed[tool].input_schema["properties"], "7"))[0]
    forbidden = written["workers"]["reader"]["tools"][-1]
    method, path = routes[forbidden]
    assert HTTP.request(method, env["READER_API_URL"] + path).status_code == 403
    with connected(env["READER_API_URL"]) as reader:
        assert "not permitted for reader" in reader.call(forbidden)[1]

    expected = [f"{method} {base_path}{path}" for method, path in routes.values()]
    assert [line.partition("?")[0] for line in world.lines] == expected * 2
    rows = sidecar.client.actions(world.requests[0].header("X-Worlddoor-Trial"))
    assert [row.agent_tool for row in rows] == [*routes, *routes, forbidden, forbidden]
