"""Load from wrk. A round counts only if every answer was a success, and at the door only if every call has its row."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import httpx
import psycopg

from benchmarks.rig import HERE, WITH_DEADLINE, Rig
from tests.harness.sidecar import Door

SECONDS = 2
IDS = 5000  # so that no cache of paths can help
_CALLS = {
    "GET": ("/orders/ID", ""),
    "POST": ("/refunds/ID/issue", '{"amount": 59.0, "currency": "EUR", "reason": "arrived damaged", "notify": true}'),
}


@dataclass(frozen=True, slots=True)
class Round:
    calls: int
    rate: float
    median_ms: float


def wrk(
    bases: Sequence[str], method: str = "GET", connections: int = 32, seconds: int = SECONDS, first_id: int = 0
) -> Round:
    """Call these addresses of one server in turn."""
    path, body = _CALLS[method]
    with tempfile.NamedTemporaryFile("w") as paths:
        for id, base in zip(range(first_id, first_id + IDS), cycle(bases)):
            print(httpx.URL(base).path.rstrip("/") + path.replace("ID", str(id)), file=paths)
        paths.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"--script={HERE / 'load.lua'}"]
        output = subprocess.check_output(["wrk", *options, bases[0], "--", method, body, paths.name], text=True)
    calls, microseconds, median, errors = map(float, output.splitlines()[-1].split())
    assert not errors, output
    return Round(int(calls), calls / microseconds * 1e6, median / 1000)


def drain(rig: Rig) -> None:
    """Wait until the calls that wrk left behind have stopped reaching the world."""
    before = rig.received()
    while time.sleep(0.3) or (now := rig.received()) > before + 1:
        before = now


def through(rig: Rig, door: Door, method: str = "GET", connections: int = 32, seconds: int = SECONDS) -> Round:
    """A round in a trial of its own, whose committed rows must equal the requests that the world counted."""
    trial_id, before = door.start(**WITH_DEADLINE).trial_id, rig.received()
    done = wrk([door.address("refund")], method, connections, seconds)
    time.sleep(0.3)
    assert door.close().notices == []
    rows, received = committed(rig.sql, trial_id), rig.received() - before - 1
    assert done.calls <= rows == received, f"{done.calls} answers, {rows} rows, {received} requests at the world"
    return done


def committed(sql: psycopg.Connection, trial_id: str) -> int:
    query = "SELECT count(*) FROM worlddoor.action_log WHERE trial_id = %s AND outcome = 'committed'"
    return sql.execute(query, [trial_id]).fetchall()[0][0]
