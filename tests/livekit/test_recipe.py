"""The example as users run it: its worker with a process for each job, and `worlddoor run`."""

import base64
import json

import pytest
from jsonschema import Draft202012Validator
from livekit.protocol import models

from tests.harness.commands import ROOT, worlddoor
from tests.livekit.conftest import EXAMPLE


@pytest.fixture(scope="module")
def out(server, start_worker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    server.calls.clear()
    server.jobs.clear()
    with start_worker(EXAMPLE / "worker.py", "returns"):
        done = worlddoor("run", "--out", folder, cwd=EXAMPLE)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


def payload(packet):
    return json.loads(base64.b64decode(json.loads(packet)["payload"]))


def test_each_call_is_in_its_turn_and_a_fake_answers_in_the_functions_place(out):
    bundle = out / "refunds_after_a_yes-001"
    rows = map(json.loads, (bundle / "actions.jsonl").read_text().splitlines())

    assert [(row["turn"], row["agent_tool"], row["served_by"]) for row in rows] == [
        (1, "get_order", "fake"),
        (2, "issue_refund", "fake"),
    ]
    assert [message["content"] for message in json.loads((bundle / "result.json").read_text())["transcript"]] == [
        "Please refund order 1043.",
        "The shop says: {'status': 'delivered', 'total': 59}. Shall I refund it?",
        "Yes, go ahead.",
        "The shop says: {'paid': True}.",
    ]


def test_the_bundles_verify(out):
    done = worlddoor("verify", out, "--seal", EXAMPLE / "contract.toml", "--evaluation", EXAMPLE / "manifest.toml")

    assert done.returncode == 0, done.stdout + done.stderr


def test_evidence_names_the_servers_own_dispatch_ids(out, server):
    signed = {payload(file.read_text())["evaluation"]["dispatch_id"] for file in out.glob("*/evidence.json")}

    assert len(signed) == 2
    assert signed == {job.dispatch_id for job in server.jobs}
    assert signed == {request.dispatch_id for request in server.requests("ListDispatch")}
    assert signed == {request.dispatch_id for request in server.requests("DeleteDispatch")}
    assert server.rooms == {}


def test_ready_and_then_final_evidence_go_into_the_room_as_reliable_packets(out, server):
    for file in out.glob("*/evidence.json"):
        room = payload(file.read_text())["evaluation"]["room_id"]
        ready, final = [request for request in server.requests("SendData") if request.room == room]

        assert {(each.topic, each.kind) for each in (ready, final)} == {
            ("worlddoor.evidence", models.DataPacket.RELIABLE)
        }
        assert json.loads(ready.data)["payloadType"] == "application/vnd.worlddoor.evidence.ready.v2+json"
        assert json.loads(final.data) == json.loads(file.read_text())


def test_the_packets_fit_the_published_schemas(out, server):
    attempts = [("attempt", payload(request.metadata)) for request in server.requests("UpdateRoomMetadata")]
    evidence = [("evidence", payload(request.data)) for request in server.requests("SendData")]

    assert (len(attempts), len(evidence)) == (2, 4)
    for name, document in attempts + evidence:
        Draft202012Validator(json.loads((ROOT / f"schemas/v2/{name}.schema.json").read_text())).validate(document)


def test_no_raw_identity_is_kept_and_no_channel_reaches_the_room(out, server, sql):
    attempts = [payload(request.metadata) for request in server.requests("UpdateRoomMetadata")]
    evidence = [payload(request.data) for request in server.requests("SendData")]
    files = [file.read_text() for file in out.glob("*/*.json*")]
    kept = str([files, evidence, sql.execute("SELECT * FROM worlddoor.trials").fetchall()])

    for raw in [*(each["consumer_id"] for each in attempts), *(job.room.sid for job in server.jobs), "PA_", "AJ_"]:
        assert raw not in kept
    assert "/w/" not in str([attempts, evidence])
