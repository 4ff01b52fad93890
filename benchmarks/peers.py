"""The door beside no proxy at all, nginx, mitmproxy and a textbook build."""

import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks import load
from benchmarks.figures import interleaved, spread, table, target
from benchmarks.rig import HERE, Rig

MITMPROXY = "mitmproxy==11.0.2"
METHODS, CONNECTIONS = ("GET", "POST"), (1, 32, 256)


def compare(rig: Rig) -> None:
    others = {
        "direct": rig.world,
        "nginx": rig.nginx(rig.world),
        "mitmproxy": _mitmproxy(rig),
        "textbook": rig.uvicorn("benchmarks.textbook:app", {"DATABASE": rig.new_database(), "WORLD": rig.world}),
    }
    builds = {name: partial(_plain, rig, url) for name, url in others.items()}
    builds["worlddoor"] = partial(load.through, rig, rig.door(rig.sidecar()))
    for build in builds.values():
        build("GET", 32)  # to warm up
    cells = product(METHODS, CONNECTIONS, builds)
    taken = interleaved({(name, method, n): partial(builds[name], method, n) for method, n, name in cells}, rounds=5)
    rates = {cell: [done.rate for done in rounds] for cell, rounds in taken.items()}
    latency = {cell: median(done.median_ms for done in rounds) for cell, rounds in taken.items()}

    for method in METHODS:
        table(
            [f"{method}, calls a second", *(f"{n} connections" for n in CONNECTIONS), "median ms at 1"],
            (
                [name, *(spread(rates[name, method, n]) for n in CONNECTIONS), f"{latency[name, method, 1]:.2f}"]
                for name in builds
            ),
        )
    for method in METHODS:
        at_32 = {name: median(rates[name, method, 32]) for name in builds}
        own, at_256 = at_32["worlddoor"], median(rates["worlddoor", method, 256])
        target(f"{method} at 32, times mitmproxy", own / at_32["mitmproxy"], at_least=4)
        target(f"{method} at 32, times the textbook build", own / at_32["textbook"], at_least=5)
        target(f"{method} at 256, times its own at 32", at_256 / own, at_least=0.85)
        slower = latency["worlddoor", method, 1] / latency["mitmproxy", method, 1]
        target(f"{method} latency at 1, times mitmproxy's", slower, under=1)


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
