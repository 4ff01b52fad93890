import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.harness.commands import eventually
from tests.harness.mcp_server import SCRIPT
from worlddoor.running import ports, stdio_bridge
from worlddoor.running.mcp_file import McpServer
from worlddoor.running.services import WorldError
from worlddoor.running.stdio_bridge import StdioServer

REFUSAL = '{"jsonrpc": "2.0", "id": 1, "error": {"code": 1}}'


@pytest.fixture
def socket(tmp_path_factory):
    return tmp_path_factory.mktemp("s") / "s"


@pytest.fixture
def server(socket):
    started = StdioServer(McpServer("notes", SCRIPT, {"GREETING": "hello"}, socket.parent), os.environ, socket)
    started.url = started.start()
    yield started
    started.stop()


@pytest.fixture
def post(server, socket):
    with httpx.Client(transport=httpx.HTTPTransport(uds=str(socket), verify=False), timeout=30) as client:
        yield lambda **message: client.post("http://bridge/mcp", json={"jsonrpc": "2.0", **message})


def call(name, id=1, **arguments):
    return {"id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def test_every_client_can_initialize_and_the_server_hears_it_once(server, post):
    answers = [post(id=id, method="initialize", params={}).json() for id in (1, "two")]
    assert post(method="notifications/initialized").status_code == 202

    assert [(answer["id"], answer["result"]["serverInfo"]["name"]) for answer in answers] == [
        (1, "test"),
        ("two", "test"),
    ]
    assert server.problem() is None
    assert re.findall("got (.*)", server.stop().stderr) == ["initialize", "notifications/initialized"]


def test_clients_that_use_the_same_id_each_get_their_own_answer(post):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: post(**call("answer", result={"n": n})).json(), range(40)))

    assert answers == [{"jsonrpc": "2.0", "id": 1, "result": {"n": n}} for n in range(40)]


def test_a_request_to_the_client_is_refused_and_a_ping_is_answered(post):
    refused, pinged = (post(**call("ask", method=m)).json()["result"]["heard"] for m in ("roots/list", "ping"))

    assert refused["error"] == {"code": -32601, "message": "worlddoor does not pass roots/list on to the agent"}
    assert pinged["result"] == {}


def test_it_runs_with_its_folder_and_variables_and_stopping_ends_its_children(server, socket):
    child, folder, greeting = re.search(r"child (\d+) in (\S+) with (\w+)", server.stop().stderr).groups()

    assert (folder, greeting) == (str(socket.parent), "hello")
    assert not psutil.pid_exists(int(child)) or psutil.Process(int(child)).status() == psutil.STATUS_ZOMBIE
    assert not ports.listens(server.url)
    assert server.problem() is None


def test_a_crash_ends_the_call_and_is_a_problem_with_the_standard_error(server, post):
    assert [post(**call(name)).status_code for name in ("crash", "look")] == [502, 502]

    assert server.problem().startswith("the MCP server notes crashed, with status 1. Its standard error ends:\n")
    assert server.problem().endswith("out of cheese")


def test_long_messages_in_both_directions_at_once_do_not_block_each_other(post):
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda n: post(**call("answer", result={"text": str(n) * 2**20})).json(), range(4))

    assert [answer["result"]["text"] for answer in answers] == [str(n) * 2**20 for n in range(4)]


def test_a_call_that_the_door_gave_up_is_a_problem(server, post):
    with ThreadPoolExecutor() as pool:
        hung = pool.submit(post, **call("hang", id="mine"))
        eventually(lambda: post(method="notifications/cancelled", params={"requestId": "mine"}) and hung.done())

    assert server.problem().startswith("the MCP server notes left a call of hang unanswered")


def test_a_call_that_is_still_open_at_the_end_is_a_problem(server, post, monkeypatch):
    monkeypatch.setattr(stdio_bridge, "ANSWER_SECONDS", 0)
    with ThreadPoolExecutor() as pool:
        pool.submit(post, **call("hang"))

        assert "left a call of hang unanswered" in eventually(server.problem)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["no-such-program"], "could not be started: no-such-program: No such file or directory"),
        (
            [sys.executable, "-c", "exit('no key')"],
            "ended as it started, with status 1. Its standard error ends:\nno key",
        ),
        (["sh", "-c", f"read line; echo '{REFUSAL}'"], 'refused `initialize`: {"code": 1}, with status 0'),
        (
            ["sh", "-c", f"read line; echo '{REFUSAL}'; read line; echo '{REFUSAL.replace('1', '2')}'; read line"],
            'refused `initialize`: {"code": 1}, and `server/discover`: {"code": 2}',
        ),
        (["sleep", "600"], "did not answer `initialize` within 0 s"),
    ],
)
def test_a_server_that_does_not_come_up_says_why(socket, monkeypatch, command, words):
    monkeypatch.setattr(stdio_bridge, "START_SECONDS", 0 if "within" in words else 60)

    with pytest.raises(WorldError) as raised:
        StdioServer(McpServer("notes", command), os.environ, socket).start()

    assert str(raised.value) == f"the MCP server notes {words}"
