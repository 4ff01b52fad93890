"""Which trials have a complete log. Each test says just when its bare `Heartbeat`s beat."""

import asyncio
import secrets
import socket
import time
from datetime import timedelta

import pytest

from door.outcomes import Status
from proxy.store import closing, heartbeat, worlds
from proxy.store.database import Database
from proxy.store.heartbeat import Heartbeat
from proxy.store.trials import Trials
from proxy.store.worlds import Identity, Location
from sealing.config.scenario import Scenario
from sealing.config.seal import Seal
from tests.conftest import CONTRACT
from tests.harness.commands import eventually

# As a process that has ended: the id is in use, but by one that started at another time.
ENDED = "1@0.5"


class Project:
    def __init__(self, postgres, sql, runner):
        self.database, self.sql, self.run = Database(postgres), sql, runner.run
        self.name, self.sidecars = secrets.token_hex(6), []
        seal = Seal.open(CONTRACT)
        self.trials = Trials(self.database, Identity(self.name, self.name, seal.digest, None, "key"), seal)

    def sidecar(self, lag=0):
        self.sidecars.append(sidecar := Heartbeat(self.database, self.name, lambda: lag))
        self.run(sidecar.beat())
        return sidecar

    def disguise(self, **columns):
        """Have the sidecars' rows say where they ran."""
        for name, value in columns.items():
            self.sql.execute(f"UPDATE worlddoor.sidecars SET {name} = %s WHERE scope = %s", [value, self.name])

    def disconnect(self):
        holders = """FROM pg_locks JOIN worlddoor.sidecars ON objid = id::oid
                     WHERE locktype = 'advisory' AND objsubid = 2 AND scope = %s
                       AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
        self.sql.execute(f"SELECT pg_terminate_backend(pid) {holders}", [self.name])
        eventually(lambda: not self.sql.execute(f"SELECT {holders}", [self.name]).fetchall())

    def start(self):
        with self.database.transaction() as connection:
            worlds.create(connection, self.name, name := secrets.token_hex(6), Location("http://world", None, {}))
        return self.trials.start(name, Scenario(), secrets.token_hex(8))

    def is_sound(self, trial, *beating):
        """End it, let these sidecars send a heartbeat, and let the grace run out."""
        with self.database.transaction() as connection:
            closing.end(connection, trial.id, Status.CLOSED)
        for sidecar in beating:
            self.run(sidecar.beat())
        notices = self.trials.finish(trial.id, Status.CLOSED).notices or []
        return "log_incomplete" not in [notice["code"] for notice in notices]


@pytest.fixture
def project(postgres, sql, monkeypatch):
    monkeypatch.setattr(closing, "GRACE", timedelta(0))
    with asyncio.Runner() as runner:
        project = Project(postgres, sql, runner)
        yield project
        for sidecar in project.sidecars:
            runner.run(sidecar.leave())
    project.database.disconnect()


def test_a_trial_is_sound_only_once_every_sidecar_has_sent_a_heartbeat_for_it(project):
    one, other = project.sidecar(), project.sidecar()

    assert project.is_sound(project.start(), one, other)
    assert not project.is_sound(project.start(), one)


def test_a_sidecar_beats_for_no_call_that_still_awaits_its_row(project):
    assert not project.is_sound(project.start(), project.sidecar(lag=60))


def test_a_sidecar_that_left_in_good_order_spoils_nothing(project):
    leaving, trial = project.sidecar(), project.start()

    project.run(leaving.leave())

    assert project.is_sound(trial)


def test_a_sidecar_tells_of_its_losses_as_it_leaves(project):
    leaving, trial = project.sidecar(), project.start()

    leaving.lose(trial.world_id, "the queues are full", time.monotonic())
    project.run(leaving.leave())

    assert not project.is_sound(trial)


def test_a_loss_counts_only_against_the_trial_of_its_world_and_its_time(project, monkeypatch):
    sidecar, hit, beside = project.sidecar(), project.start(), project.start()

    sidecar.lose(hit.world_id, "the queues are full", time.monotonic())

    assert not project.is_sound(hit, sidecar)
    assert project.is_sound(beside, sidecar)
    later = project.trials.start(hit.world, Scenario(), secrets.token_hex(8))
    long_ago = time.monotonic() - 60
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: long_ago)
        sidecar.lose(hit.world_id, "told late", time.monotonic())
    assert project.is_sound(later, sidecar)


def test_a_sidecar_that_died_spoils_the_trials_that_were_open_and_no_later_one(project):
    project.sidecar()
    open_then = project.start()
    project.disconnect()
    project.disguise(process=ENDED)

    later = project.start()

    assert project.is_sound(later)
    assert not project.is_sound(open_then)


@pytest.mark.parametrize(
    ("connected", "where"),
    [
        pytest.param(False, {}, id="running here, cut off from the database"),
        pytest.param(False, {"vouched_at": "2001-01-01"}, id="running here, cut off for long"),
        pytest.param(True, {"process": ENDED}, id="connected from a container with this host's name"),
        pytest.param(False, {"process": ENDED, "host": f"not-{socket.gethostname()}"}, id="just cut off elsewhere"),
    ],
)
def test_a_sidecar_that_may_still_be_refusing_calls_is_not_taken_for_gone(project, connected, where):
    project.sidecar()
    if not connected:
        project.disconnect()
    project.disguise(**where)

    assert not project.is_sound(project.start())


def test_a_host_that_vanished_with_its_connection_open_spoils_no_trial_past_the_lease(project):
    project.sidecar()
    [silent_since] = project.sql.execute("SELECT now() - %s", [heartbeat.LEASE]).fetchone()
    project.disguise(process=ENDED, host="elsewhere", vouched_at=silent_since)

    assert project.is_sound(project.start())


def test_a_sidecar_that_was_taken_for_gone_counts_again_once_it_is_back(project):
    sidecar = project.sidecar()
    project.disguise(process=ENDED, host="elsewhere", vouched_at="2001-01-01")
    trial = project.start()

    project.run(sidecar.beat())

    assert not project.is_sound(trial)
