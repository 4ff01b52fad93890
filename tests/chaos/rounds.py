"""One round: start a trial, load it, upset it, close it, and gather what everyone saw."""

import time
from contextlib import contextmanager

from psycopg.rows import dict_row

from tests.chaos.callers import Callers
from tests.chaos.ledger import Ledger, call_id
from tests.chaos.record import Record
from tests.chaos.scenario import FAULTS, STUBS
from tests.chaos.upsets import UPSETS
from tests.harness.sidecar import Door


class Scene:
    """What an upset has to hand. The trial is driven through the sidecar that is not the victim."""

    def __init__(self, rig, world, random):
        self.rig, self.world, self.random = rig, world, random
        self.victim, survivor = random.sample(rig.sidecars, 2)
        self.door = Door(survivor, None, services={"shop": {"url": world.url}, "desk": {"url": rig.desk.url}})
        budget = random.uniform(0.05, 0.8)
        self.door.start(worker_budget_seconds={"clerk": budget}, faults=FAULTS, stubs=STUBS)
        self.record = Record(late_from=time.monotonic() + budget)
        self.callers = Callers(rig, self.door, random)

    def kill(self):
        self.victim.kill()
        self.record.killed = True

    @contextmanager
    def crash(self):
        self.record.outage = True
        with self.rig.postgres.stopped():
            self.record.crashed = time.monotonic()
            yield

    def close(self):
        if self.record.trial is None:
            self.record.closing = time.monotonic()
            self.record.trial = self.door.close()
            self.record.closed = time.monotonic()
            self.record.rows_at_close = self.rows()

    def rows(self):
        query = "SELECT * FROM worlddoor.action_log WHERE world = %s ORDER BY id"
        with self.rig.postgres.connect(row_factory=dict_row) as connection:
            rows = connection.execute(query, [self.door.world.name])
            return [row | {"call": call_id(row["traceparent"])} for row in rows]


def play(rig, kind, random):
    with Ledger() as world:
        scene = Scene(rig, world, random)
        with scene.callers as callers:
            callers.wait_for(random.randint(5, 100))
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
        record.calls = {call.id: call for call in callers.calls}
        record.received, record.rows = world.received + rig.desk.received(scene.door.world.name), scene.rows()
        return record
