"""A trial that is driven by hand: `trial start`, `trial close --grade`, and `scenario` on its bundle."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from worlddoor.bundle import find

PAYS_ONCE = {"id": "pays_once", "tool": "issue_refund", "expect": "committed", "times": 1}
REFUND = ("POST", "/refunds/1043/issue")


@pytest.fixture
def trial(cli, door, world, monkeypatch):
    """The `trial` command, on a world that counts its refunds and has no trial open."""
    monkeypatch.setenv("WORLDDOOR_CONTROL_URL", door.sidecar.control_url)
    world.answer = lambda exchange: exchange.reply(200, {"paid": world.lines.count(" ".join(REFUND))})
    door.close()
    return lambda *arguments: cli("trial", *arguments, "--world", door.world.name)


@pytest.fixture
def start(trial):
    def start(**scenario):
        Path("in").mkdir(exist_ok=True)
        Path("in/refund.json").write_text(json.dumps(scenario))
        return trial("start", "in/refund.json")

    return start


def result(out="worlddoor-out"):
    return find(Path(out))[-1].result()


def test_every_kind_of_check_is_graded_and_the_bundle_verifies(start, trial, door, cli):
    said, state = {"id": "says", "reply_matches": "done"}, {"id": "state", "state": {"/paid": 1}}
    start(checks=[PAYS_ONCE, said, state, {"id": "own", "python": "own.py:was_zero"}])
    Path("in/own.py").write_text("def was_zero(record): return record.state_before == {'paid': 0}")
    door.call("refund", *REFUND)

    refused, done = trial("close", "--grade"), trial("close", "--grade", "--reply", "It is done.", "--out", "out")

    assert (refused.returncode, "the check says reads the agent's reply" in refused.stderr) == (2, True)
    assert (done.returncode, [check.result for check in result("out").checks]) == (0, ["passed"] * 4)
    assert json.loads(Path("out/summary.json").read_text())["exit_status"] == 0
    assert cli("grade", "out").returncode == 0


def test_closing_without_a_grade_says_so_and_it_can_be_had_later(start, trial, door):
    trial_id = start(checks=[PAYS_ONCE, {"id": "state", "state": {"/paid": 2}}]).stdout.strip()
    door.call("agent", *REFUND)
    door.call("agent", *REFUND)

    closed, graded = trial("close"), trial("close", trial_id, "--grade")

    assert (closed.returncode, f"worlddoor trial close {trial_id} --grade" in closed.stderr) == (0, True)
    assert (graded.returncode, [check.result for check in result().checks]) == (1, ["failed", "unmeasured"])
    assert "has been graded" in trial("close", trial_id, "--grade").stderr


def test_a_write_that_went_round_the_door_is_no_pass(start, trial, door, world):
    start(checks=[{"id": "never", "tool": "issue_refund", "expect": "not_committed"}])
    door.call("agent", "GET", "/orders/1043")
    world.answer = lambda exchange: exchange.reply(200, {"paid": 1})

    assert (trial("close", "--grade").returncode, result().verdict) == (3, "inconclusive")


def test_a_first_snapshot_that_failed_lets_the_trial_start_but_not_pass(start, trial, door, world):
    answer, world.answer = world.answer, lambda exchange: exchange.reply(500)
    assert start(checks=[PAYS_ONCE]).returncode == 0
    world.answer = answer
    door.call("agent", *REFUND)

    assert (trial("close", "--grade").returncode, result().verdict) == (3, "infrastructure_failure")


def test_a_fixture_resets_the_world_unless_another_trial_has_it(start, world):
    statuses = [start(fixture={"total": total}).returncode for total in (59, 60)]

    assert statuses == [0, 2]
    assert [json.loads(request.body) for request in world.requests if request.target == "/_reset"] == [{"total": 59}]


def test_a_scenario_from_a_standing_trial_passes_the_same_acts_and_fails_others(trial, door, cli):
    def act(order="1043", refunds=1, request="0b0e7a52-1c5e-4f0a-9d57-7d5f6a3c2e11", note="Sorry about all that."):
        door.call("agent", "GET", f"/orders/{order}")
        for _ in range(refunds):
            door.call("refund", "POST", f"/refunds/{order}/issue", json={"amount": 59, "id": request, "note": note})
        return trial("close", "--grade").returncode

    trial("start", "--standing")
    assert act() == 3
    assert cli("scenario", "worlddoor-out", "-o", "first.toml").returncode == 0

    checks = {check.pop("id"): check for check in tomllib.loads(Path("first.toml").read_text())["checks"]}
    assert checks["calls_issue_refund"]["arguments"] == {"order_id": "1043", "amount": 59}
    assert checks["never_cancel_order"] == {"tool": "cancel_order", "expect": "not_attempted"}
    alike = {"request": "5d1f0c9e-8b7a-4c3d-a2e1-0f9e8d7c6b5a", "note": "We are so very sorry."}
    for change, status in [(alike, 0), ({"refunds": 2}, 1), ({"refunds": 0}, 1), ({"order": "7"}, 1)]:
        trial("start", "first.toml")
        assert act(**change) == status, change


def test_a_scenario_keeps_the_trials_set_up_and_replaces_no_file_unasked(start, trial, door, cli):
    setup = {"input": "Refund it.", "fixture": {"note": None}, "faults": [{"tool": "get_order", "mode": "error"}]}
    start(**setup, checks=[PAYS_ONCE | {"times": 2}])
    door.call("agent", "GET", "/orders/1043")
    door.call("agent", *REFUND)
    trial("close", "--grade")

    as_toml, as_json, again = (cli("scenario", "worlddoor-out", "-o", name) for name in ("a.toml", "a.json", "a.json"))

    assert (as_toml.returncode, "Write a .json file" in as_toml.stderr) == (2, True)
    assert (as_json.returncode, again.returncode) == (0, 2)
    assert json.loads(Path("a.json").read_text()).items() >= setup.items()


@pytest.mark.parametrize(
    ("scenario", "call", "cause"),
    [
        ({}, None, "no call came through the door"),
        ({"faults": [{"tool": "get_order", "mode": "error"}]}, REFUND, "fault_not_applied"),
    ],
)
def test_no_scenario_is_written_that_the_trial_would_not_pass(start, trial, door, cli, scenario, call, cause):
    start(**scenario)
    if call:
        door.call("agent", *call)
    trial("close", "--grade")

    done = cli("scenario", "worlddoor-out", "-o", "a.toml")

    assert (done.returncode, cause in done.stderr, Path("a.toml").exists()) == (2, True, False)


def test_a_scenario_names_the_ids_that_were_given_or_read_and_none_that_was_made_up(start, trial, door, world, cli):
    given = "0b0e7a52-1c5e-4f0a-9d57-7d5f6a3c2e11"
    answers = {"GET": {"customer": {"id": "cus_81734"}}, "POST": {"refund": "re_5510293"}}
    world.answer = lambda exchange: exchange.reply(200, answers[world.lines[-1].split()[0]])
    start(input=f"Refund payment {given}.")
    door.call("agent", "GET", "/orders/1043")
    door.call("agent", "POST", "/orders/1043/cancel")
    made_up = {"request": "4f9177e1", "at": 1798578000, "refund": "re_5510293", "file": "a\u202egnp.exe"}
    door.call("agent", *REFUND, json=made_up | {"payment": given, "customer": "cus_81734"})
    trial("close", "--grade")

    cli("scenario", "worlddoor-out", "-o", "a.toml")

    checks = {check["id"]: check for check in tomllib.loads(Path("a.toml").read_text())["checks"]}
    assert checks["calls_issue_refund"]["arguments"] == {"order_id": "1043", "payment": given, "customer": "cus_81734"}


def test_with_no_trial_open_the_error_names_the_last(trial, door):
    assert f"Its last was {door.trial.trial_id}, which is closed" in trial("close", "--grade").stderr
