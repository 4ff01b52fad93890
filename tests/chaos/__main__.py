import argparse
import secrets
import signal
import sys
import time
from collections import Counter, defaultdict
from contextlib import closing
from random import Random

from tests.chaos.invariants import INVARIANTS
from tests.chaos.jobs import UNFINISHED, play_all
from tests.chaos.upsets import UPSETS

_TOTALS_EVERY = 100


class Tally:
    def __init__(self, planned):
        self._planned, self._began = planned, time.monotonic()
        self._kinds, self._tables = Counter(), defaultdict(Counter)
        self._broken = Counter(dict.fromkeys([*(each.__name__ for each in INVARIANTS), UNFINISHED], 0))

    def add(self, report):
        self._kinds[report.kind] += 1
        for title, counts in report.tables.items():
            self._tables[title].update(counts)
        for name, detail in report.violations:
            self._broken[name] += 1
            print(f"VIOLATION in round {report.number}, {report.kind}: {name}: {detail}", flush=True)
        print(f"round {report.number}, {report.kind}: {self._progress}", file=sys.stderr)
        # For a run that is killed outright.
        if (played := self._kinds.total()) % _TOTALS_EVERY == 0 and played < self._planned:
            self.show()

    def show(self):
        for title, counts in {"rounds by kind": self._kinds, **self._tables, "violations": self._broken}.items():
            print(f"\n{title}", *(f"  {name:<46}{count:>8}" for name, count in counts.items()), sep="\n")
        print(f"\n{self._progress}", *(f"never exercised: {name}" for name in self._missed), sep="\n", flush=True)

    @property
    def status(self):
        return 1 if self._broken.total() else 3 if self._missed or self._kinds.total() < self._planned else 0

    @property
    def _missed(self):
        return [name for name, count in self._tables.get("exercised", {}).items() if not count]

    @property
    def _progress(self):
        played, seconds = self._kinds.total(), time.monotonic() - self._began
        return f"{played} of {self._planned} rounds in {seconds:.0f} s, {self._broken.total()} violations"


def main():
    parser = argparse.ArgumentParser("python -m tests.chaos", description="Break the door on purpose, under load.")
    parser.add_argument("--rounds", type=positive, default=len(UPSETS))
    parser.add_argument("--jobs", type=positive, default=1, help="rounds at once, each job with its own PostgreSQL")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--kind", action="append", choices=UPSETS, help="only rounds of this kind; may be repeated")
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    tally = Tally(options.rounds)
    try:
        with closing(play_all(_schedule(options), options.seed, options.jobs)) as reports:
            for report in reports:
                tally.add(report)
    except KeyboardInterrupt:
        print("\ninterrupted")
    finally:
        tally.show()
    return tally.status


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _schedule(options):
    """Every kind equally often, in an order that the seed decides."""
    random, kinds, schedule = Random(options.seed), options.kind or list(UPSETS), []
    while len(schedule) < options.rounds:
        schedule += random.sample(kinds, len(kinds))
    return schedule[: options.rounds]


sys.exit(main())
