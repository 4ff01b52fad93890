"""The handler that ran is the tool in the row."""

import socket

import httpx

from tests.harness.sidecar import read_answer
from tests.integration.conftest import BASE
from tests.integration.spellings import HARMLESS, tricks

TRICKS = list(tricks(BASE))


def through(door, caller, spellings):
    """Each spelling, with the handler that it ran, if any, and its row."""
    replies = [door.raw(caller, "POST", it.target, it.headers, it.body) for it in spellings]
    return list(zip(spellings, [reply.headers.get("X-Handler") for reply in replies], door.log(), strict=True))


def direct(service, spelling):
    url = httpx.URL(service)
    lines = [f"POST {BASE}{spelling.target} HTTP/1.1", "Host: world", f"Content-Length: {len(spelling.body)}"]
    lines += map(": ".join, spelling.headers)
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + spelling.body)
        return read_answer(connection).headers.get("X-Handler")


def test_every_trick_that_works_without_the_door_is_refused_to_a_worker(notes, service):
    working = [it for it in TRICKS if direct(service, it) not in (None, "", "edit_note")]

    calls = through(notes, "writer", working)

    assert len(working) > 40
    assert [it for it, _, row in calls if (row.outcome, "route_override" in row.flags) != ("refused", True)] == []


def test_a_worker_runs_no_handler_but_that_of_its_row(notes):
    assert [it for it, handler, row in through(notes, "writer", TRICKS) if handler and handler != row.agent_tool] == []


def test_the_agent_reaches_no_hook_and_another_handler_only_with_a_flag(notes):
    calls = through(notes, "agent", TRICKS)
    astray = [(it, handler, row) for it, handler, row in calls if handler and handler != row.agent_tool]

    assert astray
    assert [it for it, handler, row in astray if handler == "reset" or "route_override" not in row.flags] == []


def test_ordinary_requests_pass_with_no_flag(notes):
    calls = through(notes, "writer", HARMLESS)

    assert [it for it, handler, row in calls if handler != "edit_note" or "route_override" in row.flags] == []
