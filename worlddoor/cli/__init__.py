"""The `worlddoor` command. This module imports little, so that a run catches signals and starts its sidecar at once."""

import gc
import os
import sys
from contextlib import ExitStack

from worlddoor.running import interruption, own_sidecar

_RUN_TRIALS = {"demo", "explore", "ready", "run"}


def main() -> None:
    name = "".join(sys.argv[1:2])
    gc.set_threshold(50_000)  # imports make many objects, and nearly no garbage
    with ExitStack() as stack:
        if name in _RUN_TRIALS:
            stack.enter_context(interruption.deferred())
            if not os.environ.get("WORLDDOOR_CONTROL_URL"):
                stack.enter_context(own_sidecar.in_advance())
        from worlddoor.cli import commands

        status = commands.run(name, sys.argv[2:])
    gc.freeze()  # or Python would search them all for garbage as it exits
    sys.exit(status)
