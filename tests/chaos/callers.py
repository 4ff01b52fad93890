"""The load: threads that call every sidecar as every kind of caller, never retry, and note what they got."""

import itertools
import threading
import time
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from random import Random
from urllib.parse import urlsplit

from tests.harness.commands import eventually

THREADS = 8
_MIX = [
    ("agent", "GET", "/orders/7"),
    ("agent", "POST", "/orders/cancel"),
    ("refund", "POST", "/refunds/7/issue"),
    ("refund", "GET", "/orders/7"),
    ("order_lookup", "GET", "/orders/7"),
    ("order_lookup", "POST", "/orders/update_status"),
    ("warehouse", "POST", "/orders/update_status"),
]


@dataclass
class Call:
    id: int
    caller: str
    allowed: bool
    sent: float
    ended: float = 0
    status: int | None = None  # of an answer that came whole
    refusal: str | None = None


class Callers:
    def __init__(self, rig, door, random):
        self._sidecars, self._door = rig.sidecars, door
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
        while not self._stopping.wait(random.uniform(0, 0.01)):
            address = urlsplit(random.choice(self._sidecars).url).netloc
            connection = connections.setdefault(address, HTTPConnection(address, timeout=60))
            caller, method, path = random.choice(_MIX)
            call = Call(next(self._ids), caller, (caller, method) != ("order_lookup", "POST"), time.monotonic())
            try:
                self._make(call, connection, method, urlsplit(self._door.address(caller)).path + path, random)
            except (OSError, HTTPException):
                connection.close()
            call.ended = time.monotonic()
            self.calls.append(call)
            if call.refusal in ("no_active_trial", "limits_unreadable") or not (call.status or self.leaving):
                # Leave the processor to whatever is starting again.
                self._stopping.wait(0.03)
        for connection in connections.values():
            connection.close()

    def _make(self, call, connection, method, path, random):
        body = b'{"amount": 5}' if method == "POST" else None
        connection.request(method, f"{path}?call={call.id}", body, {"Content-Type": "application/json"})
        if self.leaving and random.random() < 0.7:
            time.sleep(random.uniform(0, 0.03))
            return connection.close()
        answer = connection.getresponse()
        answer.read()
        call.status, call.refusal = answer.status, answer.getheader("X-Worlddoor-Refusal")
