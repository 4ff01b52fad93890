"""Several services behind one door: each has its own server, routes and credential, and they share one log."""

import json
import secrets
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from tests.harness.commands import worlddoor
from tests.harness.sidecar import HTTP, Door, Sidecar
from tests.harness.world import World
from tests.proxy.calls import columns
from worlddoor import InputError

CONTRACT = """
name = "two_services"
rewrite_urls = true
services.git = { address_env = "GIT_URL", hooks = { reset = "POST /_reset" } }
services.chat = {}
services.files = { protocol = "mcp" }
tools.file_issue = { service = "git", route = "POST /items" }
tools.post = { service = "chat", route = "POST /items" }
tools.write_file = { service = "files" }
workers.triage = { address_env = "TRIAGE_API_URL", tools = ["file_issue"] }
actors.bot = { allowed_tools = ["post"] }
"""
GIT_KEY, CHAT_KEY = "the-key-of-git", "the-key-of-chat"


@pytest.fixture(scope="module")
def sidecar(postgres, tmp_path_factory):
    (contract := tmp_path_factory.mktemp("services") / "contract.toml").write_text(CONTRACT)
    with Sidecar(contract) as started:
        yield started


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield SimpleNamespace(git=stack.enter_context(World()), chat=stack.enter_context(World()))


@pytest.fixture
def door(sidecar, servers):
    git = {"url": servers.git.url + "/api", "headers": {"Authorization": GIT_KEY}}
    chat = {"url": servers.chat.url, "headers": {"X-Key": CHAT_KEY}}
    door = Door(sidecar, None, services={"git": git, "chat": chat}, secrets=["from-the-environment"])
    door.start()
    return door


def test_one_route_is_another_tool_in_each_service_with_that_services_credential(door, servers):
    HTTP.post(door.world.env["GIT_URL"] + "/items")
    door.call("agent", "POST", "/chat/items")

    [to_git], [to_chat] = servers.git.requests, servers.chat.requests
    assert (to_git.target, to_git.header("Authorization"), to_git.header("X-Key")) == ("/api/items", GIT_KEY, None)
    assert (to_chat.target, to_chat.header("Authorization"), to_chat.header("X-Key")) == ("/items", None, CHAT_KEY)
    assert columns(door, "service", "agent_tool", "path") == [
        ("git", "file_issue", "/items"),
        ("chat", "post", "/items"),
    ]


@pytest.mark.parametrize(
    ("caller", "target"),
    [
        ("triage", "/chat/items"),
        *(
            ("agent", target)
            for target in ("/items", "/GIT/items", "/%67it/items", "/git/../chat/items", "/git/_reset")
        ),
    ],
)
def test_a_call_for_no_service_or_off_the_list_reaches_no_server(door, servers, caller, target):
    assert door.raw(caller, "POST", target).status_code == 403
    assert servers.git.requests == servers.chat.requests == []
    assert columns(door, "refusal_code") == ["not_permitted"]


def test_a_fault_and_an_actors_step_go_to_their_own_service(door, servers):
    faults = [{"route": "POST /items", "service": "chat", "mode": "error"}]
    door.start(faults=faults, actor_steps=[{"actor": "bot", "on_tool": "file_issue", "tool": "post"}])

    statuses = [
        door.call(*call).status_code for call in [("triage", "POST", "/git/items"), ("agent", "POST", "/chat/items")]
    ]

    assert statuses == [200, 500]
    assert (servers.git.lines, servers.chat.lines) == (["POST /api/items"], ["POST /items"])


def test_one_services_link_reaches_another_as_its_real_address_and_its_cookie_does_not(door, servers):
    link = f"{servers.git.url}/api/items/1"
    servers.git.answer = lambda exchange: exchange.reply(200, {"url": link}, [("Set-Cookie", "session=1; Path=/")])
    with httpx.Client(base_url=door.address("agent"), trust_env=False) as client:
        given = client.post("/git/items").json()["url"]
        client.post("/chat/items", json={"text": f"See {given}"})
        client.post("/git/items")

    assert given == door.address("agent") + "/git/items/1"
    assert json.loads(servers.chat.requests[0].body) == {"text": f"See {link}"}
    assert [each.header("Cookie") for each in (servers.chat.requests[0], servers.git.requests[1])] == [
        None,
        "session=1",
    ]


def test_no_services_secret_is_kept_wherever_it_is_echoed(door, servers):
    echo = [GIT_KEY, CHAT_KEY, "from-the-environment"]
    servers.git.answer = lambda exchange: exchange.reply(200, echo)

    hook = door.client.call_hook(door.world.name, "reset", service="git", body={"orders": 2})
    door.call("agent", "POST", "/git/items")

    assert columns(door, "result") == [hook.result] * 2 == [["[redacted]"] * 3] * 2
    assert (servers.git.lines[0], json.loads(servers.git.requests[0].body)) == ("POST /api/_reset", {"orders": 2})


def test_a_service_with_no_address_is_answered_only_by_stubs(sidecar):
    door = Door(sidecar, None)
    door.start(stubs=[{"tool": "post", "body": {"id": 1}}])

    stubbed, unserved = (door.call("agent", "POST", f"/{service}/items") for service in ("chat", "git"))

    assert (stubbed.json(), unserved.status_code) == ({"id": 1}, 502)
    assert "git has no address" in unserved.text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"url": "http://127.0.0.1:9"}, "the contract has services"),
        ({"services": {"gti": {}}}, 'Did you mean "git"'),
        ({"services": {"git": {"url": "ftp://a"}}}, "is not an http://"),
    ],
)
def test_a_world_that_does_not_fit_the_services_is_rejected(sidecar, given, message):
    with pytest.raises(InputError, match=message):
        sidecar.client.create_world(secrets.token_hex(4), **given)


def test_explain_knows_the_services(sidecar):
    done = worlddoor("explain", sidecar.seal, "--as", "worker:triage", "POST", "/chat/items")

    assert (done.returncode, "post is not permitted for triage" in done.stdout) == (1, True)
