import os
import platform
import signal

import click
import psutil

from benchmarks import (
    baseline,
    flatness,
    footprint,
    mcp_calls,
    peers,
    rules,
    sealing_time,
    stalls,
    start_up,
    states,
    trials,
)
from benchmarks.rig import Rig

BENCHMARKS = {
    "peers": peers.compare,
    "mcp": mcp_calls.compare,
    "baseline": baseline.compare,
    "flatness": flatness.compare,
    "stalls": stalls.compare,
    "rules": rules.compare,
    "start": footprint.start,
    "one-trial": start_up.one_trial,
    "states": states.compare,
    "state-growth": states.growth,
    "sealing": sealing_time.growth,
    "endurance": footprint.endurance,
    "slow-world": footprint.slow_world,
    "download": footprint.download,
    "trials": trials.many,
    "bundle": trials.large,
    "isolation": trials.isolation,
}


@click.command()
@click.argument("names", type=click.Choice(list(BENCHMARKS)), nargs=-1)
def main(names: tuple[str, ...]) -> None:
    """Print each benchmark's figures, and whether its targets are met. Wrong answers or rows stop the run."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the rig ends what it started
    memory = psutil.virtual_memory().total / 2**30
    print(f"{platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}")
    for name in names or BENCHMARKS:
        print(f"\n## {name}\n", flush=True)
        with Rig() as rig:
            BENCHMARKS[name](rig)


main()
