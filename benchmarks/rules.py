"""What rules add to a call, and whether that grows with the trial."""

from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter
from tomllib import loads

import tomli_w

from benchmarks import load
from benchmarks.figures import interleaved, ratio, spread, table, target
from benchmarks.rig import CONTRACT, Rig
from tests.harness.sidecar import Door, read_answer

NONE, SPREAD, PILED, LONG = (
    "no rules",
    "50 rules, 3 on the tool",
    "50 rules, all on the tool",
    "the same 3, in a long trial",
)
_LONG_CALLS = 100_000
_KINDS = [
    {"require": {"amount": {"max": 500}}},
    {"at_most": {"calls": 10**9, "per": ["order_id"]}},
    {"where": {"amount": {"min": 100}}, "after": {"tool": "get_order", "same": ["order_id"], "once": True}},
]
_BODY = b'{"amount": 59.0, "currency": "EUR", "reason": "arrived damaged", "notify": true}'


def compare(rig: Rig) -> None:
    contracts = {NONE: _contract(rig, 0, 0), SPREAD: _contract(rig, 50, 3), PILED: _contract(rig, 50, 50)}
    contracts[LONG] = contracts[SPREAD]
    urls = {name: rig.new_database() for name in contracts}
    doors = {name: rig.door(rig.sidecar(path, urls[name])) for name, path in contracts.items()}
    _lengthen(rig, doors[LONG], urls[LONG])

    def rate(door: Door) -> float:
        done = load.wrk([door.address("refund")], "POST", seconds=1)
        load.drain(rig)
        return done.rate

    ids = count(10**6)
    alone: dict[str, Callable[[], float]] = {name: partial(_lone_calls, door, ids) for name, door in doors.items()}
    times = interleaved(alone, rounds=31)
    rates = interleaved({name: partial(rate, door) for name, door in doors.items()}, rounds=15)
    headings = ["POST", "ms for a lone call", "calls a second at 32 connections"]
    table(headings, ([name, spread(times[name], 2), spread(rates[name])] for name in doors))
    for name, base in ((SPREAD, NONE), (PILED, NONE), (LONG, SPREAD)):
        target(f"a lone call with {name}, times {base}", ratio(times[name], times[base]), under=1.2)
        target(f"a call under load with {name}, times {base}", ratio(rates[base], rates[name]), under=1.2)


def _contract(rig: Rig, rules: int, on_the_tool: int) -> Path:
    contract = loads(CONTRACT.read_text())
    contract["tools"] |= {f"t{n}": {"route": f"POST /kind{n}/{{order_id}}"} for n in range(20)}
    contract["rules"] = [
        {"id": f"r{n}", "tools": ["issue_refund" if n < on_the_tool else f"t{n // 3}"], **_KINDS[n % 3]}
        for n in range(rules)
    ]
    path = rig.folder / f"rules-{rules}-{on_the_tool}.toml"
    path.write_text(tomli_w.dumps(contract))
    return path


def _lengthen(rig: Rig, door: Door, url: str) -> None:
    """Real calls, each for an order of its own, so that the trial has as many counters as rows."""
    sql = rig.connect(url)
    for first in count(10**7, load.IDS):
        load.wrk([door.address("refund")], "POST", first_id=first)
        if sql.execute("SELECT count(*) FROM worlddoor.counters").fetchall()[0][0] >= _LONG_CALLS:
            return load.drain(rig)


def _lone_calls(door: Door, ids: "count[int]") -> float:
    connection, channel = door.connect("refund")
    head = b"HTTP/1.1\r\nHost: door\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(_BODY)
    times = []
    with connection:
        for _ in range(100):
            began = perf_counter()
            connection.sendall(b"POST %b/refunds/%d/issue %b%b" % (channel, next(ids), head, _BODY))
            assert read_answer(connection).status_code == 200
            times.append(perf_counter() - began)
    return median(times) * 1000
