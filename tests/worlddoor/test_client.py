import socket
from datetime import UTC, datetime

import pytest

from worlddoor import Client, ControlError, InputError, UnavailableError


def test_each_kind_of_refusal_is_its_own_error(sidecar, door):
    with pytest.raises(InputError) as bad:
        door.client.start_trial(door.world.name, {"a": 1, "b": 2})
    with pytest.raises(ControlError) as conflict:
        door.client.start_trial(door.world.name)
    with pytest.raises(ControlError) as missing:
        door.client.get_world("a?b#c")
    with Client(sidecar.control_url, "wrong") as stranger, pytest.raises(ControlError) as refused:
        stranger.key()

    assert len(bad.value.problems) == 2
    assert [caught.value.status for caught in (conflict, missing, refused)] == [409, 404, 401]
    assert str(missing.value) == 'no world is named "a?b#c"'


def test_a_date_is_sent_as_a_scenarios_file_would_have_it_and_no_other_object_is(door):
    def digest(value):
        check = {"id": "a", "tool": "get_order", "expect": "committed", "arguments": {"at": value}}
        return door.start(checks=[check]).scenario_digest

    assert digest(datetime(2026, 1, 2, tzinfo=UTC)) == digest("2026-01-02T00:00:00+00:00")
    with pytest.raises(InputError, match="a set is no JSON value"):
        digest({1})


def test_no_answer_is_an_outage_that_names_the_address():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with Client(url) as client, pytest.raises(UnavailableError, match=f"no sidecar answers at {url}"):
            client.health()


@pytest.mark.parametrize("answer", [(200, b"<html>"), (200, {"ok": True}), (403, {"error": "identity_conflict"})])
@pytest.mark.parametrize("call", [Client.health, Client.list_trials, lambda client: list(client.actions("a"))])
def test_another_server_is_not_taken_for_a_sidecar(world, answer, call):
    world.answer = lambda exchange: exchange.reply(*answer)

    with Client(world.url) as client, pytest.raises(UnavailableError, match="is not a sidecar's control port"):
        call(client)
