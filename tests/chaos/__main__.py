import argparse
import secrets
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from tests.chaos.invariants import INVARIANTS, violations
from tests.chaos.rig import Rig
from tests.chaos.rounds import play
from tests.chaos.upsets import UPSETS


def main():
    parser = argparse.ArgumentParser("python -m tests.chaos", description="Break the door on purpose, under load.")
    parser.add_argument("--rounds", type=int, default=len(UPSETS))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--kind", action="append", choices=UPSETS, help="only rounds of this kind; may be repeated")
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    began, kinds, totals, outcomes = time.monotonic(), Counter(), Counter(), Counter()
    broken = Counter({invariant.__name__: 0 for invariant in INVARIANTS})
    with tempfile.TemporaryDirectory(prefix="chaos-") as home, Rig(Path(home)) as rig:
        for number, kind in enumerate(_schedule(options), 1):
            record = play(rig, kind, Random(f"{options.seed}/{number}"))
            kinds[kind] += 1
            outcomes.update(row["outcome"] for row in record.rows)
            totals.update({"calls": len(record.calls), "received by the world": len(record.received)})
            totals.update({"rows": len(record.rows), "trials with log_incomplete": int(not record.sound)})
            state = "sound" if record.sound else "log_incomplete"
            print(f"round {number}: {kind}, {len(record.calls)} calls, {state}", file=sys.stderr)
            for name, detail in violations(record):
                broken[name] += 1
                print(f"VIOLATION in round {number}, {kind}: {name}: {detail}", flush=True)

    tables = {"rounds by kind": kinds, "totals": totals, "rows by outcome": outcomes, "violations": broken}
    for title, counts in tables.items():
        print(f"\n{title}", *(f"  {name:<40}{count:>8}" for name, count in counts.items()), sep="\n")
    print(f"\n{kinds.total()} rounds in {time.monotonic() - began:.0f} s, {broken.total()} violations")
    return 1 if broken.total() else 0


def _schedule(options):
    """Every kind equally often, in an order that the seed decides."""
    random, kinds, schedule = Random(options.seed), options.kind or list(UPSETS), []
    while len(schedule) < options.rounds:
        schedule += random.sample(kinds, len(kinds))
    return schedule[: options.rounds]


sys.exit(main())
