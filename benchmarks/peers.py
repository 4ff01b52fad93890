"""The door beside no proxy at all, nginx, mitmproxy and a textbook build."""

import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks import load
from benchmarks.figures import interleaved, ratio, spread, table, target
from benchmarks.rig import HERE, Rig
from tests.harness.sidecar import Door

MITMPROXY = "mitmproxy==11.0.2"
METHODS, CONNECTIONS = ("GET", "POST"), (1, 32, 256)


def compare(rig: Rig) -> None:
    door = rig.door(rig.sidecar())
    textbook = rig.uvicorn("benchmarks.textbook:app", {"DATABASE": rig.new_database(), "WORLD": rig.world})
    # The door runs between the two that it is held against.
    builds = {
        "direct": partial(_plain, rig, rig.world),
        "nginx": partial(_plain, rig, rig.nginx(rig.world)),
        "mitmproxy": partial(_plain, rig, _mitmproxy(rig)),
        "worlddoor": partial(load.through, rig, door),
        "textbook": partial(_plain, rig, textbook),
    }
    for build in builds.values():
        build("GET", 32)  # to warm up
    cells = product(METHODS, CONNECTIONS, builds)
    taken = interleaved({(name, method, n): partial(builds[name], method, n) for method, n, name in cells}, rounds=9)
    rates = {cell: [done.rate for done in rounds] for cell, rounds in taken.items()}
    latency = {cell: [done.median_ms for done in rounds] for cell, rounds in taken.items()}

    for method in METHODS:
        table(
            [f"{method}, calls a second", *(f"at {n}" for n in CONNECTIONS), "median ms at 1"],
            (
                [name, *(spread(rates[name, method, n]) for n in CONNECTIONS), spread(latency[name, method, 1], 2)]
                for name in builds
            ),
        )
    for method in METHODS:
        own = rates["worlddoor", method, 32]
        target(f"{method} at 32, times mitmproxy", ratio(own, rates["mitmproxy", method, 32]), at_least=5)
        target(f"{method} at 32, times the textbook build", ratio(own, rates["textbook", method, 32]), at_least=5)
        target(f"{method} at 256, times its own at 32", ratio(rates["worlddoor", method, 256], own), at_least=0.85)
        slower = ratio(latency["worlddoor", method, 1], latency["mitmproxy", method, 1])
        target(f"{method} latency at 1, times mitmproxy's", slower, under=1)
    _where_the_time_goes(rig, door)


def _where_the_time_goes(rig: Rig, door: Door) -> None:
    """Means at one connection. The sidecar's own metrics give its waits for commits and for the world."""

    def waits() -> list[float]:
        metrics = door.sidecar.metrics()
        return [metrics[f"worlddoor_{name}_seconds_sum"] for name in ("commit", "world")]

    before, done = waits(), load.through(rig, door, "GET", 1, seconds=10)
    commits, world = ((now - then) / done.calls for now, then in zip(waits(), before, strict=True))
    parts = (1 / done.rate, commits, world, 1 / done.rate - commits - world)
    print()
    table(
        ["one GET, mean ms", "in all", "two commits", "sending to the world, and its answer", "the rest"],
        [["worlddoor", *(f"{seconds * 1000:.2f}" for seconds in parts)]],
    )


def _plain(rig: Rig, url: str, method: str, connections: int) -> load.Round:
    done = load.wrk([url], method, connections)
    load.drain(rig)
    return done


def _mitmproxy(rig: Rig) -> str:
    uv, environment = Path(sys.executable).with_name("uv"), HERE.parent / ".venv-mitmproxy"
    subprocess.run([uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, environment], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", environment, MITMPROXY], check=True)
    listening = ["--mode", f"reverse:{rig.world}", "--listen-host", "127.0.0.1", "--listen-port", "{port}"]
    return rig.server(environment / "bin" / "mitmdump", "--quiet", "--set", f"confdir={rig.folder}", *listening)
