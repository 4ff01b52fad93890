"""Several processes and several sidecars on one PostgreSQL, and how a sidecar stops."""

import json
import secrets
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import psutil
import psycopg
import pytest

from tests.conftest import CONTRACT
from tests.harness.commands import eventually
from tests.harness.nginx import NGINX, listens, nginx
from tests.harness.sidecar import HTTP, Door, Sidecar
from tests.harness.world import World

# A connection for each call, so that every process of a sidecar gets its turn, and none is kept to a stopped one.
ONCE = {"Connection": "close"}


@pytest.fixture(scope="module")
def database(postgres):
    name = f"replicas_{secrets.token_hex(6)}"
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield {"WORLDDOOR_DATABASE_URL": postgres.replace("/postgres?", f"/{name}?")}
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="module")
def bare_world():
    with World() as started:
        yield started


@pytest.fixture(scope="module")
def replicas(database, bare_world):
    """A sidecar of one process and one of two, which started at once on an empty database."""
    launched = [Sidecar(CONTRACT, "--world", bare_world.url, "--processes", n, env=database) for n in (1, 2)]
    with ExitStack() as stack:
        for sidecar in launched:
            stack.callback(sidecar.kill)
        started = [stack.enter_context(sidecar) for sidecar in launched]
        eventually(lambda: _processes(database) == 3)
        yield started


def _processes(database):
    with psycopg.connect(database["WORLDDOOR_DATABASE_URL"]) as connection:
        return connection.execute("SELECT count(*) FROM worlddoor.sidecars WHERE gone_at IS NULL").fetchone()[0]


def _children(sidecar):
    return psutil.Process(sidecar.process.pid).children()


@contextmanager
def _only(child, of):
    """The process that accepts a connection is the kernel's choice, unless the others are stopped."""
    others = [process for process in _children(of) if process != child]
    for process in others:
        process.suspend()
    try:
        eventually(lambda: all(process.status() == psutil.STATUS_STOPPED for process in others))
        yield
    finally:
        for process in others:
            process.resume()


def _call(url, door, caller, method, target):
    return HTTP.request(method, url + httpx.URL(door.address(caller)).path + target, headers=ONCE)


def _codes(trial):
    return [notice.code for notice in trial.notices]


def test_sidecars_that_start_and_migrate_at_once_share_one_standing_trial(replicas, bare_world):
    assert [HTTP.get(f"{sidecar.url}/orders/1", headers=ONCE).status_code for sidecar in replicas] == [200, 200]

    [standing] = replicas[0].client.list_trials(world="default")
    assert standing.status == "open"
    assert [row.outcome for row in replicas[1].client.actions(standing.trial_id)] == ["committed"] * 2
    assert bare_world.lines == ["GET /orders/1"] * 2


def test_a_change_made_at_one_sidecar_decides_the_next_call_at_every_other(replicas, world):
    door = Door(replicas[0], world.url)

    def decisions(*call):
        return {_call(r.url, door, *call).headers.get("X-Worlddoor-Refusal") for r in replicas for _ in range(6)}

    assert decisions("refund", "GET", "/orders/1") == {"no_active_trial"}
    trial = door.start()
    assert decisions("refund", "GET", "/orders/2") == {None}
    assert decisions("order_lookup", "POST", "/orders/update_status") == {"not_permitted"}
    replicas[1].client.expire_worker(trial.trial_id, "refund")
    assert decisions("refund", "GET", "/orders/3") == {"deadline_passed"}
    replicas[1].client.delete_world(door.world.name)
    assert decisions("agent", "GET", "/orders/4") == {"identity_conflict"}
    assert world.lines == ["GET /orders/2"] * 12


def test_faults_and_actor_steps_count_exactly_across_sidecars_and_all_sign_the_same_evidence(replicas, world):
    door, turns = Door(replicas[0], world.url), [1, 2, 10, 11, 12, 50, 119]
    step = {"actor": "warehouse", "on_tool": "get_order", "tool": "update_order_status", "arguments": {}}
    trial = door.start(faults=[{"tool": "get_order", "mode": "unavailable", "on_call": turns}], actor_steps=[step])

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda n: _call(replicas[n % 2].url, door, "agent", "GET", "/orders/1"), range(120)))

    assert _codes(replicas[1].client.close_trial(trial.trial_id)) == []
    rows = [row for row in door.log() if row.caller == "agent"]
    assert [turn for turn, row in enumerate(rows, 1) if row.outcome == "faulted"] == turns
    assert Counter(reply.status_code for reply in replies) == {200: 113, 503: 7}
    assert Counter(world.lines) == {"GET /orders/1": 113, "POST /orders/update_status": 1}
    assert replicas[0].client.evidence(trial.trial_id) == replicas[1].client.evidence(trial.trial_id)


def test_a_replica_with_another_secret_spoils_the_trial_whose_channel_it_refuses(replicas, database, world, serve):
    stranger = serve(CONTRACT, env=database | {"WORLDDOOR_SECRET": secrets.token_hex(32)})
    door = Door(replicas[0], world.url)
    door.start()
    HTTP.get(f"{replicas[1].url}/w/wrong/orders/1", headers=ONCE)
    assert _codes(door.close()) == []

    door.start()
    assert _call(stranger.url, door, "refund", "GET", "/orders/1").json()["error"] == "identity_conflict"

    assert _codes(door.close()) == ["harness_failed"]
    assert world.requests == []


def test_metrics_add_up_over_the_processes_whichever_is_asked(replicas, world):
    sidecar = replicas[1]
    door, before = Door(sidecar, world.url), sidecar.metrics()
    door.start()

    for child in _children(sidecar):
        with _only(child, sidecar):
            assert _call(sidecar.url, door, "agent", "GET", "/orders/1").status_code == 200
            assert _call(sidecar.url, door, "order_lookup", "POST", "/orders/cancel").status_code == 403

    for _ in range(4):
        added = sidecar.metrics() - before
        assert {name: count for name, count in added.items() if name.split()[0].endswith("_total")} == {
            "worlddoor_calls_total committed": 2,
            "worlddoor_calls_total refused": 2,
            "worlddoor_refusals_total not_permitted": 2,
        }
        assert added["worlddoor_world_seconds_count"] == len(world.requests) == 2


def test_a_process_that_dies_is_replaced_and_spoils_no_later_trial(replicas, database, world):
    sidecar = replicas[1]
    before, victim = sidecar.metrics(), _children(sidecar)[0]

    victim.kill()
    eventually(lambda: len(children := _children(sidecar)) == 2 and victim not in children)

    assert not before - sidecar.metrics(), "a counter went down"
    door = Door(sidecar, world.url)
    door.start()
    assert _call(sidecar.url, door, "agent", "GET", "/orders/1").status_code == 200
    assert _codes(door.close()) == []
    eventually(lambda: _processes(database) == 3)


def test_the_log_is_one_json_object_a_line_with_no_token(replicas, world):
    door = Door(replicas[1], world.url)
    connection, channel = door.connect("refund")
    with connection:
        connection.sendall(b"GET %b/orders/1 NOT-HTTP\r\n\r\n" % channel)
        connection.recv(100)

    output = replicas[1].output()
    entries = [json.loads(line) for line in output.splitlines()]
    assert {tuple(entry) for entry in entries} == {("at", "level", "logger", "pid", "message")}
    assert entries[0]["message"].startswith("serving shop at http://127.0.0.1:")
    assert len({entry["pid"] for entry in entries}) > 1
    assert channel.decode().removeprefix("/w/") not in output


def test_a_trial_that_no_one_comes_back_for_expires_by_itself(replicas, database, world):
    door = Door(replicas[0], world.url)
    trial = door.start(timeout_seconds=0.05)

    # By SQL, since asking the control API would end it too.
    with psycopg.connect(database["WORLDDOOR_DATABASE_URL"], autocommit=True) as connection:
        query = "SELECT FROM worlddoor.trials WHERE id = %s AND status = 'expired' AND ended_at = expires_at"
        eventually(lambda: connection.execute(query, [trial.trial_id]).rowcount)

    assert door.call("agent", "GET", "/orders/1").json()["error"] == "no_active_trial"
    assert world.requests == []
    assert _codes(door.close()) == []


@pytest.mark.parametrize("processes", [1, 2])
def test_sigterm_lets_the_calls_in_flight_finish_and_the_trial_stay_sound(replicas, database, world, processes):
    release = threading.Event()
    world.answer = lambda exchange: (release.wait(30), exchange.reply(200, {"ok": True}))
    door = Door(replicas[0], world.url)
    door.start()

    with Sidecar(CONTRACT, "--processes", processes, env=database) as leaving, ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(_call, leaving.url, door, "refund", "POST", "/refunds/1/issue") for _ in range(4)]
        eventually(lambda: len(world.requests) == 4)
        leaving.process.terminate()
        eventually(lambda: not listens(httpx.URL(leaving.url).port))
        leaving.process.terminate()
        release.set()

        assert [call.result().status_code for call in calls] == [200] * 4
        assert leaving.process.wait(30) == 0
        assert json.loads(leaving.output().splitlines()[-1])["message"] == "stopped"
    assert _codes(door.close()) == []
    assert [row.outcome for row in door.log()] == ["committed"] * 4


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_behind_nginx_a_sidecar_killed_midway_loses_no_row_and_spoils_only_the_open_trial(
    replicas, database, world, tmp_path
):
    door = Door(replicas[0], world.url)
    door.start(faults=[{"tool": "issue_refund", "mode": "unavailable", "on_call": [5, 60]}])

    with Sidecar(CONTRACT, env=database) as victim, nginx(tmp_path, [replicas[0], victim]) as url:

        def refund(number):
            if number == 40:
                victim.kill()
            return _call(url, door, "refund", "POST", f"/refunds/{number}/issue").status_code

        with ThreadPoolExecutor(8) as pool:
            statuses = list(pool.map(refund, range(120)))
        closed, rows = door.close(), {row.path: row for row in door.log()}
        received = [request.target for request in world.requests]

        assert _codes(closed) == ["log_incomplete"]
        assert len(rows) == len(door.log())
        assert len(received) == len(set(received))
        assert {rows[path].outcome for path in received} <= {"committed", "unknown"}
        assert {rows[f"/refunds/{n}/issue"].outcome for n in range(120) if statuses[n] == 200} == {"committed"}
        assert [turn for turn, row in enumerate(rows.values(), 1) if row.outcome == "faulted"] == [5, 60]

        door.start()
        eventually(lambda: refund(1000) == 200)
        assert _codes(door.close()) == []
