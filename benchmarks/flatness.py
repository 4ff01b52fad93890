"""Whether cost stays flat as routes, open trials and the log grow. Each variant has its own sidecar and database."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import load
from benchmarks.figures import interleaved, ratio, spread, table, target
from benchmarks.rig import CONTRACT, WITH_DEADLINE, Rig
from sealing.formats.records import Row
from tests.harness.sidecar import Door

BASE, LONG_LOG = "10 routes, 1 trial, an empty log", "2,000,000 rows"


def compare(rig: Rig) -> None:
    few, many = _contract(rig, 10), _contract(rig, 2000)
    databases = {name: rig.new_database() for name in (BASE, "2,000 routes", "1,000 open trials", LONG_LOG)}
    doors = {}
    for name, url in databases.items():
        sidecar = rig.sidecar(many if name == "2,000 routes" else few, url)
        doors[name] = [rig.door(sidecar) for _ in range(1000 if name == "1,000 open trials" else 1)]
    _fill(rig, databases[LONG_LOG], doors[LONG_LOG][0])
    empty = rig.connect(databases[BASE])

    def rate(name: str) -> float:
        done = load.wrk([door.address("refund") for door in doors[name]], seconds=1)
        load.drain(rig)
        empty.execute("TRUNCATE worlddoor.action_log")
        return done.rate

    measures: dict[str, Callable[[], float]] = {name: partial(rate, name) for name in doors}
    interleaved(measures, rounds=1)  # to warm up
    rates = interleaved(measures, rounds=31)
    table(["GET at 32 connections", "calls a second"], ([name, spread(taken)] for name, taken in rates.items()))
    ends = interleaved({name: partial(_close_and_read, doors[name][0]) for name in (BASE, LONG_LOG)}, rounds=31)
    table(["closing and reading a trial of 100 calls", "median ms"], ([k, f"{median(v):.1f}"] for k, v in ends.items()))
    for name in list(rates)[1:]:
        target(f"cost of a call with {name}, times the base", ratio(rates[BASE], rates[name]), under=1.2)
    target(f"closing and reading with {LONG_LOG}, times the base", ratio(ends[LONG_LOG], ends[BASE]), under=1.2)


def _contract(rig: Rig, routes: int) -> Path:
    """The worker holds every tool, and half of them share the called route's first two segments."""
    added = {f"t{n}": f"GET /orders/{{id}}/part{n}" if n % 2 else f"GET /kind{n}/{{id}}" for n in range(routes - 2)}
    text = CONTRACT.read_text().replace("tools = [", "tools = [" + "".join(f'"{name}", ' for name in added))
    path = rig.folder / f"{routes}.toml"
    path.write_text(text + "".join(f'[tools.{name}]\nroute = "{route}"\n' for name, route in added.items()))
    return path


def _fill(rig: Rig, url: str, door: Door) -> None:
    """Copies of one real row, in 20,000 trials."""
    door.call("refund", "GET", "/orders/1043").raise_for_status()
    copied = ", ".join(name for name in Row.model_fields if name not in ("id", "trial_id"))
    sql = rig.connect(url)
    sql.execute(f"""
        INSERT INTO worlddoor.action_log (trial_id, {copied})
        SELECT md5((n / 100)::text)::uuid, {copied} FROM worlddoor.action_log, generate_series(1, 2000000) n""")
    sql.execute("VACUUM ANALYZE")
    sql.execute("CHECKPOINT")


def _close_and_read(door: Door) -> float:
    door.start(**WITH_DEADLINE)
    for _ in range(100):
        door.call("refund", "GET", "/orders/1043")
    began = time.perf_counter()
    door.close()
    assert len(door.log()) == 100
    return (time.perf_counter() - began) * 1000
