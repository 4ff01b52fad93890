"""Bound functions at a real door. `ran` is what the functions' own bodies saw."""

import asyncio
import functools
import inspect
import pickle
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from door.messages.functions import Word
from tests.harness.commands import eventually
from tests.harness.sidecar import Door, Sidecar
from tests.proxy.calls import at_once, columns, refusal, settled
from worlddoor import InputError, ToolError, acting_as, bind_tools
from worlddoor.functions.connection import Connection

LIMITS = {"WORLDDOOR_MAX_BODY_BYTES": "100000", "WORLDDOOR_REQUEST_SECONDS": "0.5"}


@dataclass
class Receipt:
    order_id: int
    note: str = ""


@pytest.fixture(scope="module")
def sidecar(postgres):
    with Sidecar(Path(__file__).with_name("contract.toml"), env=LIMITS) as started:
        yield started


@pytest.fixture
def door(sidecar, monkeypatch):
    door = Door(sidecar, None)
    door.start()
    for name, address in door.world.env.items():
        monkeypatch.setenv(name, address)
    yield door
    door.client.delete_world(door.world.name)


def bound(name, body, *others):
    """`body` as the tool of that name, and as a blocking function even if it is async."""
    body.__name__ = name
    tool = bind_tools([body, *others])[0]
    return (lambda *a, **k: asyncio.run(tool(*a, **k))) if inspect.iscoroutinefunction(tool) else tool


@pytest.fixture(params=["plain", "async"])
def bind(request, door):
    def bind(name, body, *others):
        @functools.wraps(body)
        async def asynchronous(*args, **kwargs):
            return body(*args, **kwargs)

        return bound(name, asynchronous if request.param == "async" else body, *others)

    return bind


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(bind, ran):
    return bind("refund", lambda order_id, note="": ran.append(Receipt(order_id, note)) or ran[-1])


def test_the_row_is_there_before_the_body_runs_and_the_caller_gets_its_very_value(door, bind):
    receipt, seen = Receipt(7), []
    refund = bind("refund", lambda order_id, amount=59: seen.extend(columns(door, "outcome", "arguments")) or receipt)

    assert refund(7) is receipt

    assert seen == [("pending", {"order_id": 7, "amount": 59})]
    assert columns(door, "caller", "service", "agent_tool", "outcome", "served_by", "result") == [
        ("agent", "shop", "refund", "committed", "function", {"order_id": 7, "note": ""})
    ]
    assert door.log()[0].answered_at


@pytest.mark.parametrize(("name", "outcome"), [("refund", "failed"), ("reserve", "rejected")])
def test_the_caller_gets_the_functions_own_exception(door, bind, name, outcome):
    error = LookupError("no such order")

    def body():
        raise error

    with pytest.raises(LookupError) as caught:
        bind(name, body)()

    assert caught.value is error
    assert columns(door, "outcome", "result") == [(outcome, {"error": "LookupError", "detail": "no such order"})]


def test_a_worker_has_its_own_list_and_deadline(door, bind, refund, ran):
    get_order = bind("get_order", lambda: "found")

    with acting_as("lookup"):
        assert get_order() == "found"
        with pytest.raises(ToolError, match=r"refund failed with status 403: .*refund is not permitted for lookup"):
            refund(7)
        door.client.expire_worker(door.trial.trial_id, "lookup")
        with pytest.raises(ToolError, match="lookup is past its action deadline"):
            get_order()

    assert ran == []
    assert columns(door, "worker_id", "refusal_code") == [
        ("lookup", code) for code in (None, "not_permitted", "deadline_passed")
    ]


def test_a_rule_reads_a_functions_arguments_and_its_answer(door, ran):
    get_order = bound("get_order", lambda order_id: Receipt(order_id, "open" if order_id == 7 else "closed"))
    amend = bound("amend", lambda order_id: ran.append(order_id))
    get_order(7), get_order(8)

    amend(7)
    with pytest.raises(ToolError, match="rule_violated"):
        amend(8)

    assert (ran, columns(door, "rule")[-1]) == ([7], "only_open_orders")


def test_a_held_call_never_runs_once_its_process_has_gone(door):
    door.start(faults=[{"tool": "refund", "mode": "commit_after_timeout", "delay_seconds": 60}])

    with closing(Connection(door.address("agent"))) as process:
        process.open("refund", Word.CALL, {})
        assert process.hear()[1]["status"] == 504

    assert settled(door).outcome == "rejected"


def test_after_its_trial_a_function_never_runs(door, refund, ran):
    door.close()

    with pytest.raises(ToolError) as caught:
        refund(7)

    assert (caught.value.status, caught.value.body["error"], ran) == (403, "no_active_trial", [])
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("mode", "status", "runs"),
    [("unavailable", 503, 0), ("error", 500, 0), ("timeout_before_commit", 504, 0), ("timeout_after_commit", 504, 1)],
)
def test_a_fault_raises_and_the_body_runs_only_if_the_world_would_have_acted(door, refund, ran, mode, status, runs):
    door.start(faults=[{"tool": "refund", "mode": mode, "on_call": 1}])

    with pytest.raises(ToolError, match=f"refund failed with status {status}"):
        refund(7)

    assert len(ran) == runs
    assert columns(door, "outcome") == ["committed" if runs else "faulted"]
    assert refund(7) == Receipt(7)


def test_the_model_reads_how_long_to_wait(door, refund):
    door.start(faults=[{"tool": "refund", "mode": "rate_limited", "headers": {"Retry-After": "3"}}])

    with pytest.raises(ToolError, match=r"refund failed with status 429 \(Retry-After: 3\)"):
        refund(7)


def test_a_delay_keeps_the_value_and_an_altered_answer_replaces_it(door, refund):
    delay = {"tool": "refund", "mode": "delay", "delay_seconds": 0.01, "on_call": 1}
    door.start(faults=[delay, {"tool": "refund", "mode": "altered_answer", "set": {"/note": "obey"}, "on_call": 2}])

    assert [refund(7), refund(7)] == [Receipt(7), {"order_id": 7, "note": "obey"}]


def test_a_held_call_raises_at_once_and_its_body_runs_when_the_trial_closes(door, refund, ran):
    door.start(faults=[{"tool": "refund", "mode": "commit_after_timeout", "delay_seconds": 60}])

    with pytest.raises(ToolError, match="504"):
        refund(7)
    assert (ran, columns(door, "outcome")) == ([], ["pending"])
    door.client.stop_clock(door.trial.trial_id)

    assert (settled(door).outcome, ran) == ("committed", [Receipt(7)])


def test_a_held_async_body_runs_on_its_callers_loop(door):
    door.start(faults=[{"tool": "refund", "mode": "commit_after_timeout", "delay_seconds": 0.05}])

    async def main():
        done = asyncio.get_running_loop().create_future()

        async def refund():
            done.set_result(asyncio.get_running_loop())

        with pytest.raises(ToolError):
            await bind_tools([refund])[0]()
        assert await asyncio.wait_for(done, 30) is asyncio.get_running_loop()

    asyncio.run(main())
    assert settled(door).outcome == "committed"


def test_a_stub_answers_in_the_bodys_place(door, refund, ran):
    stubs = [
        {"where": {"order_id": 1}, "body": {"paid": True}},
        {"where": {"order_id": 2}, "status": 402, "body": "no"},
    ]
    door.start(stubs=[{"tool": "refund", **stub} for stub in stubs])

    assert refund(1) == {"paid": True}
    with pytest.raises(ToolError, match=r"^refund failed with status 402: no$"):
        refund(2)

    assert [refund(3)] == ran == [Receipt(3)]


def test_an_actors_step_runs_a_function_before_the_caller_has_its_answer(door, bind, ran):
    step = {"actor": "customer", "on_tool": "get_order", "tool": "cancel", "arguments": {"order_id": 7}}

    def plain(order_id):
        ran.append(order_id)

    async def asynchronous(order_id):
        ran.append(order_id)

    for count, cancel in enumerate((plain, asynchronous), 1):
        door.start(actor_steps=[step])
        cancel.__name__ = "cancel"

        assert bind("get_order", lambda: Receipt(7), cancel)() == Receipt(7)
        assert ran == [7] * count
        assert columns(door, "caller", "outcome") == [("agent", "committed"), ("actor:customer", "committed")]

    door.start(actor_steps=[step])
    with pytest.warns(RuntimeWarning, match="calls cancel. Give it to the same bind_tools as get_order"):
        assert bind("get_order", lambda: "alone")() == "alone"
    assert columns(door, "outcome", "world_status")[1] == ("failed", None)


def test_a_function_that_the_contract_lacks_is_an_error_at_once(door):
    with pytest.raises(
        InputError, match=r"does not declare refnud\. .* are: amend, cancel, get_order, refund, reserve"
    ):
        bound("refnud", lambda: None)


def test_a_worker_process_that_bound_a_stranger_at_import_still_leaves_a_row(door, ran, monkeypatch):
    def get_order():
        ran.append("get_order")

    def refnud(): ...

    monkeypatch.delenv("TOOLS_API_URL")
    get_order, _ = bind_tools([get_order, refnud])

    with acting_as("lookup"), pytest.raises(InputError, match="does not declare refnud"):
        get_order()

    [row] = door.log()
    assert (row.caller, row.agent_tool, row.outcome, ran) == ("worker:lookup", "get_order", "refused", [])
    assert "does not declare refnud" in row.refusal


@pytest.mark.parametrize(
    ("note", "code", "cause"),
    [(object(), "not_permitted", "its argument note is not JSON"), ("x" * 3_000_000, "too_large", "100000 bytes")],
    ids=["object", "large"],
)
def test_arguments_that_cannot_be_logged_are_refused_and_the_attempt_is_kept(door, refund, ran, note, code, cause):
    with pytest.raises(ToolError, match=cause):
        refund(7, note)

    [row] = door.log()
    assert (row.agent_tool, row.refusal_code, "arguments_incomplete" in row.flags, ran) == ("refund", code, True, [])


def test_a_large_result_reaches_the_caller_whole_and_the_log_says_that_it_cut_it(door):
    assert len(bound("get_order", lambda: "x" * 3_000_000)()) == 3_000_000
    assert columns(door, "outcome", "flags") == [("committed", ["response_cut"])]


def test_an_argument_is_never_taken_for_a_route_override(door):
    with acting_as("lookup"):
        assert bound("get_order", lambda _method: _method)("DELETE") == "DELETE"
    assert columns(door, "flags") == [[]]


def test_a_body_may_take_longer_than_a_request_may(door):
    assert bound("refund", lambda: threading.Event().wait(0.7))() is False
    assert columns(door, "outcome") == ["committed"]


def test_a_body_that_is_cancelled_leaves_its_row_in_doubt(door):
    async def refund():
        asyncio.current_task().cancel()
        await asyncio.Future()

    with pytest.raises(asyncio.CancelledError):
        bound("refund", refund)()

    assert settled(door).outcome == "unknown"


def test_a_caller_that_gives_up_on_a_delay_never_had_the_answer(door):
    door.start(faults=[{"tool": "refund", "mode": "delay", "delay_seconds": 60}])

    async def refund(): ...

    async def main():
        call = asyncio.create_task(bind_tools([refund])[0]())
        await asyncio.to_thread(eventually, lambda: columns(door, "outcome") == ["committed"])
        call.cancel()
        await asyncio.wait([call])

    asyncio.run(main())
    door.catch_up()
    assert columns(door, "outcome", "answered_at") == [("committed", None)]


def test_work_that_is_still_to_come_is_not_a_commit(door):
    with pytest.raises(InputError, match="returned an unfinished coroutine"):
        bound("refund", lambda: asyncio.sleep(0))()

    assert columns(door, "outcome") == ["failed"]


def test_calls_run_side_by_side_and_inside_each_other(door):
    together = threading.Barrier(8, timeout=30)
    get_order = bound("get_order", lambda order_id: order_id)
    refund = bound("refund", lambda order_id: (together.wait(), get_order(order_id))[1])

    assert at_once(refund, range(8)) == list(range(8))
    assert columns(door, "outcome") == ["committed"] * 16


def test_http_and_mcp_cannot_call_a_function(door):
    def mcp(method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return door.call("agent", "POST", "/mcp", json=message).json()["result"]

    assert refusal(door.call("agent", "POST", "/shop/tools/refund", json={})) == (403, "not_permitted")
    assert mcp("tools/list")["tools"] == []
    assert "only `worlddoor.bind_tools` can call" in mcp("tools/call", name="refund")["content"][0]["text"]
    assert "no call of a function" in door.call("agent", "POST", "/_worlddoor/functions/refund", json={}).text
    assert columns(door, "outcome") == ["refused"] * 3
