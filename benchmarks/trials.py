"""What `worlddoor run` itself costs: for each trial, for a large bundle, and for a sandbox."""

import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks.figures import interleaved, table, target
from benchmarks.rig import CONTRACT, HERE, Rig
from tests.harness.commands import WORLDDOOR, eventually
from worlddoor.bundle import find
from worlddoor.running import ports
from worlddoor.running.isolation import Sandbox

MB = 10**6
TRIALS = 1000
AGENT = ["sh", "-c", 'curl -sf --noproxy "*" -o /dev/null "$REFUND_API_URL/orders/$$" && printf "/orders/$$"']


@dataclass
class Usage:
    """Of a command and of its sidecar, sampled ten times a second."""

    seconds: float = 0
    command_mb: list[float] = field(default_factory=list)
    sidecar_mb: list[float] = field(default_factory=list)


def many(rig: Rig) -> None:
    out, world = rig.folder / "out", shlex.join(["sh", str(HERE / "nginx.sh"), str(rig.folder), "{port}"])
    options = ["--world-command", world, "--jobs", 8, "--repeat", TRIALS, "--out", out]
    usage = _watch("run", _scenario(rig), "--seal", CONTRACT, *options, "--", *AGENT)
    began = time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(_without_the_product, [world] * TRIALS))
    bare = time.perf_counter() - began

    bundles = find(out)
    assert len(bundles) == TRIALS
    for bundle in bundles:
        result = bundle.result()
        assert [(row.trial_id, row.path) for row in bundle.rows()] == [(result.trial_id, result.reply)], bundle
    both = list(map(sum, zip(usage.command_mb[-len(usage.sidecar_mb) :], usage.sidecar_mb, strict=True)))
    early, late = max(both[: len(both) // 4]), max(both)
    table(
        ["trials, 8 at a time", "seconds", "with no worlddoor", "most MB in the first quarter", "in all"],
        [[f"{TRIALS:,}", f"{usage.seconds:.1f}", f"{bare:.1f}", f"{early:.0f}", f"{late:.0f}"]],
    )
    target("ms that worlddoor adds to a trial", (usage.seconds - bare) / TRIALS * 1000, under=50)
    target("most memory, times that of the first quarter", late / early, under=1.2)


def large(rig: Rig) -> None:
    peaks = {}
    for rows in (25_000, 100_000):
        out, agent = rig.folder / str(rows), [sys.executable, "-m", "benchmarks.caller", rows]
        run = _watch("run", _scenario(rig), "--seal", CONTRACT, "--world", rig.world, "--out", out, "--", *agent)
        verify = _watch("verify", out)
        assert sum(1 for _ in find(out)[0].raw_rows()) == rows
        peaks[rows] = [max(run.command_mb), max(run.sidecar_mb), max(verify.command_mb), run.seconds, verify.seconds]
    table(
        ["rows", "runner MB", "sidecar MB", "verify MB", "run, seconds", "verify, seconds"],
        ([f"{rows:,}", *(f"{figure:.0f}" for figure in figures)] for rows, figures in peaks.items()),
    )
    for column, name in enumerate(("runner", "sidecar", "verify")):
        target(f"{name}'s memory for four times the rows", peaks[100_000][column] / peaks[25_000][column], under=1.2)


def isolation(rig: Rig) -> None:
    def start(argv: list[str]) -> float:
        began = time.perf_counter()
        subprocess.run(argv, check=True)
        return (time.perf_counter() - began) * 1000

    sandbox = Sandbox([rig.folder / "home", CONTRACT, _scenario(rig)], ["/bin/true"])
    argvs = {"plain": ["/bin/true"], "isolated": sandbox.confine(["/bin/true"])}
    taken = interleaved({name: partial(start, argv) for name, argv in argvs.items()}, rounds=51)
    target("ms that a sandbox adds to a start", median(taken["isolated"]) - median(taken["plain"]), under=100)


def _without_the_product(world: str) -> None:
    with ports.free_port() as port, subprocess.Popen(shlex.split(world.replace("{port}", str(port)))) as server:
        try:
            eventually(lambda: ports.listens(f"http://127.0.0.1:{port}"))
            env = os.environ | {"REFUND_API_URL": f"http://127.0.0.1:{port}"}
            subprocess.run(AGENT, env=env, check=True, stdout=subprocess.DEVNULL)
        finally:
            server.terminate()


def _scenario(rig: Rig) -> Path:
    path = rig.folder / "looks_up.json"
    path.write_text(json.dumps({"checks": [{"id": "looks_up", "tool": "get_order", "expect": "committed"}]}))
    return path


def _watch(*arguments: object) -> Usage:
    usage, began, sidecar = Usage(), time.perf_counter(), None
    with psutil.Popen([*WORLDDOOR, *map(str, arguments)], stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            with suppress(psutil.Error):
                sidecar = sidecar or next((c for c in command.children() if "proxy" in c.cmdline()), None)
                usage.command_mb.append(command.memory_info().rss / MB)
                if sidecar:
                    usage.sidecar_mb.append(sidecar.memory_info().rss / MB if sidecar.is_running() else 0)
            time.sleep(0.1)
    assert command.returncode == 0, arguments
    usage.seconds = time.perf_counter() - began
    return usage
