import asyncio
from contextlib import suppress

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import worlddoor

DOOR = "http://127.0.0.1:8080"


def post(handler, *bodies, **options):
    """Send the bodies at once, each in two parts."""
    app = worlddoor.TrialMiddleware(Starlette(routes=[Route("/", handler, methods=["POST"])]), **options)

    async def parts(body):
        content = body if isinstance(body, bytes) else httpx.Request("POST", "/", json=body).content
        yield content[:5]
        yield content[5:]

    async def send():
        headers = {"Content-Type": "application/json"}
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://agent") as client:
            return await asyncio.gather(*(client.post("/", content=parts(b), headers=headers) for b in bodies))

    return asyncio.run(send())


async def tell(request):
    return JSONResponse([worlddoor.base_url(), (await request.body()).decode()])


def test_requests_that_overlap_each_keep_their_own_addresses(world):
    both = asyncio.Barrier(2)

    async def handler(request):
        await both.wait()
        async with worlddoor.attach(httpx.AsyncClient(base_url=f"{world.url}/production")) as shop:
            await shop.get(f"/{(await request.json())['name']}")
            with worlddoor.acting_as("refund"):
                await shop.post(f"/{(await request.json())['name']}")
        return JSONResponse({})

    def request(name):
        return {
            "name": name,
            "metadata": {"TOOLS_API_URL": f"{world.url}/{name}", "REFUND_API_URL": f"{world.url}/r{name}"},
        }

    post(handler, request("a"), request("b"))

    assert sorted(world.lines) == ["GET /a/a", "GET /b/b", "POST /ra/a", "POST /rb/b"]


@pytest.mark.parametrize("body", [b'{"metadata": {"team": "a"}}', b'{"metadata": null}', b"[1, 2]", b"not JSON"])
def test_a_request_of_no_trial_reaches_the_application_whole(monkeypatch, body):
    monkeypatch.setenv("TOOLS_API_URL", "http://shop.invalid")

    [answer] = post(tell, body)

    assert answer.json() == ["http://shop.invalid", body.decode()]


@pytest.mark.parametrize("url", ["http://other.invalid/w/a", "http://other.invalid\\@127.0.0.1/", "http://[", "", 7])
def test_an_address_on_another_host_is_refused(url):
    [answer] = post(tell, {"metadata": {"TOOLS_API_URL": url}})

    assert answer.status_code == 400
    assert "metadata.TOOLS_API_URL" in answer.json()["error"]["message"]


def test_a_door_on_another_host_has_to_be_named():
    metadata = {"TOOLS_API_URL": "https://door.invalid/w/a"}

    named, loopback = post(
        tell, {"metadata": metadata}, {"metadata": {"TOOLS_API_URL": DOOR}}, door_hosts=["door.invalid"]
    )

    assert (named.json()[0], loopback.status_code) == ("https://door.invalid/w/a", 400)


def test_inside_a_trial_no_address_comes_from_the_environment_or_from_another_origin(monkeypatch):
    monkeypatch.setenv("GIT_URL", "http://production.invalid")

    with worlddoor.addresses_from({"TOOLS_API_URL": DOOR, "GIT_URL": f"{DOOR}.other.invalid/git"}):
        with pytest.raises(worlddoor.InputError, match="no address named GIT_URL"):
            worlddoor.base_url("GIT_URL")
        assert worlddoor.base_url() == DOOR

    assert worlddoor.base_url("GIT_URL") == "http://production.invalid"


@pytest.fixture
def misspelt(world):
    """A function that was bound at import, and the metadata of a trial whose contract does not declare it."""

    def refnud(): ...

    world.answer = lambda exchange: exchange.reply(200, {"functions": ["refund"]})
    return *worlddoor.bind_tools([refnud]), {"TOOLS_API_URL": world.url}


@pytest.mark.parametrize("swallowed", [(Exception,), ()])
def test_an_undeclared_function_is_named_in_place_of_the_answer(misspelt, swallowed):
    function, metadata = misspelt

    def handler(request):
        with suppress(*swallowed):
            function()
        return JSONResponse("The tool failed.")

    [answer] = post(handler, {"metadata": metadata})

    assert answer.status_code == 400
    assert "the contract does not declare refnud" in answer.json()["error"]["message"]


def test_an_undeclared_function_is_named_on_leaving_a_block_that_swallowed_its_error(misspelt):
    function, metadata = misspelt

    with (
        pytest.raises(worlddoor.InputError, match="does not declare refnud"),
        worlddoor.addresses_from(metadata),
        suppress(Exception),
    ):
        function()


def test_the_applications_own_error_is_left_to_the_server():
    with pytest.raises(ZeroDivisionError):
        post(lambda request: 1 / 0, {"metadata": {"TOOLS_API_URL": DOOR}})
