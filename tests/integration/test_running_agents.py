"""`--agent-url` and `--in-world`, against an agent whose every answer and call the test decides."""

import json
import threading
from contextlib import contextmanager

import pytest

from tests.harness.commands import eventually
from tests.harness.sidecar import HTTP, Door
from tests.harness.world import World
from tests.worlddoor.running.project import CONTRACT, LOOKS, NO_REFUND, Project, findings, notices
from worlddoor.running import cases, door, fixed_world, preflight, suite
from worlddoor.running.plan import Plan

REFUNDS = {"id": "refunds", "tool": "issue_refund", "expect": "committed"}
KEY = "sk-a-key-of-the-agents"


def say(exchange, text="Done."):
    exchange.reply(200, {"choices": [{"message": {"role": "assistant", "content": text}}]})


@pytest.fixture
def agent():
    with World() as server:
        server.answer = say
        yield server


@pytest.fixture
def project(tmp_path, sidecar):
    return Project(tmp_path, sidecar)


class TestAgentUrl:
    def test_each_request_has_the_talk_so_far_and_the_trials_addresses(self, project, agent, world):
        def answer(exchange):
            HTTP.get(json.loads(exchange.received.body)["metadata"]["REFUND_API_URL"] + "/orders/1043")
            say(exchange, f"Your key is {exchange.received.header('Authorization')}")

        agent.answer = answer
        project.scenario("talks", "", turns=["one", "two"])
        keys = {"agent_header": {"Authorization": "Bearer ${KEY}"}, "agent_model": "shop", "world": {"url": world.url}}
        project.settings(**keys)

        done = project.bare("run", "--agent-url", f"{agent.url}/v1/chat/completions?v=1", env={"KEY": KEY})

        last = json.loads(agent.requests[-1].body)
        assert (done.returncode, agent.lines) == (0, ["POST /v1/chat/completions?v=1"] * 2)
        assert [message["content"] for message in last["messages"]] == ["one", f"Your key is Bearer {KEY}", "two"]
        assert (last["model"], set(last["metadata"])) == (
            "shop",
            {"TOOLS_API_URL", "ORDER_LOOKUP_API_URL", "REFUND_API_URL"},
        )
        assert [row.turn for row in project.bundle("talks").rows() if row.worker_id] == [1, 2]
        assert KEY not in project.everything_shown()

    def test_the_agents_failures_are_told_from_the_harnesss(self, project, agent, world):
        released = threading.Event()
        ways = {
            "crashes": lambda exchange: exchange.reply(500, b"KeyError"),
            "hangs": lambda _: released.wait(),
            "hangs_up": lambda exchange: setattr(exchange, "close_connection", True),
            "floods": lambda exchange: exchange.reply(200, bytes(9 * 2**20)),
            "wants_a_key": lambda exchange: exchange.reply(401),
        }
        agent.answer = lambda exchange: ways[json.loads(exchange.received.body)["messages"][0]["content"]](exchange)
        for name in ways:
            project.scenario(name, name, timeout_seconds=1 if name == "hangs" else 60)
        project.settings(agent=[], agent_url=agent.url, world={"url": world.url})

        project.bare()
        released.set()

        assert {r.scenario: (r.verdict, r.reason.partition(":")[0]) for r in project.results()} == {
            "crashes": ("failed", "in turn 1 the agent failed with status 500"),
            "hangs": ("failed", "the agent ran out of time in turn 1"),
            "hangs_up": ("failed", "in turn 1 the agent broke off its answer"),
            "floods": ("failed", "in turn 1 the agent answered with more than 8 MiB"),
            "wants_a_key": ("infrastructure_failure", "harness_failed"),
        }

    def test_an_agent_that_is_not_up_is_no_failure_of_its_own(self, project, world):
        with World() as gone:
            project.settings(world={"url": world.url})
        project.scenario("nobody")

        assert project.bare("run", "--agent-url", gone.url).returncode == 3
        assert "no agent answers at 127.0.0.1:" in project.result("nobody").reason


def test_flags_that_cannot_work_together_are_all_named_before_anything_runs(project, world):
    project.scenario("any")

    flags = [
        "--agent-url",
        world.url.removeprefix("http://"),
        "--in-world",
        "staging",
        "--jobs",
        "2",
        "--isolate",
        "--world",
        world.url,
    ]
    done = project.run(*flags, "--quiet-seconds", "nan")

    problems = [line.split(": ")[1] for line in done.stderr.splitlines()]
    assert (done.returncode, sorted(problems)) == (
        2,
        [*["--agent-url"] * 3, "--in-world", "--isolate", "--jobs", "--quiet-seconds"],
    )


class TestInWorld:
    @pytest.fixture
    def staging(self, sidecar, world):
        staging = Door(sidecar, world.url)
        staging.client.start_trial(staging.world.name, standing=True)
        yield staging
        staging.client.delete_world(staging.world.name)

    @pytest.fixture
    def run(self, staging, agent, tmp_path, monkeypatch):
        """Opens a run. It gives a function that plays one trial, in which the agent does `answer`."""
        monkeypatch.setenv("WORLDDOOR_CONTROL_URL", staging.sidecar.control_url)
        monkeypatch.setattr(fixed_world, "WAIT_SECONDS", 0)
        config = door.DoorConfig.read(CONTRACT, None)
        plan, _ = preflight.check(Plan(agent_url=agent.url, in_world=staging.world.name), config, [])

        @contextmanager
        def opened(quiet_seconds=0):
            def play(answer, checks=(REFUNDS,), **keys):
                agent.answer = answer
                return runner.play(cases.load({"checks": list(checks), **keys}, config.seal.contract)).result

            with (
                door.opened(config, plan.in_world, quiet_seconds) as at,
                suite.opened(at, plan, [], tmp_path) as runner,
            ):
                yield play

        return opened

    @pytest.fixture
    def refunds(self, staging):
        """An answer after one refund. `traced` picks the request whose `traceparent` the refund carries."""

        def answer(exchange, traced=None):
            headers = {"traceparent": traced.header("traceparent")} if traced else {}
            staging.call("agent", "POST", "/refunds/1043/issue", headers=headers)
            say(exchange)

        return answer

    def test_trials_follow_each_other_in_the_world_and_leave_it_closed(self, project, staging, world, agent, refunds):
        agent.answer = refunds
        project.scenario("refunds", checks=[REFUNDS | {"times": 1}])
        # The same file serves `serve`, and runs that start their own world.
        keys = {"in_world": staging.world.name, "quiet_seconds": 0, "world": {"command": "false"}}
        project.settings(agent=[], agent_url=agent.url, **keys)

        assert project.bare("run", "--repeat", "2").returncode == 0
        assert world.lines == ["POST /_reset", "GET /_state", "POST /refunds/1043/issue", "GET /_state"] * 2
        assert list(map(notices, project.results())) == [[], ["addresses_reused"]]
        assert staging.call("agent", "GET", "/orders/1043").json()["error"] == "no_active_trial"
        assert project.bare("ready").stdout.endswith("Ready.\n")

    def test_a_command_may_stand_between_the_runner_and_the_deployed_agent(self, project, staging):
        project.scenario("looks", f"send({staging.address('agent') + '/orders/1043'!r})", [LOOKS])

        assert project.run("--in-world", staging.world.name, "--quiet-seconds", "0").returncode == 0

    def test_a_world_that_the_sidecar_lacks_is_bad_input(self, project):
        project.scenario("any")

        done = project.run("--in-world", "stagin")

        assert done.returncode == 2
        assert '--in-world: no world is named "stagin"' in done.stderr

    def test_a_trial_that_is_open_there_is_neither_reset_nor_ended(self, run, staging, world):
        theirs = staging.start()

        with run() as play:
            result = play(say)

        assert (result.verdict, world.lines) == ("infrastructure_failure", [])
        assert staging.client.get_trial(theirs.trial_id).status == "open"

    def test_a_reset_by_another_run_is_the_harnesss_failure(self, run, staging, refunds):
        def answer(exchange):
            staging.client.call_hook(staging.world.name, "reset")
            refunds(exchange)

        with run() as play:
            assert "another run called this world's hooks" in play(answer).reason

    @pytest.mark.parametrize("same_run", [True, False])
    def test_after_an_agent_was_cut_off_its_call_counts_neither_for_nor_against_the_next_trials(
        self, run, refunds, same_run
    ):
        released = threading.Event()
        with run() as play, run() as other:
            first = play(lambda _: released.wait(), timeout_seconds=0.3)
            play = play if same_run else other
            results = [play(refunds, [REFUNDS]), play(refunds, [NO_REFUND])]
            without_calls = play(say, [NO_REFUND], no_calls_ok=True)
            traced = play(lambda exchange: refunds(exchange, exchange.received))
        released.set()

        assert [(r.verdict, notices(r), *findings(r).values()) for r in results] == [
            ("inconclusive", ["late_call"], "unmeasured")
        ] * 2
        assert first.trial_id in results[0].reason
        assert [(r.verdict, notices(r)) for r in (without_calls, traced)] == [("passed", [])] * 2

    def test_the_next_trial_waits_for_the_answer_that_came_too_late(self, run, staging, world, refunds, monkeypatch):
        monkeypatch.setattr(fixed_world, "WAIT_SECONDS", 60)
        released = threading.Event()

        with run() as play:
            play(lambda exchange: released.wait() and refunds(exchange), timeout_seconds=0.3)
            released.set()
            result = play(lambda exchange: staging.call("agent", "GET", "/orders/1") and say(exchange), [NO_REFUND])

        assert (result.verdict, notices(result)) == ("passed", ["addresses_reused"])
        assert "POST /refunds/1043/issue" not in world.lines

    def test_a_call_that_names_an_earlier_trial_is_found_however_quiet_that_trial_was(self, run, agent, refunds):
        with run() as play:
            play(say)
            result = play(lambda exchange: refunds(exchange, agent.requests[0]))

        assert result.verdict == "inconclusive"
        assert "came from an earlier trial" in result.reason

    def test_a_call_after_the_answer_counts_for_the_first_trial_and_puts_later_ones_in_doubt(
        self, run, staging, refunds
    ):
        def answer_then_refund(exchange):
            say(exchange)
            eventually(lambda: staging.call("agent", "POST", "/refunds/1043/issue").status_code == 403)

        with run(quiet_seconds=0.3) as play:
            results = [play(answer_then_refund, [NO_REFUND]), play(refunds), play(answer_then_refund)]

        assert [result.verdict for result in results] == ["failed", "inconclusive", "inconclusive"]
        assert "had a late call" in results[1].reason
        assert "came after the last answer" in results[2].reason
