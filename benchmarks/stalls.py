"""Whether one trial's large bodies hold up another trial's calls."""

import gzip
import json
import multiprocessing
import time
from multiprocessing.synchronize import Event
from statistics import median, quantiles

from benchmarks.figures import table, target
from benchmarks.rig import Rig
from tests.harness.sidecar import HTTP, Door, read_answer

ROUNDS, CALLS, PACE_SECONDS = 5, 400, 0.01
_NUMBERS = json.dumps({"values": list(range(10**6, 10**6 + 1_111_111))}).encode()
BODIES = {
    "a JSON list of numbers": (_NUMBERS, {}),
    "the same, gzipped": (gzip.compress(_NUMBERS), {"Content-Encoding": "gzip"}),
    "600,000 JSON keys": (json.dumps({f"key{n:07}": 1 for n in range(600_000)}).encode(), {}),
    "one JSON string": (json.dumps({"file": "x" * 10**7}).encode(), {}),
}


def compare(rig: Rig) -> None:
    sidecar = rig.sidecar()
    quiet, loud = rig.door(sidecar), rig.door(sidecar)
    for name, (body, headers) in BODIES.items():
        usual, beside = [], []
        for _ in range(ROUNDS):
            usual += _waits(quiet)
            sending, enough = multiprocessing.Event(), multiprocessing.Event()
            arguments = f"{loud.address('refund')}/refunds/1/issue", body, headers, sending, enough
            (sender := multiprocessing.get_context("fork").Process(target=_send, args=arguments)).start()
            sending.wait()
            beside += _waits(quiet)
            enough.set()
            sender.join()
            assert sender.exitcode == 0
        assert median(usual) < PACE_SECONDS * 1000, "the machine is too busy to keep the pace, even with no large body"
        figures = {"alone": _figures(usual), f"beside {name}": _figures(beside)}
        table(
            ["ms", "median", "99th percentile", "longest"], ([k, *(f"{x:.1f}" for x in v)] for k, v in figures.items())
        )
        target(f"99th percentile beside {name}, times the usual", _figures(beside)[1] / _figures(usual)[1], under=5)
    assert {row.outcome for row in loud.log()} == {"committed"}


def _send(url: str, body: bytes, headers: dict[str, str], sending: Event, enough: Event) -> None:
    sending.set()
    while not enough.is_set():
        HTTP.post(url, content=body, headers={"Content-Type": "application/json", **headers}).raise_for_status()


def _waits(door: Door) -> list[float]:
    """Each is counted from when the call was due, so that one stall shows in every call that it delays."""
    connection, channel = door.connect("refund")
    waits, began = [], time.perf_counter()
    with connection:
        for number in range(CALLS):
            due = began + number * PACE_SECONDS
            time.sleep(max(due - time.perf_counter(), 0))
            connection.sendall(b"GET %b/orders/%d HTTP/1.1\r\nHost: door\r\n\r\n" % (channel, number))
            assert read_answer(connection).status_code == 200
            waits.append((time.perf_counter() - due) * 1000)
    return waits


def _figures(waits: list[float]) -> tuple[float, float, float]:
    return median(waits), quantiles(waits, n=100)[-1], max(waits)
