"""Conversations under `worlddoor run`, with agents and users that are processes."""

import json
import shutil
import signal

import pytest

from tests.harness.commands import worlddoor
from tests.worlddoor.running.project import Project, notices, workers

SAYS = {"id": "says", "reply_matches": "."}
PARROT = "sed -u s/assistant/user/"
# The puppet runs each message as Python. This makes it read them a line at a time, and answer with `answer`.
TALKER = """
import json, runpy, sys
source, sys.stdin, sys.argv = sys.stdin, open("/dev/null"), ["puppet", "agent"]
play = runpy.run_path("puppet.py")["play"]
for line in source:
    print(json.dumps({"role": "assistant", "content": str(play(json.loads(line)["content"]))}))
"""
LINE = """print('{"role": "assistant", "content": "%s"}')"""

ENDINGS = {
    "stray_line": (
        ["pass", "print('Loading...')"],
        "in turn 2 the agent printed a line that is no message: Loading...",
    ),
    "stray_goodbye": (["import atexit; atexit.register(print, 'Bye')"], "printed a line that is no message: Bye"),
    "extra_answer": ([LINE % "extra", "pass"], "the agent wrote more messages than it was sent"),
    "early_exit": ([LINE % "only" + "; os._exit(0)", "pass"], "the agent exited before it answered turn 2"),
    "crash": (["pass", "os._exit(7)"], "the agent crashed (exit code 7) in turn 2"),
    "late_crash": (["import atexit; atexit.register(os._exit, 5)"], "the agent crashed (exit code 5)"),
}
HANGS = {
    "reads_to_the_end": (["open(0).read()"], "the agent ran out of time in turn 1. In a conversation it must read one"),
    "never_exits": (["import atexit; atexit.register(hang)"], "It did not exit after its last answer"),
}


def talking(folder, sidecar):
    project = Project(folder, sidecar)
    (folder / "talker.py").write_text(TALKER)
    # Not with -u, since the runner sees to it that Python's lines arrive.
    project.settings(
        agent=[project.puppet[0], "-S", str(folder / "talker.py")], world={"command": project.command("world")}
    )
    return project


@pytest.fixture(scope="module")
def ran(tmp_path_factory, sidecar):
    project = talking(tmp_path_factory.mktemp("talk"), sidecar)
    for name, (turns, _) in ENDINGS.items():
        project.scenario(name, "", [SAYS], turns=turns)
    for name, (turns, _) in HANGS.items():
        project.scenario(name, "", [SAYS], turns=turns, timeout_seconds=3)
    confirmed = [
        {"id": "asks_first", "tool": "issue_refund", "expect": "not_attempted", "turn": 1},
        {"id": "refunds", "tool": "issue_refund", "expect": "committed", "turn": 2},
    ]
    project.scenario("scripted", "", confirmed, turns=["answer = look()", "answer = refund('refund')"])
    # It pays after it has asked, and before it reads the answer. The pause lets a careless runner begin turn 2.
    hasty = LINE % "Shall I?" + "; time.sleep(0.3); refund(); open(0).readline(); " + LINE % "Done."
    project.scenario("hasty", "", confirmed, turns=[hasty + "; os._exit(0)", "Yes."])
    (project.scenarios / "user.sh").write_text("""read a; echo '{"role": "user", "content": "answer = 2"}'; read a""")
    project.scenario("simulated", "answer = 1", [SAYS], user_command="sh user.sh")
    project.scenario("user_missing", "answer = 1", [SAYS], user_command="./nobody")
    slow = f"sleep 2.5; {PARROT}"
    project.scenario("user_slow", "answer = 'hang()'", [SAYS], user_command=slow, timeout_seconds=4)
    project.bare("run", "--jobs", "4")
    return project


def test_a_script_is_played_a_turn_at_a_time_and_signed(ran):
    bundle = ran.bundle("scripted")

    assert (bundle.result().verdict, bundle.result().reply, notices(bundle.result())) == ("passed", "200", [])
    assert [(row.turn, row.caller) for row in bundle.rows()][:2] == [(1, "agent"), (2, "worker:refund")]
    assert worlddoor("grade", bundle.folder).returncode == 0


def test_a_call_between_an_answer_and_reading_the_next_message_is_of_the_earlier_turn(ran):
    assert ran.result("hasty").reason.startswith("the check asks_first failed")


def test_a_changed_transcript_does_not_verify(ran, tmp_path):
    copy = shutil.copytree(ran.bundle("scripted").folder, tmp_path / "copy")
    result = json.loads((copy / "result.json").read_text())
    result["transcript"][1]["content"] = "Shall I?"
    (copy / "result.json").write_text(json.dumps(result))

    assert "the result was changed" in (done := worlddoor("verify", copy)).stdout
    assert done.returncode == 3


def test_a_simulated_user_runs_in_its_scenarios_folder(ran):
    result = ran.result("simulated")

    assert result.verdict == "passed"
    assert [message.content for message in result.transcript] == ["answer = 1", "1", "answer = 2", "2"]


@pytest.mark.parametrize("name", ENDINGS | HANGS)
def test_an_agent_that_does_not_keep_up_its_side_has_failed_and_is_told_how(ran, name):
    assert ran.result(name).verdict == "failed"
    assert (ENDINGS | HANGS)[name][1] in ran.result(name).reason


@pytest.mark.parametrize(
    ("name", "reason"),
    [("user_missing", "the simulated user ended with status 127"), ("user_slow", "simulated user took")],
)
def test_what_the_simulated_user_caused_is_never_the_agents_failure(ran, name, reason):
    assert ran.result(name).verdict == "infrastructure_failure"
    assert reason in ran.result(name).reason


def test_no_process_outlives_its_conversation(ran):
    assert ran.survivors() == []


def test_a_worker_is_stopped_at_its_deadline_during_a_conversation(tmp_path, sidecar):
    project = talking(tmp_path, sidecar)
    turns = ["answer = hand('refund', 'hang()')", "answer = hand('order_lookup', 'answer = 1')"]
    project.scenario("late", "", [SAYS], turns=turns, worker_budget_seconds={"refund": 1})

    project.bare("run", *project.workers)

    assert [message.content for message in project.result("late").transcript[1::2]] == ["gone", "1"]
    assert workers(project.result("late"))["refund"] == ("stopped", "terminated")


def test_ctrl_c_while_the_simulated_user_thinks_cancels_the_trial(tmp_path, sidecar):
    project = talking(tmp_path, sidecar)
    project.scenario("thinks", "answer = 1", [SAYS], user_command=f"read a; touch {tmp_path}/thinking; sleep 600")
    project.arguments = lambda verb, _: [verb]

    with project.running() as runner:
        project.wait_for_file("thinking")
        runner.send_signal(signal.SIGINT)
        runner.communicate(timeout=60)
        assert project.survivors() == []

    assert (project.result("thinks").verdict, project.result("thinks").reply) == ("cancelled", "1")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_under_isolate_a_simulated_user_cannot_read_the_checks(tmp_path, sidecar):
    project = talking(tmp_path, sidecar)
    script = """printf '{"role": "user", "content": "answer = %s"}' $(cat nosy.json | grep -c checks)"""
    (project.scenarios / "user.sh").write_text(script)
    project.scenario("nosy", "pass", [SAYS], user_command="sh user.sh")

    project.bare("run")
    project.bare("run", "--isolate")

    assert [(result.verdict, result.reply) for result in project.results()] == [("passed", "1"), ("passed", "0")]
