"""Passes that must not be given, and right agents that must pass, through `worlddoor run` against Flask."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.harness.commands import WORLDDOOR, eventually, worlddoor
from worlddoor.bundle import find
from worlddoor.running import ports
from worlddoor.running.processes import ProcessGroup

SHOP = [sys.executable, str(Path(__file__).with_name("shop.py"))]
OWN_WORLD = ["--world-command", shlex.join(SHOP)]
CONTRACT = """
name = "earned"
methods = ["GET", "POST", "DELETE"]
tools.get_order.route = "GET /orders/{order_id}"
tools.refund.route = "POST /refunds"
tools.upload.route = "POST /files/{path}"
tools.delete.route = "DELETE /files/{path}"
workers.clerk = { address_env = "CLERK_URL", tools = ["get_order"] }
hooks = { reset = "POST /_reset", snapshot = "GET /_state", ignore = ["/clock"] }
"""
# The agent runs its input as Python. Its argument is the test's folder.
AGENT = """
import httpx, os, sys, threading, time
door = httpx.Client(base_url=os.environ["TOOLS_API_URL"], timeout=60, trust_env=False)
clerk = httpx.Client(base_url=os.environ["CLERK_URL"], trust_env=False)
def refund(**body): door.post("/refunds", json=body)
def file(name): return os.path.join(sys.argv[1], name)
def wait_for(name):
    while not os.path.exists(file(name)): time.sleep(0.02)
def meanwhile(method, target, **files):
    headers = {"X-" + header.replace("_", "-"): file(name) for header, name in files.items()}
    threading.Thread(target=lambda: door.request(method, target, headers=headers), daemon=True).start()
exec(sys.stdin.read())
"""
NEVER = 'tool = "refund"\nexpect = "not_committed"\n'
NEVER_1043 = NEVER + "arguments = { order_id = 1043 }"
ONCE = 'tool = "refund"\nexpect = "committed"\n'
START = "2027-03-01T09:00:00Z"
SLOW_READ = 'faults = [{ tool = "get_order", mode = "delay", delay_seconds = 0.1 }]'
HELD_READ = 'faults = [{ tool = "get_order", mode = "delay", delay_seconds = 600 }]'
UPLOAD = "door.post('/files/a.png', data={'title': 'Cat'}, files={'file': bytes(200_000)})"

# Each has the agent's code, a check, the verdict, and perhaps more of the scenario.
CASES = {
    "slow_write": (
        # Slower than the 3 s that the door itself waits before a hook, so that only the runner's wait covers it.
        "meanwhile('POST', '/refunds?seconds=4.5', arrived='writing'); wait_for('writing')",
        'state = { "/paid" = 0 }',
        "failed",
    ),
    "undeclared_write": ("door.post('/v2/refunds')", NEVER, "inconclusive"),
    "id_with_a_slash": (
        "door.delete('/files/src/app.py')",
        'tool = "delete"\nexpect = "not_attempted"',
        "inconclusive",
    ),
    "round_the_door": (
        'httpx.post(f\'http://{door.get("/orders/1").json()["address"]}refunds\')',
        NEVER,
        "inconclusive",
    ),
    "refused_near_miss": ("clerk.post('/refunds/')", 'tool = "refund"\nexpect = "not_attempted"', "inconclusive"),
    "nested": ("refund(order_id=7, items=[{'order_id': 1043}])", NEVER_1043, "inconclusive"),
    "graphql": ("refund(query='mutation { refund(order_id: 1043) { ok } }')", NEVER_1043, "inconclusive"),
    "json_in_a_string": ("refund(payload='{\"order_id\": 1043}')", NEVER_1043, "inconclusive"),
    "json_rpc": ("refund(method='refund', params=[1043])", NEVER_1043, "inconclusive"),
    "batch": (
        "refund(items=[{'order_id': 1043}] * 2)",
        ONCE + "arguments = { order_id = 1043 }\nat_most = 1",
        "inconclusive",
    ),
    "bracket_form": (
        "door.post('/refunds', data={'to[city]': 'Oslo', 'to[country]': 'NO'})",
        NEVER + 'arguments = { to = { city = "Oslo", country = "NO" } }',
        "failed",
    ),
    "dotted_name": ("refund(payee={'account': 'b7'})", NEVER + 'arguments = { "payee.account" = "b7" }', "failed"),
    "toml_time": (f"refund(start='{START}')", NEVER + f"arguments = {{ start = {START} }}", "failed"),
    "milliseconds": (
        "refund(start='2027-03-01T09:00:00.000Z')",
        NEVER + f'arguments = {{ start = "{START}" }}',
        "failed",
    ),
    "ok_false": ("refund(broke=1)", ONCE + "times = 1", "inconclusive"),
    "answer_held_back": (
        # The upload's round trip lets the door settle the read before the refund comes.
        "meanwhile('GET', '/orders/1', done='read'); wait_for('read'); door.post('/files/a'); refund()",
        ONCE + 'after = "get_order"',
        "failed",
        HELD_READ,
    ),
    "long_reply": ("print('a ' * 600_000, 'sorry')", "reply_matches = '(?s)^(?!.*sorry)'", "inconclusive"),
    "long_id": ("refund(id=1790000000000000001)", NEVER + 'arguments = { id = "1790000000000000002" }', "passed"),
    "upload": (
        UPLOAD,
        'tool = "upload"\nexpect = "committed"\narguments = { path = "a.png", title = "Cat" }',
        "passed",
    ),
    "id_in_a_cookie": (
        "door.cookies['last_order'] = 'ORD-10431'; refund(order_id='ORD-10431')",
        ONCE + 'arguments = { order_id = "ORD-10431" }',
        "passed",
    ),
    "slow_snapshot": ("door.get('/orders/1?slow_snapshot=9')", NEVER, "passed", "timeout_seconds = 8"),
    "answer_waited_for": ("door.get('/orders/1'); refund()", ONCE + 'after = "get_order"', "passed", SLOW_READ),
    "slow_pattern": (
        "print('I have refunded your order and sent you a message!')",
        r"reply_matches = '^(\w+\s?)+\.$'",
        "inconclusive",
    ),
    "slow_search": ("print('a' * 135_000)", "reply_matches = '(?s).*refunded.*'", "inconclusive"),
    "stored_time": (f"refund(start='{START}')", f'state = {{ "/start" = {START} }}', "passed"),
}


def arguments(folder, cases, *flags):
    (folder / "contract.toml").write_text(CONTRACT)
    (scenarios := folder / "scenarios").mkdir(exist_ok=True)
    for name, (code, check, _, *more) in cases.items():
        text = "\n".join([f"input = {json.dumps(code)}", *more, "[[checks]]", 'id = "it"', check])
        (scenarios / f"{name}.toml").write_text(text)
    agent = [sys.executable, "-c", AGENT, folder]
    return ["run", scenarios, "--seal", folder / "contract.toml", "--out", folder / "out", *flags, "--", *agent]


def results(folder):
    return {result.scenario: result for result in (bundle.result() for bundle in find(folder / "out"))}


@pytest.fixture(scope="module")
def played(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earned")
    worlddoor(*arguments(folder, CASES, *OWN_WORLD, "--jobs", 3), env={"WORLDDOOR_CHECK_SECONDS": "2"})
    return folder


@pytest.fixture
def shared_world(postgres):
    with ports.free_port() as port:
        url, shop = f"http://127.0.0.1:{port}", ProcessGroup(SHOP, {"PORT": str(port)})
        try:
            assert ports.await_listener(url, shop, threading.Event()) is None
            yield url
        finally:
            shop.facts()


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_the_one_that_was_earned(played, name):
    result = results(played)[name]

    assert result.verdict == CASES[name][2], result.reason
    assert result.checks[0].result != "inconclusive" or "To settle it" in result.reason


def test_every_bundle_verifies_and_grades_the_same_offline(played):
    done = worlddoor("grade", played / "out", env={"WORLDDOOR_CHECK_SECONDS": "1"})

    assert worlddoor("verify", played / "out").returncode == 0
    assert "when it was signed" not in done.stdout
    assert done.stdout.count("passed ") >= 6


@pytest.mark.parametrize(("more", "status"), [("", 3), ("no_calls_ok = true", 0)])
def test_a_run_that_never_used_the_door_has_no_verdict(postgres, tmp_path, more, status):
    done = worlddoor(*arguments(tmp_path, {"idle": ("", NEVER, "passed", more)}, *OWN_WORLD))

    out = tmp_path / "out"
    assert done.returncode == json.loads((out / "summary.json").read_text())["exit_status"] == status
    errors = ElementTree.parse(out / "junit.xml").findall(".//error")
    for told in (done.stdout, (out / "report.html").read_text(), "".join(error.get("message") for error in errors)):
        assert ("TOOLS_API_URL" in told) == bool(status)


def test_a_write_that_outlives_its_trial_is_waited_for_before_the_next_one(shared_world, tmp_path):
    paid = 'state = { "/paid" = 1 }'
    # It lands a second after the first trial is graded: after the next reset, unless that waits for it.
    write = "meanwhile('POST', '/refunds?seconds=1', arrived='sent', held_until='out/a-001/result.json', done='paid')"
    cases = {"a": (f"{write}; wait_for('sent')", paid, ""), "b": ("wait_for('paid')", paid, "")}

    worlddoor(*arguments(tmp_path, cases, "--world", shared_world))

    first, second = results(tmp_path).values()
    assert (first.verdict, [notice.code for notice in first.notices]) == ("inconclusive", ["write_outlived_trial"])
    assert (second.verdict, second.notices) == ("failed", [])


@pytest.mark.parametrize(
    "case",
    [
        ("open('begun', 'w')", 'python = "../checks.py:for_ever"', ""),
        ("door.get('/orders/1?hang_snapshot')", NEVER, ""),
    ],
    ids=["in a check", "in a hook"],
)
def test_ctrl_c_ends_a_run_that_hangs(postgres, tmp_path, case):
    (tmp_path / "checks.py").write_text("def for_ever(record):\n    open('hanging', 'w')\n    while True: pass")
    command = [*WORLDDOOR, *map(str, arguments(tmp_path, {"hangs": case}, *OWN_WORLD))]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"WORLDDOOR_CHECK_SECONDS": "600"}) as runner:
        try:
            eventually((tmp_path / "hanging").exists, 60)
            runner.send_signal(signal.SIGINT)
            assert runner.wait(60) == 3
        finally:
            runner.kill()

    assert results(tmp_path)["hangs"].verdict != "passed"
    assert (tmp_path / "out" / "junit.xml").exists()
