"""A client that goes where the service points it works, and stays behind the door."""

import httpx
import pytest

from tests.proxy.calls import columns


@pytest.fixture
def client(notes):
    with httpx.Client(base_url=notes.address("writer"), trust_env=False) as client:
        client.post("/session").raise_for_status()
        yield client


def test_pages_are_followed_by_link_with_the_sessions_cookie(notes, client):
    pages = [client.get("/notes")]
    while link := pages[-1].links.get("next"):
        pages.append(client.get(link["url"]))

    assert [page.json()["page"] for page in pages] == [1, 2, 3]
    assert columns(notes, "agent_tool", "query")[1:] == [("list_notes", query) for query in ("", "page=2", "page=3")]


def test_a_url_in_a_body_is_held_to_the_workers_list(notes, client, service):
    reply = client.delete(client.get("/notes").json()["delete_url"])

    _, listed, deleted = notes.log()
    assert reply.status_code == 403
    assert (listed.result["delete_url"], listed.flags) == (f"{service}/notes/1", ["channel_in_body"])
    assert (deleted.agent_tool, deleted.outcome) == ("delete_note", "refused")


def test_an_absolute_location_can_be_polled(notes, client):
    location = client.post("/exports").headers["Location"]

    assert location == notes.address("writer") + "/exports/1"
    assert client.get(location).json() == {"done": True}


def test_the_caller_cannot_make_the_service_write_links_to_another_host(notes, client):
    reply = client.post("/exports", headers={"X-Forwarded-Host": "localhost", "X-Forwarded-Port": "1"})

    assert reply.headers["Location"] == notes.address("writer") + "/exports/1"
