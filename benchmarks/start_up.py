"""What a user waits for: whole runs of this tree, beside the build that `BASELINE` names."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.figures import interleaved, ratio, spread, table, target
from benchmarks.rig import CONTRACT, HERE, Rig
from benchmarks.trials import AGENT


def one_trial(rig: Rig) -> None:
    """Each build has a home of its own, whose embedded database each run starts and stops."""
    if not (baseline := os.environ.get("BASELINE")):
        return print("Skipped: set BASELINE to the path of another build's `worlddoor` command.")
    scenario = rig.folder / "looks_up.json"
    scenario.write_text(json.dumps({"checks": [{"id": "looks_up", "tool": "get_order", "expect": "committed"}]}))
    arguments = ["run", scenario, "--seal", CONTRACT, "--world", rig.world, "--", *AGENT]
    builds = {"baseline": [baseline], "this tree": [_install(rig.folder / "venv")]}
    measures = {name: partial(seconds, [*own, *arguments], rig.folder / name) for name, own in builds.items()}
    interleaved(measures, rounds=2)  # to make the databases, and warm up
    taken = interleaved(measures, rounds=21)
    table(["one trivial trial", "seconds"], ([name, spread(times, 2)] for name, times in taken.items()))
    target("time, as a share of the baseline's", ratio(taken["this tree"], taken["baseline"]), under=0.4)


def _install(venv: Path) -> Path:
    """As a user would, and as the baseline is: libraries import optional ones, such as trio, that the tests bring."""
    install = ["pip", "install", "--python", venv, "--compile-bytecode", "--constraint", "constraints.txt", "."]
    for arguments in (["venv", "--python", sys.executable, venv], install):
        subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], cwd=HERE.parent, check=True)
    return venv / "bin" / "worlddoor"


def seconds(command: Sequence[object], folder: Path) -> float:
    folder.mkdir(exist_ok=True)
    env, began = os.environ | {"WORLDDOOR_HOME": str(folder / "home")}, time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=folder, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{shlex.join(map(str, command))}\n{done.stdout}{done.stderr}"
    return time.perf_counter() - began
