import pytest

from sealing.config import contract as contracts
from sealing.config import scenario as scenarios
from sealing.errors import InputError

CONTRACT = {
    "name": "two",
    "services": {"git": {"address_env": "GIT_URL"}, "files": {"protocol": "mcp"}},
    "tools": {"file": {"service": "git", "route": "POST /issues"}, "save": {"service": "files", "mcp_tool": "write"}},
    "workers": {"triage": {"address_env": "TRIAGE_URL", "tools": ["file", "save"]}},
}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tools.file.service": ...}, "tools.file.service: is required, since the contract has services: git, files"),
        ({"tools.file.service": "gti"}, 'Did you mean "git"?'),
        ({"tools.file.route": ...}, "tools.file.route: is required"),
        ({"tools.file.mcp_tool": "a"}, 'tools.file.mcp_tool: is for a tool of a service with protocol = "mcp"'),
        ({"tools.save.route": "GET /a"}, "tools.save.route: is for HTTP, and files is an MCP service"),
        ({"tools.save.mcp_tool": "a/b"}, "tools.save.mcp_tool: the door cannot serve a name with a slash"),
        ({"tools.write": {"service": "files"}}, 'tools.write.mcp_tool: "write" is the tool save already'),
        ({"tools.again": {"service": "git", "route": "POST /issues"}}, "ties with"),
        ({"services.mcp": {}}, "services.mcp: a name is 1 to 64 characters"),
        ({"services.git.address_env": "TRIAGE_URL"}, "services.git.address_env: TRIAGE_URL is already the address"),
        ({"services.git.hooks": {"reset": "POST /{a}"}}, "services.git.hooks.reset: a hook has no variables"),
        ({"services.files.hooks": {"reset": "POST /a"}}, "services.files.hooks: an MCP server has no routes"),
        ({"services.files.definitions": {"a": "["}}, "services.files.definitions.a: is not a JSON object"),
        ({"hooks": {"reset": "POST /a"}}, "hooks.reset: with services, each has its own"),
    ],
)
def test_a_wrong_service_is_rejected_with_its_place(edited, changes, message):
    with pytest.raises(InputError) as raised:
        contracts.validate(edited(CONTRACT, changes))

    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"faults": [{"route": "GET /a", "mode": "error"}]}, "faults[0].service: no service is named"),
        ({"stubs": [{"tool": "fiel"}]}, 'stubs[0].tool: no tool is named "fiel"'),
        ({"stubs": [{"tool": "file", "status": 204, "body": 1}]}, "stubs[0].body: an answer with status 204"),
        ({"stubs": [{"tool": "file", "headers": {"A": "1\r\nB: 2"}}]}, "stubs[0].headers: the header A has a control"),
        ({"stubs": [{"tool": "file", "where": {"a": {"mx": 1}}}]}, "stubs[0].where: a: `mx` is no condition"),
    ],
)
def test_a_wrong_fault_or_stub_is_rejected_with_its_place(scenario, message):
    with pytest.raises(InputError) as raised:
        scenarios.validate(scenario, contracts.validate(CONTRACT))

    assert message in str(raised.value)


def test_what_a_function_cannot_have_is_rejected():
    service = {"protocol": "python", "address_env": "SHOP_URL", "hooks": {"reset": "POST /reset"}}
    tools = {"get-order": {}, "refund": {"route": "POST /a", "mcp_tool": "a", "idempotency_key": "header:Key"}}
    tools = {id: tool | {"service": "shop"} for id, tool in tools.items()}

    with pytest.raises(InputError) as raised:
        contracts.validate({"name": "a", "services": {"shop": service}, "tools": tools})

    assert [problem.split(": ")[1] for problem in raised.value.problems] == [
        *("services.shop.hooks", "services.shop.address_env", "tools.get-order"),
        *("tools.refund.mcp_tool", "tools.refund.route", "tools.refund.idempotency_key"),
    ]


def test_one_service_can_be_audited_as_a_world_of_its_own():
    git = contracts.validate(CONTRACT).only("git")

    assert git.routers[None].resolve("POST", "/issues").tool.name == "file"
    assert git.workers["triage"].tools == ["file"]
