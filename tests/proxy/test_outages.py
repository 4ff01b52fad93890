"""One sidecar, and a PostgreSQL of its own that is stopped, frozen and cut off."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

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
def test_without_its_database_the_door_refuses_in_time_and_resumes_by_itself(server, sidecar, door, world, outage):
    idle = Door(sidecar, world.url)
    idle.start()
    assert door.call("agent", "GET", "/orders/before").status_code == 200

    def call(turn):
        time.sleep(turn / 10)
        return door.call(["agent", "refund"][turn % 2], "POST", "/refunds/1/issue")

    with getattr(server, outage)(), ThreadPoolExecutor(5) as pool:
        health = pool.submit(HTTP.get, f"{sidecar.control_url}/health")
        replies = list(pool.map(call, range(4)))
        assert health.result().status_code == 503
        eventually(lambda: '"message": "the database cannot be used' in sidecar.output())
    eventually(lambda: HTTP.get(f"{sidecar.control_url}/health").is_success)

    assert {(reply.status_code, reply.json()["error"]) for reply in replies} == {(503, "limits_unreadable")}
    # The promise is 3 s. The rest is for a busy machine.
    assert max(reply.elapsed.total_seconds() for reply in replies) < 4
    assert door.call("agent", "GET", "/orders/after").status_code == 200
    assert world.lines == ["GET /orders/before", "GET /orders/after"]
    eventually(lambda: _codes(door.client.get_trial(door.trial.trial_id)) == ["log_incomplete"])
    assert _codes(idle.close()) == []
    eventually(lambda: "the database is back" in [json.loads(x)["message"] for x in sidecar.output().splitlines()])


def test_sigterm_ends_a_sidecar_whose_database_is_frozen(server):
    with Sidecar(CONTRACT, env={"WORLDDOOR_DATABASE_URL": server.url}) as leaving, server.frozen():
        # Long enough for its chores to be stuck in the database.
        time.sleep(1.2)
        leaving.process.terminate()

        assert leaving.process.wait(25) == 0


def test_connections_that_were_cut_while_idle_cost_no_call(server, door, world):
    assert door.call("agent", "GET", "/orders/1").status_code == 200

    server.cut_connections()

    assert door.call("agent", "GET", "/orders/2").status_code == 200
    assert world.lines == ["GET /orders/1", "GET /orders/2"]
    assert _codes(door.close()) == []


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
