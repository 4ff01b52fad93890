"""What is kept out of the log, at a sidecar as users start it: with a world on the bare address."""

import gzip
import json
from urllib.parse import quote

import pytest

from tests.harness.sidecar import HTTP, Door, Sidecar
from tests.harness.world import World
from tests.proxy.calls import SHOP, bodies, columns, refusal

LITERALS = ["Zoë O'Brien", "4111111111111111"]


@pytest.fixture(scope="module")
def default_world():
    with World() as world:
        yield world


@pytest.fixture(scope="module")
def http_proxy():
    with World() as proxy:
        yield proxy


@pytest.fixture(scope="module")
def sidecar(postgres, tmp_path_factory, default_world, http_proxy):
    contract = tmp_path_factory.mktemp("secrets") / "contract.toml"
    contract.write_text(SHOP.read_text().replace('"shop"', '"secrets"'))
    env = dict.fromkeys(["HTTP_PROXY", "http_proxy", "ALL_PROXY"], http_proxy.url) | {"NO_PROXY": "", "no_proxy": ""}
    env["WORLDDOOR_PROTECTED_LITERALS"] = "\n".join(LITERALS)
    with Sidecar(contract, "--world", default_world.url, env=env) as started:
        yield started


@pytest.fixture
def bare(sidecar, default_world):
    """The world `default`, with a trial open."""
    door = Door(sidecar, default_world.url)
    door.world = sidecar.client.get_world("default")
    default_world.requests.clear()
    door.start()
    yield door
    door.close()


@pytest.fixture
def kept(sidecar, sql):
    """Everything that the database and the sidecar's own log hold, as text."""

    def kept():
        sql.execute("SET bytea_output = escape")
        tables = sql.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'worlddoor'").fetchall()
        rows = [row for (table,) in tables for (row,) in sql.execute(f"SELECT t::text FROM worlddoor.{table} t")]
        return "\n".join(rows) + sidecar.output()

    return kept


def token(door, caller):
    return door.address(caller).rpartition("/")[2]


def echo(exchange):
    received = exchange.received
    exchange.reply(
        200, {"target": received.target, "headers": received.headers, "body": received.body.decode("latin-1")}
    )


def test_a_call_at_the_bare_address_is_the_agents(sidecar, bare, default_world):
    replies = [HTTP.post(f"{sidecar.url}/orders/cancel"), bare.call("refund", "POST", "/orders/cancel")]

    assert [reply.status_code for reply in replies] == [200, 403]
    assert [request.header("X-Worlddoor-Caller") for request in default_world.requests] == ["agent"]
    assert columns(bare, "world", "caller") == [("default", "agent"), ("default", "worker:refund")]


def test_a_mangled_channel_never_turns_into_the_agent_and_is_not_kept(sidecar, bare, default_world, kept):
    own = token(bare, "refund")
    wrong = [own[:-1], own.upper(), "some-other-secret"]
    starts = [*(f"/w/{each}" for each in wrong), f"//w/{own}", f"/api/w/{own}", f"/w/{own}/w/{own}"]

    replies = [HTTP.post(f"{sidecar.url}{start}/orders/cancel", json={"via": start}) for start in starts]

    assert set(map(refusal, replies)) == {(403, "identity_conflict")}
    assert default_world.requests == []
    assert columns(bare, "caller")[:3] == [None] * 3
    assert len(bare.log()) == len(starts)
    assert [each for each in wrong if each in kept() + "".join(reply.text for reply in replies)] == []


def test_a_header_that_quotes_the_channel_does_not_reach_the_world(door, world, kept):
    address = door.address("refund")

    door.call("refund", "GET", "/orders/7", headers={"Referer": f"{address}/orders", "X-Forwarded-Prefix": address})

    assert world.lines == ["GET /orders/7"]
    assert token(door, "refund") not in repr(world.requests) + kept()


def test_a_token_quoted_in_a_body_or_query_reaches_the_world_but_not_the_log(door, world, kept):
    world.answer, address = echo, door.address("refund")
    body = json.dumps({"callback": address, address: [token(door, "warehouse")]}).encode()
    packed = gzip.compress(body)

    door.call("agent", "POST", "/a", content=body, params={address: address})
    door.call("agent", "POST", "/a", content=packed, headers={"Content-Encoding": "gzip"})
    door.call("refund", "POST", "/a", content=body)
    door.raw("refund", "POST", "/not http", body=body)

    assert [request.body for request in world.requests] == [body, packed]
    assert columns(door, "arguments")[0]["callback"] == f"{door.sidecar.url}/w/[redacted]"
    assert [caller for caller in ("agent", "refund", "warehouse") if token(door, caller) in kept()] == []


def test_credentials_reach_the_world_and_stay_out_of_the_log_even_if_it_echoes_them(sidecar, world, kept):
    door = Door(sidecar, world.url, headers={"X-Tenant": "tenant-of-the-world"})
    door.start()
    world.answer = echo
    headers = {"Authorization": "Bearer open/sesame+1", "X-Api-Key": "key-of-the-agent", "Cookie": "id=cookie-jar; a=b"}

    reply = door.call("agent", "POST", "/a", headers=headers, params={"again": "open/sesame+1"})

    secrets = ["sesame", "key-of-the-agent", "cookie-jar", "tenant-of-the-world"]
    assert all(secret in reply.text for secret in secrets)
    assert [secret for secret in secrets if secret in kept()] == []
    assert ["x-api-key", "[redacted]"] in door.log()[0].result["headers"]


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_a_worlds_secret_reaches_no_caller_in_a_header_or_a_body(sidecar, world, coding):
    door = Door(sidecar, world.url, headers={"Authorization": "token open-sesame"}, secrets=["open-sesame"])
    door.start()
    body = f"bad open-sesame, see {world.url}/help".encode()
    head = [("Content-Encoding", coding), ("X-Seen", "token open-sesame")]
    world.answer = lambda exchange: exchange.reply(401, gzip.compress(body) if coding == "gzip" else body, head)

    reply = door.call("agent", "GET", "/a")

    assert (reply.text, reply.headers["X-Seen"]) == (f"bad [redacted], see {world.url}/help", "token [redacted]")
    assert (world.requests[0].header("Authorization"), columns(door, "flags")) == (
        "token open-sesame",
        [["address_exposed"]],
    )


def test_protected_literals_reach_the_world_and_stay_out_of_rows_and_refusals(door, world, kept):
    world.answer = lambda exchange: exchange.reply(200, {"card": int(LITERALS[1]), LITERALS[0]: LITERALS[0]})
    # The second as JavaScript spells it.
    spellings = [quote(LITERALS[0]), quote(LITERALS[0], safe="'"), "Zo%c3%ab%20O%27Brien"]

    for spelling in spellings:
        door.raw("refund", "GET", f"/orders/{spelling}?name={spelling}")
    door.call("refund", "POST", "/refunds/7/issue", json={"name": LITERALS[0], "card": int(LITERALS[1])})
    door.call("refund", "POST", "/refunds/7/issue", data={"name": LITERALS[0]})
    refused = door.call("refund", "GET", f"/cards/{LITERALS[1]}")

    assert world.lines[:3] == [f"GET /orders/{spelling}?name={spelling}" for spelling in spellings]
    assert json.loads(world.requests[3].body)["name"] == LITERALS[0]
    assert refused.json()["detail"] == "GET /cards/[redacted] is not permitted for refund"
    assert bodies(door.log()[4])[0] == b"name=[redacted]"
    assert [part for part in ("Brien", LITERALS[1]) if part in kept()] == []


def test_a_compressed_body_that_cannot_be_searched_is_not_kept(door, world):
    twice, coded = gzip.compress(gzip.compress(door.address("agent").encode())), [("Content-Encoding", "gzip, gzip")]
    world.answer = lambda exchange: exchange.reply(200, exchange.received.body, coded)

    assert door.call("agent", "POST", "/a", content=twice, headers=coded).text == door.address("agent")

    [row] = door.log()
    assert (bodies(row), row.flags) == (
        (b"", b""),
        ["arguments_incomplete", "request_cut", "route_override", "response_cut"],
    )


def test_proxy_settings_are_ignored(door, world, http_proxy):
    assert door.call("agent", "GET", "/direct").status_code == 200
    assert (world.lines, http_proxy.lines) == (["GET /direct"], [])
