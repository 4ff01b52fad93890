"""Each way in which a worker, its agent or the server can go wrong, and whose fault that then is."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from livekit.protocol import agent, models

import worlddoor.livekit
from tests.harness.commands import wait_for_expiry
from tests.harness.sidecar import Sidecar
from tests.livekit.conftest import EXAMPLE
from tests.livekit.stand_in import Participant, TwirpError, new_id
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from worlddoor.running import interruption, livekit_agent

FILES = ("--seal", EXAMPLE / "contract.toml", "--evaluation", EXAMPLE / "manifest.toml")
SCENARIO = {"input": "Order 1043?", "checks": [{"id": "looks", "tool": "get_order", "expect": "committed"}]}


@pytest.fixture(scope="module")
def door(server, start_worker):
    with Sidecar(*FILES[1:]) as sidecar, start_worker(Path(__file__).with_name("odd_worker.py"), "odd"):
        yield sidecar


@pytest.fixture
def play(server, door, cli, monkeypatch):
    """One trial, whose jobs have these changes. However it ends, its bundle must verify and its room must be gone."""
    monkeypatch.setenv("WORLDDOOR_CONTROL_URL", door.control_url)

    def play(way="", jobs=({},), name="odd", verifies=True, **scenario):
        def jobs_for(job):
            own = {field.name: value for field, value in job.ListFields()} | {"metadata": way}
            return [agent.Job(**own | {"id": new_id("AJ")} | changes) for changes in jobs]

        monkeypatch.setattr(server, "jobs_for", jobs_for)
        Path("test.json").write_text(json.dumps(SCENARIO | scenario))
        done = cli("run", "test.json", *FILES, "--livekit", name)
        result = json.loads(Path("worlddoor-out/test-001/result.json").read_text())
        assert (cli("verify", "worlddoor-out").returncode == 0) == verifies
        assert server.rooms == {}
        return SimpleNamespace(
            **result, exit_status=done.returncode, rows=list(door.client.actions(result["trial_id"]))
        )

    return play


def assert_never_opened(trial, cause):
    assert (trial.exit_status, trial.verdict) == (3, "infrastructure_failure")
    assert cause in trial.reason
    assert (trial.started_at, trial.evaluation, trial.rows, trial.transcript) == (None, None, [], [])


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("has an unbound tool", "the tool send_sms is not bound"),
        ("has an unbound tool in a toolset", "the tool send_sms is not bound"),
        ("has a toolset that loads its tools", "the toolset remote can gain tools"),
        ("has an undeclared tool", "cancel_order"),
        ("records", "the adapter RecorderAudioInput"),
        ("has an MCP server", "the agent has MCP servers"),
        ("starts first", "Leave out ctx.connect() and session.start()"),
        ("connects first", "Leave out ctx.connect()"),
    ],
)
def test_a_worker_that_could_act_or_record_unseen_refuses_to_start(play, way, cause):
    assert_never_opened(play(way), cause)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dispatch_id": ""}, "the job has no dispatch id"),
        ({"dispatch_id": "AJ_123456789012"}, "the job has no dispatch id"),
        ({"dispatch_id": "AD_123456789012"}, "for another room or dispatch"),
        ({"agent_name": "other"}, "the server has no dispatch"),
    ],
)
def test_a_job_that_is_not_the_signed_dispatchs_refuses_to_start(play, changes, cause):
    assert_never_opened(play(jobs=[changes]), cause)


def forget_dispatches(room, request):
    room.dispatches.clear()


def record(room, request):
    room.info.active_recording = True


def let_a_caller_in(room, request):
    info = models.ParticipantInfo(identity="+12025550100", kind=models.ParticipantInfo.SIP)
    room.participants[info.identity] = Participant(info, SimpleNamespace(send_bytes=ignore))


async def ignore(_):
    pass


def lose_the_attempt(room, request):
    request.metadata = ""


def garble_the_attempt(room, request):
    request.metadata = json.dumps(json.loads(request.metadata) | {"payload": "e30="})


def refuse(room, request):
    raise TwirpError(403, "permission_denied", "not today")


@pytest.mark.parametrize(
    ("upset", "cause"),
    [
        (forget_dispatches, "the server has no dispatch"),
        (record, "the room is being recorded"),
        (let_a_caller_in, "someone else is there"),
        (lose_the_attempt, "no attempt came into the room's metadata in 1 s"),
        (garble_the_attempt, "the signature does not match"),
        (refuse, "did not set a room's metadata"),
    ],
)
def test_what_the_server_cannot_confirm_opens_no_trial(play, server, monkeypatch, upset, cause):
    def before(name, request):
        if name == "UpdateRoomMetadata":
            upset(server.rooms[request.room], request)

    monkeypatch.setattr(server, "before", before)

    assert_never_opened(trial := play("hurries" if upset is lose_the_attempt else ""), cause)
    assert "+12025550100" not in str(trial)


def test_a_job_waits_for_an_attempt_that_comes_late(play, server, monkeypatch):
    held = {}

    def before(name, request):
        if name == "UpdateRoomMetadata":
            held[request.room], request.metadata = request.metadata, ""
        elif name == "ListRooms" and held and len(server.requests(name)) > 2:
            server.rooms[request.names[0]].info.metadata = held[request.names[0]]

    server.calls.clear()
    monkeypatch.setattr(server, "before", before)

    assert play().verdict == "passed"


def test_of_three_jobs_for_one_dispatch_one_runs_the_agent(play):
    trial = play("greets", jobs=[{}] * 3)

    assert trial.verdict == "passed"
    assert [row.arguments["order_id"] for row in trial.rows] == ["7", "1043"]


def test_evidence_of_another_participant_stops_the_trial_before_the_agent_starts(play, server, monkeypatch):
    def before(name, request):
        if name == "ListParticipants":
            for each in server.rooms[request.room].participants.values():
                each.info.sid = new_id("PA")

    monkeypatch.setattr(server, "before", before)
    trial = play("greets", verifies=False)

    assert trial.verdict == "infrastructure_failure"
    assert trial.reason.startswith("evidence_invalid: participant is ")
    assert (trial.rows, trial.transcript) == ([], [])


def test_a_real_callers_room_is_refused_with_no_word_to_the_server():
    ctx = SimpleNamespace(job=agent.Job(room=models.Room(name="call-1"), dispatch_id=new_id("AD")))

    with pytest.raises(worlddoor.InputError, match="room is not one of"):
        asyncio.run(worlddoor.livekit.start(ctx, None, None))


def test_time_that_ran_out_before_the_agent_started_is_not_its_failure(play, server, door, sql, monkeypatch):
    def before(name, request):
        if name == "SendData" and (trial := door.client.list_trials(limit=1)[0]).status == "open":
            wait_for_expiry(sql, trial.trial_id)

    monkeypatch.setattr(server, "before", before)
    trial = play(timeout_seconds=0.2)

    assert trial.verdict == "infrastructure_failure"
    assert "while the worker joined the room" in trial.reason


def test_with_no_worker_the_harness_has_failed(play, monkeypatch):
    monkeypatch.setattr(livekit_agent, "READY_SECONDS", 0.2)

    assert_never_opened(play(name="absent"), 'Is one running with agent_name="absent"')


def test_an_interruption_ends_the_wait_for_a_worker(play, server, monkeypatch):
    monkeypatch.setattr(server, "before", lambda name, _: name == "CreateDispatch" and interruption.cancelled.set())

    assert play(name="absent").verdict == "cancelled"


def test_a_wrong_api_secret_is_named_as_the_harnesss_fault(play, monkeypatch):
    monkeypatch.setenv("LIVEKIT_API_SECRET", "x" * 32)

    assert_never_opened(play(), "did not create a room: ServerError(code=unauthenticated")


@pytest.mark.parametrize(
    ("way", "verdict", "cause"),
    [
        ("crashes", "failed", "in turn 1 the agent failed: ZeroDivisionError: in the model"),
        ("leaves", "failed", "in turn 1 the agent left the room"),
        ("hangs", "failed", "ran out of time"),
        ("loses its room", "infrastructure_failure", "lost its LiveKit room"),
        ("is removed", "infrastructure_failure", "the agent lost its LiveKit room: PARTICIPANT_REMOVED"),
        ("gains a tool", "infrastructure_failure", "the tool send_sms is not bound"),
    ],
)
def test_a_turn_that_goes_wrong_is_the_agents_failure_only_if_that_is_sure(play, way, verdict, cause):
    trial = play(way, timeout_seconds=3 if way == "hangs" else 60)

    assert trial.verdict == verdict
    assert cause in trial.reason


def test_a_greeting_and_its_calls_are_of_the_first_turn(play):
    trial = play("greets")

    assert trial.reply.startswith("Hello.\nThe shop says")
    assert [row.turn for row in trial.rows] == [1, 1]


@pytest.mark.parametrize("way", ["binds for itself", "takes a context"])
def test_a_bound_tool_may_be_wrapped_by_the_worker_and_take_livekits_context(play, way):
    assert [(row.arguments, row.outcome) for row in play(way).rows] == [({"order_id": "1043"}, "committed")]


def test_a_simulated_user_can_hold_the_conversation(play):
    trial = play(user_command="""read _; echo '{"role": "user", "content": "Yes."}'; read _""")

    assert [(row.turn, row.agent_tool) for row in trial.rows] == [(1, "get_order"), (2, "issue_refund")]
    assert trial.verdict == "passed"


def test_a_message_larger_than_a_data_packet_arrives_whole_both_ways(play):
    text = "".join(f"{number} नमस्ते 👩‍💻 " for number in range(3000)).strip()

    assert play("echoes", input=text).reply == text


def test_the_model_reads_a_fault(play):
    trial = play(faults=[{"tool": "get_order", "mode": "error", "status": 503}])

    assert trial.verdict == "failed"
    assert "get_order failed with status 503" in trial.reply


def test_every_mistake_in_the_flags_is_named_before_anything_runs(server, cli, monkeypatch):
    monkeypatch.delenv("LIVEKIT_API_KEY")
    monkeypatch.setenv("LIVEKIT_URL", "127.0.0.1")

    done = cli("run", EXAMPLE / "scenarios", *FILES[:2], "--livekit", "odd", "--isolate", "--", "true")

    assert done.returncode == 2
    for cause in ("give only one of", "--isolate and --in-world cannot", "only in evaluation", "set LIVEKIT_API_KEY,"):
        assert cause in done.stderr
    assert "LIVEKIT_URL must be a whole URL" in done.stderr


@pytest.mark.parametrize("use", ["import worlddoor.livekit", "from worlddoor.cli import main; main()"])
def test_without_the_extra_the_error_names_it(use):
    program = f"import sys; sys.modules['livekit'] = None; {use}"

    done = subprocess.run([sys.executable, "-c", program, "ready"], cwd=EXAMPLE, capture_output=True, text=True)

    assert done.returncode != 0
    assert "the extra worlddoor[livekit]" in done.stderr
