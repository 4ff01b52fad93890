"""What a large snapshot costs a trial, and the commands that read its bundle."""

import json
import os
import random
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from functools import partial
from itertools import product
from statistics import median

from benchmarks.figures import interleaved, ratio, spread, table, target
from benchmarks.rig import Rig
from benchmarks.trials import MB
from tests.harness.commands import WORLDDOOR

SMALL, LARGE = 3, 30
HOOKS = ("route", "command")
OURS, BASELINE = "this tree", "baseline"
AGENT = ["sh", "-c", 'curl -sf --noproxy "*" -o /dev/null "$TOOLS_API_URL/order.json"']
CHECKS = [
    {"id": "looks", "tool": "look", "expect": "committed"},
    {"id": "holds", "state": {"/orders/0/status": "open"}},
]
# A child's peak starts from its parent's size, so a small process starts the command.
_PEAK = (
    "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass(frozen=True, slots=True)
class Cost:
    seconds: float
    mb: float
    """The peak of the largest process: the command, or its sidecar."""


def compare(rig: Rig) -> None:
    """A trial's time is what it adds to a run, so that start-up does not count. The baseline has no command hook."""
    if not (baseline := os.environ.get("BASELINE")):
        return print("Skipped: set BASELINE to the path of another build's `worlddoor` command.")
    runs = _Runs(rig, (0, SMALL))
    cells = [(BASELINE, "route"), *product([OURS], HOOKS)]
    commands = {BASELINE: [baseline], OURS: WORLDDOOR}
    measures = {
        (build, hook, mb): partial(runs.each_trial, commands[build], build, hook, mb, 2 if mb else 10)
        for (build, hook), mb in product(cells, (0, SMALL))
    }
    for build, command in commands.items():
        runs.run(command, build, "route", 0)  # to make its database
    whole = interleaved(measures, rounds=3)
    own = {cell: [a - b for a, b in zip(whole[*cell, SMALL], whole[*cell, 0], strict=True)] for cell in cells}
    table(
        ["seconds for each trial", "with a tiny snapshot", f"with {SMALL} MB"],
        ([", by ".join(cell), *(spread(whole[*cell, mb], 2) for mb in (0, SMALL))] for cell in cells),
    )
    for cell in cells[1:]:
        whole_share = ratio(whole[*cell, SMALL], whole[*cells[0], SMALL])
        target(f"by {cell[1]}: a whole trial, as a share of the baseline's", whole_share, under=0.2)
        target(f"by {cell[1]}: the snapshot's part of it", ratio(own[cell], own[cells[0]]), under=0.2)


def growth(rig: Rig) -> None:
    """Whole commands on one trial. What a size adds is counted from the same command with a tiny snapshot."""
    sizes = (0, SMALL, LARGE)
    runs = _Runs(rig, sizes)
    runs.run(WORLDDOOR, OURS, "route", 0)
    taken = interleaved({mb: partial(runs.every_command, mb) for mb in sizes}, rounds=3)
    names = list(taken[0][0])
    figures = {
        (name, field): [median(getattr(costs[name], field) for costs in taken[mb]) for mb in sizes]
        for name, field in product(names, Cost.__slots__)
    }
    table(
        ["seconds; MB", "with a tiny snapshot", f"with {SMALL} MB", f"with {LARGE} MB"],
        ([name, *map("{:.1f}; {:,.0f}".format, figures[name, "seconds"], figures[name, "mb"])] for name in names),
    )
    for hook, field in product(HOOKS, Cost.__slots__):
        tiny, small, large = figures[f"run, by {hook}", field]
        target(f"by {hook}: added {field} for ten times the size", (large - tiny) / (small - tiny), under=12)


class _Runs:
    """The world serves each snapshot as a file, and the command prints that file."""

    def __init__(self, rig: Rig, sizes: tuple[int, ...]) -> None:
        self._folder = rig.folder
        (rig.folder / "state").mkdir()
        (rig.folder / "order.json").write_text("{}")
        for mb in sizes:
            (rig.folder / "state" / f"{mb}.json").write_text(json.dumps(_state(mb)))
        (rig.folder / "scenario.json").write_text(json.dumps({"checks": CHECKS}))
        server = f"import http.server as s, os; os.chdir({str(rig.folder)!r}); handler = s.SimpleHTTPRequestHandler"
        serve = "handler.log_message = lambda *_: None; s.HTTPServer(('127.0.0.1', {port}), handler).serve_forever()"
        self._world = rig.server(sys.executable, "-c", f"{server}; {serve}")

    def each_trial(self, command: list[str], build: str, hook: str, mb: int, more: int) -> float:
        one, several = (self.run(command, build, hook, mb, repeat).seconds for repeat in (1, 1 + more))
        return (several - one) / more

    def every_command(self, mb: int) -> dict[str, Cost]:
        costs = {f"run, by {hook}": self.run(WORLDDOOR, OURS, hook, mb) for hook in HOOKS}
        return costs | {name: self._cost([*WORLDDOOR, name, self._out], OURS) for name in ("verify", "grade", "report")}

    def run(self, command: list[str], build: str, hook: str, mb: int, repeat: int = 1) -> Cost:
        folder, self._out = self._folder / build, self._folder / uuid.uuid4().hex
        folder.mkdir(exist_ok=True)
        hooks = {"snapshot": f"GET /state/{mb}.json"} if hook == "route" else {}
        contract = {"name": "states", "tools": {"look": {"route": "GET /order.json"}}, "hooks": hooks}
        (folder / "contract.json").write_text(json.dumps(contract))
        settings = f'[world]\nurl = "{self._world}"\nsnapshot = "cat ../state/{mb}.json"\n'
        (folder / "worlddoor.toml").write_text(settings if hook == "command" else "")
        options = ["--seal", "contract.json", "--repeat", repeat, "--out", self._out]
        options += ["--world", self._world] * (hook == "route")
        return self._cost([*command, "run", "../scenario.json", *options, "--", *AGENT], build)

    def _cost(self, argv: list[object], build: str) -> Cost:
        folder, began = self._folder / build, time.perf_counter()
        env, measured = os.environ | {"WORLDDOOR_HOME": str(folder / "home")}, [sys.executable, "-Ic", _PEAK, *argv]
        done = subprocess.run(list(map(str, measured)), cwd=folder, env=env, capture_output=True, check=False)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return Cost(time.perf_counter() - began, int(done.stdout.split()[-1]) * 1024 / MB)


def _state(mb: int) -> dict[str, object]:
    """Orders as a shop would keep them, with ids, prices, lists and text that is not ASCII."""
    dice = random.Random(mb)

    def order(number: int) -> dict[str, object]:
        lines = [{"sku": f"SKU-{dice.randrange(10**5)}", "count": 2, "price": dice.randrange(10**4) / 4} for _ in "ab"]
        id, customer = uuid.UUID(int=dice.getrandbits(128)), {"name": "Zoë Müller", "verified": True, "note": None}
        return {"id": str(id), "number": number, "status": "open", "customer": customer, "lines": lines}

    return {"orders": [order(number) for number in range(1 + mb * MB // len(json.dumps(order(10**4))))]}
