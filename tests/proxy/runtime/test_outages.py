"""One sidecar, and a PostgreSQL of its own that is stopped, frozen and cut off."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.store.database import Database
from proxy.store.recorder import Recorder
from proxy.store.worlds import Identity
from sealing.errors import UnavailableError
from tests.chaos.postgres import Postgres
from tests.conftest import CONTRACT
from tests.harness.commands import eventually
from tests.harness.sidecar import HTTP, Door, Sidecar


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("outages")) as started:
        yield started


@pytest.fixture(scope="module")
def sidecar(server):
    with Sidecar(CONTRACT, env={"WORLDDOOR_DATABASE_URL": server.url}) as started:
        yield started


def _codes(trial):
    return [notice.code for notice in trial.notices]


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_without_its_database_the_door_refuses_and_resumes_by_itself(server, sidecar, door, world, outage):
    idle = Door(sidecar, world.url)
    idle.start()
    assert door.call("agent", "GET", "/orders/before").status_code == 200

    def call(turn):
        return door.call(["agent", "refund"][turn % 2], "POST", "/refunds/1/issue")

    with getattr(server, outage)(), ThreadPoolExecutor(5) as pool:
        health = pool.submit(HTTP.get, f"{sidecar.control_url}/health")
        replies = list(pool.map(call, range(4)))
        assert health.result().status_code == 503
        eventually(lambda: '"message": "the database cannot be used' in sidecar.output())
    eventually(lambda: HTTP.get(f"{sidecar.control_url}/health").is_success)

    assert {(reply.status_code, reply.json()["error"]) for reply in replies} == {(503, "limits_unreadable")}
    assert door.call("agent", "GET", "/orders/after").status_code == 200
    assert world.lines == ["GET /orders/before", "GET /orders/after"]
    eventually(lambda: _codes(door.client.get_trial(door.trial.trial_id)) == ["log_incomplete"])
    assert _codes(idle.close()) == []
    eventually(lambda: "the database is back" in [json.loads(x)["message"] for x in sidecar.output().splitlines()])


@pytest.mark.usefixtures("sidecar")  # for the schema
def test_a_frozen_database_is_given_up_on_within_three_seconds_even_by_a_call_that_queued(server, monkeypatch):
    """On a clock that moves by a millisecond at each turn of the event loop, however long the turn takes."""
    database = Database(server.url)

    async def run_for(milliseconds, clock):
        for _ in range(milliseconds):
            clock[0] += 0.001
            await asyncio.sleep(0)

    async def play():
        recorder = Recorder(database, Identity("frozen", "frozen", "seal", None, "key"), lambda _: None)
        await recorder.look_up(None)
        clock, answers = [time.monotonic()], []
        with server.frozen(), monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: clock[0])
            for _ in range(4):
                answers.append(asyncio.create_task(recorder.look_up(None)))
                await run_for(100, clock)
            await run_for(2600, clock)
            errors = [answer.done() and type(answer.exception()) for answer in answers]
        await recorder.close()
        return errors

    assert asyncio.run(play()) == [UnavailableError] * 4
    database.disconnect()


def test_sigterm_ends_a_sidecar_whose_database_is_frozen(server):
    # A database of its own, so that no other sidecar waits for the lock.
    with server.connect() as connection:
        connection.execute("CREATE DATABASE leaving")
    url = server.url.replace("/postgres?", "/leaving?")
    blocked = "SELECT DISTINCT pid FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"

    with Sidecar(CONTRACT, env={"WORLDDOOR_DATABASE_URL": url}) as leaving, server.connect(dbname="leaving") as sql:
        sql.execute("BEGIN; LOCK worlddoor.sidecars, worlddoor.trials")
        # Its heartbeat and its search for expired trials are both stuck in the database.
        eventually(lambda: sql.execute(blocked).rowcount >= 2)
        with server.frozen():
            leaving.process.terminate()

            assert leaving.process.wait(25) == 0


def test_connections_that_were_cut_while_idle_cost_no_call(server, door, world):
    assert door.call("agent", "GET", "/orders/1").status_code == 200

    server.cut_connections()

    assert door.call("agent", "GET", "/orders/2").status_code == 200
    assert world.lines == ["GET /orders/1", "GET /orders/2"]
    assert _codes(door.close()) == []


def test_a_row_that_is_left_pending_after_a_crash_may_have_lost_its_outcome(server, sidecar, door, world):
    assert door.call("agent", "GET", "/orders/1").status_code == 200
    # As a crash leaves it, if the outcome's commit had not reached the disk.
    with server.connect(options="-c session_replication_role=replica") as connection:
        lose = "UPDATE worlddoor.action_log SET outcome = 'pending' WHERE trial_id = %s"
        connection.execute(lose, [door.trial.trial_id])
    with server.stopped():
        pass
    eventually(lambda: HTTP.get(f"{sidecar.control_url}/health").is_success)

    [notice] = door.close().notices

    assert (notice.code, "lost how a call ended" in notice.detail) == ("log_incomplete", True)
    assert [row.outcome for row in door.log()] == ["unknown"]


def test_an_answer_whose_row_cannot_be_settled_is_not_passed_on(server, door, world):
    with server.connect() as connection:

        def answer(exchange):
            connection.execute("ALTER TABLE worlddoor.action_log ADD CONSTRAINT broken CHECK (status < 0) NOT VALID")
            exchange.reply(200, {"refunded": True})

        world.answer = answer
        reply = door.call("refund", "POST", "/refunds/1/issue")
        connection.execute("ALTER TABLE worlddoor.action_log DROP CONSTRAINT broken")

    assert (reply.status_code, reply.json()["error"]) == (502, "log_incomplete")
    assert world.lines == ["POST /refunds/1/issue"]
    eventually(lambda: _codes(door.client.get_trial(door.trial.trial_id)) == ["log_incomplete"])
    with server.connect() as connection:
        # Spares the end of the test the close's grace.
        connection.execute("UPDATE worlddoor.action_log SET outcome = 'unknown' WHERE outcome = 'pending'")


def test_a_deadline_that_cannot_be_written_fails_the_start(server, sidecar, world):
    door = Door(sidecar, world.url)
    with server.connect() as connection:
        connection.execute("ALTER TABLE worlddoor.deadlines ADD CONSTRAINT broken CHECK (false) NOT VALID")
        with pytest.raises(UnavailableError, match="the database cannot be used"):
            door.start(worker_budget_seconds=5)
        connection.execute("ALTER TABLE worlddoor.deadlines DROP CONSTRAINT broken")

    assert door.client.list_trials(world=door.world.name) == []
    assert door.call("refund", "GET", "/orders/1").json()["error"] == "no_active_trial"
    assert world.requests == []
