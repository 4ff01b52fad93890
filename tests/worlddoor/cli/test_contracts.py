import hashlib
import json
from pathlib import Path

import pytest

from sealing.config import contract as contracts
from tests.conftest import CONTRACT
from tests.harness.commands import RETURNS, ROOT
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401


def test_the_starting_contract_seals_and_is_not_written_over(cli):
    assert cli("init", "-o", "new/contract.toml").returncode == 0
    sealed = cli("seal", "new/contract.toml", "-o", "seal")

    assert (sealed.returncode, sealed.stderr) == (0, "")
    assert hashlib.sha256(Path("seal/door.json").read_bytes()).hexdigest() in sealed.stdout
    assert contracts.load(Path("new/contract.toml")).rewrite_urls
    Path("new/contract.toml").write_text("mine")
    assert cli("init", "-o", "new/contract.toml").returncode == 2
    assert Path("new/contract.toml").read_text() == "mine"


def test_a_bad_contract_gets_a_line_for_each_mistake_and_no_seal(cli):
    Path("bad.toml").write_text('name = "a"\ntols = 1\nworkers."\\u001b[2J" = { tools = ["x"] }')

    done = cli("seal", "bad.toml", "-o", "seal")

    assert done.returncode == 2
    assert [line.split(": ")[:3] for line in done.stderr.splitlines()] == [
        ["error", "bad.toml", place]
        for place in ("tols", r"workers.\x1b[2J", r"workers.\x1b[2J.address_env", r"workers.\x1b[2J.tools")
    ]
    assert not Path("seal").exists()


def test_a_huge_bound_in_a_tools_parameters_stays_a_number(cli):
    tool = 'tools.a = { route = "GET /a", parameters.properties.id.maximum = 9223372036854775807 }'
    Path("contract.toml").write_text(f'name = "a"\n{tool}')

    cli("seal", "contract.toml", "-o", "seal")

    sealed = json.loads(Path("seal/contract.json").read_text())
    assert sealed["tools"]["a"]["parameters"]["properties"]["id"] == {"maximum": 2**63 - 1}


@pytest.mark.parametrize(
    ("caller", "method", "target"),
    [
        ("order_lookup", "GET", "/orders/1043?x=1"),
        ("order_lookup", "POST", "/orders/update_status"),
        ("order_lookup", "GET", "/orders/cancel"),
        ("order_lookup", "GET", "/orders/a%2Fb"),
        ("order_lookup", "GET", "/orders/1?_method=POST"),
        ("order_lookup", "DELETE", "/orders/1"),
        ("warehouse", "POST", "/orders/update_status"),
        ("agent", "GET", "/anything"),
        ("agent", "POST", "/_reset"),
    ],
)
def test_explain_says_what_the_door_does(cli, door, caller, method, target):
    reply = door.raw(caller, method, target)
    [row] = door.log()

    done = cli("explain", CONTRACT, "--as", row.caller, method, target)

    if reply.is_success:
        assert (done.returncode, done.stdout.partition(":")[0]) == (0, "allowed")
    else:
        assert done.returncode == 1
        assert done.stdout.startswith(f"refused: {row.refusal_code} ({reply.status_code}): {row.refusal}\n")
    assert f"tool: {row.agent_tool or 'none'}" in done.stdout


def test_a_refusal_names_the_option_of_init_that_lifts_it(cli):
    paths = {"/files/{path}": {"get": {"operationId": "read"}}}
    Path("api.json").write_text(json.dumps({"swagger": "2.0", "basePath": "/api/v1", "paths": paths}))

    def explain(*options):
        cli("init", "--openapi", "api.json", "--force", *options)
        with Path("contract.toml").open("a") as contract:
            contract.write('[workers.a]\naddress_env = "A"\ntools = ["read"]')
        return cli("explain", "contract.toml", "--as", "worker:a", "GET", "/api/v1/files/src/app.py").stdout

    assert "--keep-base-path" in explain()
    assert '"GET /api/v1/files/{path+}" would allow this' in explain("--keep-base-path")
    assert explain("--keep-base-path", "--slash-in", "path").splitlines() == [
        "allowed: read is on the list of worker:a",
        "tool: read, GET /api/v1/files/{path+}",
        "arguments: path = src/app.py",
    ]


@pytest.mark.parametrize("options", [["--keep-base-path"], ["--slash-in", "path"]])
def test_an_option_of_the_import_needs_a_document(cli, options):
    done = cli("init", *options)

    assert (done.returncode, "--openapi" in done.stderr, Path("contract.toml").exists()) == (2, True, False)


@pytest.mark.parametrize("call", [["refund"], ["POST", "/refunds"]])
def test_explain_takes_arguments_and_shows_what_each_rule_says(cli, call):
    def explain(caller, amount):
        done = cli(
            "explain", ROOT / "tests/harness/rules.toml", "--as", caller, *call, "order_id=7", amount, "account=a"
        )
        return done.returncode, [line[:24] for line in done.stdout.splitlines() if line.startswith("rule")]

    assert explain("agent", "amount=9") == (0, ["rule cap: kept", "rule once: kept", "rule yes: is not about t"])
    assert explain("agent", "amount=900") == (1, ["rule cap: refused", "rule once: kept", "rule yes: refused"])
    assert explain("worker:trainee", "amount=900")[1][-1] == "rule watched_yes: broken"


def test_explain_suggests_the_caller_that_was_meant(cli):
    done = cli("explain", CONTRACT, "--as", "refund", "GET", "/orders/1")

    assert done.returncode == 2
    assert 'Did you mean "worker:refund"?' in done.stderr


def test_a_bug_of_the_command_is_no_verdict_rather_than_a_failure(cli, monkeypatch):
    monkeypatch.setattr(contracts, "load", lambda _: 1 / 0)

    done = cli("seal", CONTRACT, "-o", "seal")

    assert done.returncode == 3
    assert "ZeroDivisionError" in done.stderr


def test_explain_does_not_take_a_tools_name_for_a_method(cli):
    done = cli("explain", RETURNS / "contract.toml", "issue_refund", '{"amount": 5}')

    assert (done.returncode, "give each argument once, as NAME=VALUE" in done.stderr) == (2, True)
