import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import httpx
import httpx2
import pytest

import worlddoor
from tests.conftest import CONTRACT
from tests.harness.world import World
from worlddoor import acting_as, attach

pytestmark = pytest.mark.filterwarnings("error:acting_as")

WORKERS = ("refund", "order_lookup")


@pytest.fixture
def address(door, monkeypatch):
    """The agent's, with the environment as `worlddoor run` sets it."""
    for name, value in door.world.env.items():
        monkeypatch.setenv(name, value)
    return door.address("agent")


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, trust_env=False, follow_redirects=True) as made:
        yield made


@pytest.fixture
def trial(sidecar, world, monkeypatch):
    monkeypatch.setenv("WORLDDOOR_CONTROL_URL", sidecar.control_url)
    return lambda: worlddoor.trial({}, seal=CONTRACT, world=world.url)


def callers(rows):
    return [row.caller for row in rows if row.caller != "harness"]


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_shared_client_calls_as_the_worker_of_the_innermost_block(library, address, door, world):
    with library.Client(base_url=address, trust_env=False) as client:
        with acting_as("refund"):
            with acting_as("order_lookup"):
                refused = client.post("/refunds/1/issue")
            client.post("/refunds/2/issue?note=a+b%20c", content=b"as sent")
        client.get("/orders/3")

    assert refused.status_code == 403
    assert callers(door.log()) == ["worker:order_lookup", "worker:refund", "agent"]
    assert world.lines == ["POST /refunds/2/issue?note=a+b%20c", "GET /orders/3"]
    assert world.requests[0].body == b"as sent"


def test_an_exception_ends_the_block(client, door):
    with pytest.raises(KeyError), acting_as("refund"):
        raise KeyError
    client.get("/orders/1")

    assert callers(door.log()) == ["agent"]


def test_concurrent_tasks_each_keep_their_worker(address, door):
    async def work(client, worker, all_inside):
        with acting_as(worker):
            await all_inside.wait()
            await asyncio.create_task(client.get(f"/orders/{worker}"))

    async def main():
        all_inside = asyncio.Barrier(20)
        async with httpx.AsyncClient(base_url=address, trust_env=False) as client:
            await asyncio.gather(*(work(client, worker, all_inside) for worker in WORKERS * 10))

    asyncio.run(main())

    assert sorted((row.worker_id, row.path) for row in door.log()) == sorted((w, f"/orders/{w}") for w in WORKERS * 10)


def test_concurrent_threads_each_keep_their_worker(client, door):
    all_inside = threading.Barrier(8, timeout=30)

    def work(worker):
        with acting_as(worker):
            all_inside.wait()
            client.get(f"/orders/{worker}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, WORKERS * 4))

    assert sorted((row.worker_id, row.path) for row in door.log()) == sorted((w, f"/orders/{w}") for w in WORKERS * 4)


def test_a_thread_needs_the_blocks_context_and_is_warned_about_without_it(client, door):
    with ThreadPoolExecutor(1) as pool:
        with acting_as("refund"):
            pool.submit(copy_context().run, client.get, "/orders/1").result()
        with pytest.warns(RuntimeWarning, match="moved no request") as caught, acting_as("refund"):
            pool.submit(client.get, "/orders/1").result()

    assert callers(door.log()) == ["worker:refund", "agent"]
    assert caught[0].filename == __file__


def test_one_request_can_be_sent_again_as_someone_else(client, door):
    request = client.build_request("POST", "/refunds/1/issue", json={"amount": 5})

    for worker in WORKERS:
        with acting_as(worker):
            client.send(request)
    client.send(request)

    assert callers(door.log()) == ["worker:refund", "worker:order_lookup", "agent"]
    assert [row.arguments["amount"] for row in door.log()] == [5, 5, 5]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_redirect_is_followed_as_the_worker(client, door, world, by_hand):
    world.answer = lambda exchange: exchange.reply(302, headers=[("Location", "/orders/export")])

    with acting_as("refund"):
        reply = client.get("/orders/1", follow_redirects=not by_hand)
        reply = client.send(reply.next_request) if by_hand else reply

    assert reply.status_code == 403
    assert callers(door.log()) == ["worker:refund"] * 2
    assert world.lines == ["GET /orders/1"]


def test_requests_to_other_hosts_and_channels_are_left_alone(client, door):
    with World() as other, acting_as("refund"):
        client.get(f"{other.url}/v1/models")
        client.get(f"{door.address('order_lookup')}/orders/1")
        client.get(f"{door.address('refund')}/orders/1")

    assert other.lines == ["GET /v1/models"]
    assert callers(door.log()) == ["worker:order_lookup", "worker:refund"]


def test_under_a_bare_address_only_that_origin_is_moved_and_no_channel_twice(door, monkeypatch):
    channel = door.address("refund").replace(door.sidecar.url, "http://door:80")
    monkeypatch.setenv("TOOLS_API_URL", "http://Door:80/")
    monkeypatch.setenv("PAYING", channel)
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200)))
    channel = str(httpx.URL(channel))
    moves = {
        "http://door/a": f"{channel}/a",
        f"http://door/a?back={channel}": f"{channel}/a?back={channel}",
        f"{channel}/a": f"{channel}/a",
        "http://door:8081/a": "http://door:8081/a",
        "http://door.example/a": "http://door.example/a",
    }

    with acting_as("refund", address_env="PAYING"):
        assert {url: str(client.get(url).url) for url in moves} == moves


def test_one_attached_client_serves_concurrent_trials(trial, world):
    all_inside = threading.Barrier(4, timeout=30)

    def play(number):
        with trial() as live:
            with acting_as("refund"):
                all_inside.wait()
                client.get(f"/orders/{number}")
            client.get(f"/orders/{number}")
        return [(row.caller, row.path) for row in live.calls if row.caller != "harness"]

    with World() as usual, attach(httpx.Client(base_url=f"{usual.url}/api", trust_env=False)) as client:
        with ThreadPoolExecutor(4) as pool:
            played = list(pool.map(play, range(4)))
        client.get("/outside")

    assert played == [[("worker:refund", f"/orders/{n}"), ("agent", f"/orders/{n}")] for n in range(4)]
    assert usual.lines == ["GET /api/outside"]


def test_a_forgotten_attach_is_not_silent(trial):
    with World() as usual, httpx.Client(base_url=usual.url, trust_env=False) as client, trial() as live:
        with pytest.warns(RuntimeWarning, match="worlddoor.attach"), acting_as("refund"):
            client.get("/orders/1")
        with acting_as("refund"):
            client.get(live.env["TOOLS_API_URL"] + "/orders/2")

    assert usual.lines == ["GET /orders/1"]
    assert callers(live.calls) == ["worker:refund"]


def test_a_worker_with_no_channel_is_an_error_and_never_the_agent(trial):
    with pytest.raises(worlddoor.InputError, match="GREETER_API_URL is not set"), acting_as("greeter"):
        pass
    with trial(), pytest.raises(worlddoor.InputError, match="are order_lookup, refund"), acting_as("greeter"):
        pass


def test_only_an_httpx_client_can_be_attached():
    with pytest.raises(worlddoor.InputError, match="not str"):
        attach("http://shop")
