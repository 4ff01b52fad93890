"""Plays rounds side by side. Each job is a process with a rig of its own, and ends when its pipe is closed."""

import multiprocessing
import signal
import tempfile
import traceback
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from pathlib import Path
from random import Random

from tests.chaos import coverage, invariants
from tests.chaos.rig import Rig
from tests.chaos.rounds import play

UNFINISHED = "each_round_came_to_its_end"


@dataclass
class Report:
    number: int
    kind: str
    violations: list[tuple[str, str]]
    tables: dict[str, dict[str, int]] = field(default_factory=dict)


def play_all(schedule, seed, jobs):
    """Yields each round's report as it ends."""
    context, waiting, busy = multiprocessing.get_context("spawn"), enumerate(schedule, 1), []
    with ExitStack() as stack:
        for _, round in zip(range(jobs), waiting, strict=False):
            ours, theirs = context.Pipe()
            with theirs:
                (process := context.Process(target=_work, args=(theirs, seed))).start()
            stack.callback(process.join)
            ours.send(round)
            busy.append(ours)
        for pipe in busy:
            stack.enter_context(pipe)
        while busy:
            for pipe in wait(busy):
                yield pipe.recv()
                if round := next(waiting, None):
                    pipe.send(round)
                else:
                    busy.remove(pipe)
                    pipe.close()


def _work(pipe, seed):
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which the rig's processes would inherit
    with suppress(EOFError, ConnectionError):
        round = pipe.recv()
        while True:
            with tempfile.TemporaryDirectory(prefix="chaos-") as home, Rig(Path(home)) as rig:
                fit = True  # a round that breaks off may leave its rig in any state
                while fit:
                    pipe.send(report := _report(rig, *round, seed))
                    fit, round = bool(report.tables), pipe.recv()


def _report(rig, number, kind, seed):
    try:
        record = play(rig, kind, Random(f"{seed}/{number}"))
    except Exception:  # noqa: BLE001
        return Report(number, kind, [(UNFINISHED, traceback.format_exc())])
    tables = {
        "totals": coverage.totals(record),
        "rows by outcome": Counter(row["outcome"] for row in record.rows),
        "exercised": coverage.exercised(record),
    }
    return Report(number, kind, invariants.violations(record), tables)
