"""One sidecar's start and memory, and what it asks of PostgreSQL."""

import asyncio
import resource
import subprocess
import time
from functools import partial
from statistics import median

import psutil

from benchmarks import caller, load
from benchmarks.figures import interleaved, spread, table, target
from benchmarks.rig import CONTRACT, Rig
from tests.harness.commands import WORLDDOOR
from tests.harness.sidecar import HTTP, Sidecar

MB = 10**6


def start(rig: Rig) -> None:
    def ready() -> float:
        began = time.perf_counter()
        with Sidecar(CONTRACT, "--world", rig.world) as sidecar:
            HTTP.get(f"{sidecar.url}/orders/1043").raise_for_status()
            return time.perf_counter() - began

    def help() -> float:
        began = time.perf_counter()
        subprocess.run([*WORLDDOOR, "--help"], check=True, capture_output=True)
        return time.perf_counter() - began

    taken = interleaved({"ready": ready, "help": help}, rounds=7)
    target("seconds from `serve` to its first answered call", median(taken["ready"]), under=2)
    target("seconds for `--help`", median(taken["help"]), under=0.3)


def endurance(rig: Rig) -> None:
    door = rig.door(rig.sidecar())
    process, calls, marks = psutil.Process(door.sidecar.process.pid), 0, []
    backend = psutil.Process(rig.sql.info.backend_pid)
    [(wal,)] = rig.sql.execute("SELECT pg_current_wal_lsn()")
    while calls < 500_000:
        calls += load.through(rig, door, ("GET", "POST")[len(marks) % 2], seconds=10).calls
        marks.append((calls, process.memory_info().rss / MB))
    server = psutil.Process(backend.ppid())
    # This connection's own work, counting the rows, is no part of the door's.
    busy = sum(sum(each.cpu_times()[:4]) for each in [server, *server.children()] if each != backend)
    [(rows, stored, written)] = rig.sql.execute(
        """SELECT count(*), pg_total_relation_size('worlddoor.action_log'), pg_current_wal_lsn() - %s::pg_lsn
           FROM worlddoor.action_log""",
        [wal],
    )
    table(["calls", "resident MB"], ([f"{calls:,}", f"{size:.1f}"] for calls, size in [*marks[:-1:3], marks[-1]]))
    table(
        ["PostgreSQL, for each row", "bytes stored", "bytes of WAL", "µs of processor"],
        [[f"over {rows:,} rows", f"{stored / rows:,.0f}", f"{written / rows:,.0f}", f"{busy / rows * 1e6:.0f}"]],
    )
    target("most resident MB", max(size for _, size in marks), under=150)
    target("resident at the end, times that after 10 s", marks[-1][1] / marks[0][1], under=1.05)


def slow_world(rig: Rig) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    world = rig.uvicorn("benchmarks.slow:app")
    door = rig.door(rig.sidecar(), world)

    def thousand(base: str) -> float:
        began = time.perf_counter()
        asyncio.run(caller.call(f"{base}/orders/1043", 1000, 1000))
        return time.perf_counter() - began

    taken = interleaved({"direct": partial(thousand, world), "door": partial(thousand, door.address("refund"))}, 5)
    assert load.committed(rig.sql, door.trial.trial_id) == 5000
    table(["1,000 calls at once, of a second each", "seconds"], ([k, spread(v, 2)] for k, v in taken.items()))
    target("seconds through the door", median(taken["door"]), under=2)


def download(rig: Rig) -> None:
    door = rig.door(rig.sidecar())
    process = psutil.Process(door.sidecar.process.pid)

    def fetch(size: int) -> tuple[float, float]:
        with (rig.folder / "download").open("wb") as sparse:
            sparse.truncate(size)
        began, received, most = time.perf_counter(), 0, 0
        with HTTP.stream("GET", door.address("agent") + "/download") as answer:
            for chunk in answer.iter_raw(MB):
                received, most = received + len(chunk), max(most, process.memory_info().rss)
        assert received == size
        return time.perf_counter() - began, most / MB

    taken = {size: fetch(size * MB) for size in (10, 1000)}
    table(["answer, MB", "seconds", "most resident MB"], ([k, f"{s:.2f}", f"{m:.1f}"] for k, (s, m) in taken.items()))
    target("resident for 1 GB, times that for 10 MB", taken[1000][1] / taken[10][1], under=1.1)
