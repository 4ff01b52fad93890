import argparse
import sys
import tempfile
from pathlib import Path

from proxy.store import database
from tests.planted.measuring import AGENTS, measure

ROW = "{:<26}{:<18}{:>9}{:>8}{:>10}  {:<9}{}"


def main():
    parser = argparse.ArgumentParser("python -m tests.planted", description="Explore agents with planted bugs.")
    parser.add_argument("--only", action="append", choices=AGENTS, metavar="AGENT", help="may be repeated")
    parser.add_argument("--jobs", type=int, default=4, help="as for `worlddoor explore`")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the findings and bundles under this folder")
    options, wrong = parser.parse_args(), []
    print(ROW.format("agent", "found", "first at", "trials", "left out", "replays", ""))
    # Held open, so that each command need not start the database.
    with tempfile.TemporaryDirectory(prefix="planted-") as scratch, database.opened():
        for name in options.only or AGENTS:
            measured = measure(name, (options.keep or Path(scratch)) / name, "--jobs", options.jobs)
            coverage, replays = measured.account["coverage"], " ".join(map(str, measured.replays.values()))
            first = min((finding["first_trial"] for finding in measured.account["findings"]), default="-")
            counts = first, coverage["trials"], coverage["left_out"]
            mark = "" if measured.is_right else f"WRONG\n{measured.explored.stdout}"
            print(ROW.format(name, ", ".join(measured.kinds) or "nothing", *counts, replays, mark).rstrip(), flush=True)
            wrong += [name] * (not measured.is_right)
    print(f"\nWrong: {', '.join(wrong) or 'none'}. `replays` should be 1 0 0: as it is, recovering, giving up.")
    return 1 if wrong else 0


sys.exit(main())
