"""The load: threads that call every sidecar as every kind of caller, send each call once, and note what they got."""

import itertools
import json
import threading
import time
from http.client import HTTPConnection, HTTPException
from random import Random
from urllib.parse import urlsplit

from tests.chaos.ledger import traceparent
from tests.chaos.record import Call
from tests.chaos.scenario import CAP, MCP_TOOLS
from tests.harness.commands import eventually

THREADS = 8
_CALLS_FOR_AN_ORDER = 24  # so that calls for one order race, and new orders keep coming
_BUSY_CALLS = 250  # a round that goes on for longer is waiting for a process to start
_MIX = [
    ("agent", "get_order"),
    ("agent", "cancel_order"),
    ("agent", "send_mail"),
    ("agent", "read_note"),
    ("reader", "get_order"),
    ("reader", "read_note"),
    ("reader", "cancel_order"),
    ("warehouse", "cancel_order"),
    *itertools.product(("agent", "agent", "clerk"), ("refund", "file_note", "ask_manager", "pay_out")),
]


class Callers:
    def __init__(self, rig, door, random):
        self._all = self._sidecars = rig.sidecars
        self._world, self._channels = door.world.name, {name: urlsplit(door.address(name)).path for name, _ in _MIX}
        self._ids, self._stopping = itertools.count(1), threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(Random(random.random()),)) for _ in range(THREADS)]
        self.calls = []
        self.leaving = False

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def wait_for(self, count, condition=lambda call: call.status):
        """Until this many more calls have ended so."""
        start = len(self.calls)
        eventually(lambda: sum(1 for call in self.calls[start:] if condition(call)) >= count, 60)

    def keep_to(self, *sidecars):
        self._sidecars = sidecars
        self.wait_for(THREADS * 3)

    def _run(self, random):
        connections = {}
        while not self._stopping.wait(random.uniform(0, 0.01 if len(self.calls) < _BUSY_CALLS else 0.2)):
            sidecar = random.choice(self._sidecars)
            # The port of one that has ended may be another program's by now.
            if sidecar.process.returncode is not None or self._found_nothing(self._call(sidecar, connections, random)):
                # Leave the processor to whatever is starting again.
                self._stopping.wait(0.15)
        for connection in connections.values():
            connection.close()

    def _call(self, sidecar, connections, random):
        address = urlsplit(sidecar.url).netloc
        connection = connections.setdefault(address, HTTPConnection(address, timeout=60))
        call = self._next(random, door=int(sidecar is not self._all[0]))
        try:
            self._make(call, connection, random)
        except (OSError, HTTPException):
            connection.close()
        call.ended = time.monotonic()
        self.calls.append(call)
        return call

    def _found_nothing(self, call):
        is_down = call.refusal in ("no_active_trial", "limits_unreadable") or call.status == 502
        return is_down or not (call.status or self.leaving)

    def _next(self, random, door):
        number, (caller, tool) = next(self._ids), random.choice(_MIX)
        order = number // _CALLS_FOR_AN_ORDER - (random.random() < 0.2)
        amount = random.choices([CAP, 40, CAP + 1], [7, 1, 2])[0]
        key = random.choice("aaab") if tool == "refund" and order % 2 else None
        return Call(number, caller, tool, order, amount, key and f"{key}{order}", door, time.monotonic())

    def _make(self, call, connection, random):
        headers = {"Content-Type": "application/json", "Accept": "*/*", "traceparent": traceparent(call.id)}
        method, target, body = self._request(call)
        headers |= {"Idempotency-Key": call.key} if call.key else {}
        connection.request(method, self._channels[call.caller] + target, body and json.dumps(body).encode(), headers)
        if self.leaving and random.random() < 0.7:
            time.sleep(random.uniform(0, 0.03))
            return connection.close()
        answer = connection.getresponse()
        status, body = answer.status, json.loads(answer.read())
        call.status, call.body = _of_result(body) if call.tool in MCP_TOOLS and status == 200 else (status, body)
        is_mcp_refusal = call.tool in MCP_TOOLS and call.status in (403, 503)
        call.refusal = call.body["error"] if is_mcp_refusal else answer.getheader("X-Worlddoor-Refusal")

    def _request(self, call):
        arguments = {"order": call.order, "amount": call.amount}
        if call.tool in MCP_TOOLS:
            params = {"name": call.tool, "arguments": arguments | {"world": self._world, "call": call.id}}
            return "POST", "/desk", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return (
            ("GET", "/shop/get_order", None) if call.tool == "get_order" else ("POST", f"/shop/{call.tool}", arguments)
        )


def _of_result(message):
    """The status and the body that an MCP answer stands for."""
    if "error" in message:
        return 400, message["error"]
    if not message["result"].get("isError"):
        return 200, message["result"]["structuredContent"]
    _, status, body = message["result"]["content"][0]["text"].split(" ", 2)
    return int(status), json.loads(body)
