"""This tree beside another build of worlddoor, such as the last release. `BASELINE` is the path of its command."""

import os
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import psutil
import psycopg

from benchmarks import load
from benchmarks.figures import interleaved, ratio, spread, table, target
from benchmarks.rig import CONTRACT, WITH_DEADLINE, Rig
from tests.harness import sidecar as harness

METHODS, ROUNDS = ("GET", "POST"), 41
BASELINE, OURS = "baseline", ("this tree", "this tree, with rewrite_urls")


@dataclass(frozen=True, slots=True)
class Cost:
    rate: float
    sidecar_us: float
    database_us: float


def compare(rig: Rig) -> None:
    if not (command := os.environ.get("BASELINE")):
        return print("Skipped: set BASELINE to the path of another build's `worlddoor` command.")
    rewriting = rig.folder / "rewriting.toml"
    rewriting.write_text("rewrite_urls = true\n" + CONTRACT.read_text())
    with patch.object(harness, "WORLDDOOR", [command]):
        baseline = _Build(rig, CONTRACT)
    # The baseline runs between the two that are held against it.
    builds = {OURS[0]: _Build(rig, CONTRACT), BASELINE: baseline, OURS[1]: _Build(rig, rewriting)}
    measures = {(name, method): partial(builds[name].round, method) for method, name in product(METHODS, builds)}
    interleaved(measures, rounds=1)  # to warm up
    taken = interleaved(measures, ROUNDS)
    rates, sidecar, database = (
        {cell: [getattr(cost, field) for cost in costs] for cell, costs in taken.items()} for field in Cost.__slots__
    )
    table(
        ["at 32 connections", "calls a second", "sidecar, µs of CPU a call", "PostgreSQL, µs of CPU a call"],
        ([", ".join(cell[::-1]), spread(rates[cell]), spread(sidecar[cell]), spread(database[cell])] for cell in taken),
    )
    for method, name in product(METHODS, OURS):
        own, other = (name, method), (BASELINE, method)
        target(f"{method}, {name}: rate, times the baseline's", ratio(rates[own], rates[other]), at_least=0.95)
        costs = [f"{ratio(each[own], each[other]):.2f}" for each in (sidecar, database)]
        print(f"  CPU a call, times the baseline's: {costs[0]} in the sidecar, {costs[1]} in PostgreSQL")


class _Build:
    """A sidecar with a database of its own, since the builds' schemas may differ."""

    def __init__(self, rig: Rig, contract: Path) -> None:
        url = rig.new_database()
        self._rig, self._door, self._sql = rig, rig.door(rig.sidecar(contract, url)), rig.connect(url)

    def round(self, method: str) -> Cost:
        trial_id = self._door.start(**WITH_DEADLINE).trial_id
        groups = ([psutil.Process(self._door.sidecar.process.pid)], _backends(self._sql))
        before = [_cpu_seconds(group) for group in groups]
        done = load.wrk([self._door.address("refund")], method, seconds=1)
        load.drain(self._rig)
        used = [_cpu_seconds(group) - then for group, then in zip(groups, before, strict=True)]
        rows = load.committed(self._sql, trial_id)
        assert rows >= done.calls, f"{done.calls} answers, {rows} rows"
        return Cost(done.rate, *(seconds / rows * 1e6 for seconds in used))


def _backends(sql: psycopg.Connection) -> list[psutil.Process]:
    query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
    return [psutil.Process(pid) for (pid,) in sql.execute(query)]


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)
