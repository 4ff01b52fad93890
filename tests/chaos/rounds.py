"""One round: start a trial, load it, upset it, close it, and gather what everyone saw."""

import time

from psycopg.rows import dict_row

from tests.chaos.callers import Callers
from tests.chaos.invariants import Record
from tests.chaos.ledger import Ledger, call_id
from tests.chaos.upsets import UPSETS
from tests.harness.sidecar import Door

_FAULTS = [
    {"tool": "cancel_order", "mode": "unavailable", "on_call": [1, 3, 5, 8]},
    {"tool": "get_order", "mode": "timeout_after_commit", "on_call": [2, 9]},
]


class Scene:
    """What an upset has to hand. The trial is driven through the sidecar that is not the victim."""

    def __init__(self, rig, world, random):
        self.rig, self.world, self.random = rig, world, random
        self.victim, survivor = random.sample(rig.sidecars, 2)
        self.door, budget = Door(survivor, world.url), random.uniform(0.05, 0.8)
        self.door.start(worker_budget_seconds={"refund": budget}, faults=_FAULTS)
        self.record = Record(late_from=time.monotonic() + budget)
        self.callers = Callers(rig, self.door, random)

    def kill(self):
        self.victim.kill()
        self.record.killed = True

    def close(self):
        if self.record.trial is None:
            self.record.closing = time.monotonic()
            self.record.trial = self.door.close()
            self.record.closed = time.monotonic()
            self.record.rows_at_close = self.rows()

    def rows(self):
        query = "SELECT * FROM worlddoor.action_log WHERE world = %s ORDER BY id"
        with self.rig.postgres.connect(row_factory=dict_row) as connection:
            return [row | {"call": call_id(row["query"])} for row in connection.execute(query, [self.door.world.name])]


def play(rig, kind, random):
    with Ledger() as world:
        scene = Scene(rig, world, random)
        with scene.callers as callers:
            callers.wait_for(random.randint(5, 80))
            UPSETS[kind](scene)
            if scene.victim.process.poll() is not None:
                with rig.replacing(scene.victim):
                    if random.random() < 0.7:
                        scene.close()
            # Service must resume by itself.
            rig.wait_until_healthy()
            callers.keep_to(*rig.sidecars)
            if scene.record.trial is None:
                callers.wait_for(random.randint(1, 30), lambda call: call.status == 200)
            scene.close()
            callers.wait_for(20, lambda call: call.sent > scene.record.closed)
        record = scene.record
        record.calls, record.received, record.rows = callers.calls, world.received, scene.rows()
        return record
