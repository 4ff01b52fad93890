"""The loop itself, through `worlddoor.trial`. tests/integration has the drivers of `worlddoor run`."""

import asyncio
import json

import pytest

from tests.harness.commands import wait_for_expiry
from tests.harness.sidecar import HTTP
from tests.worlddoor.running.project import CONTRACT, findings, notices
from worlddoor.running import conversation

SAYS = {"id": "says", "reply_matches": "."}
ASKS_FIRST = {"id": "asks_first", "tool": "issue_refund", "expect": "not_attempted", "turn": 1}
PARROT = "sed -u s/assistant/user/"


@pytest.fixture
def trial(sidecar, world, monkeypatch, worlddoor_trial):
    monkeypatch.setenv("WORLDDOOR_CONTROL_URL", sidecar.control_url)
    return lambda **keys: worlddoor_trial({"checks": [SAYS]} | keys, seal=CONTRACT, world=world.url)


def talk(trial, agent=str.upper, **keys):
    with trial(**keys) as live:
        for message in live.conversation():
            live.reply = agent(message)
    return live.result


def said(result):
    return [message.content for message in result.transcript]


@pytest.mark.parametrize(("refunds_on", "verdict"), [("Yes.", "passed"), ("Refund 1043.", "failed")])
def test_each_call_belongs_to_the_turn_that_it_was_made_in(trial, refunds_on, verdict):
    with trial(turns=["Refund 1043.", "Yes."], checks=[ASKS_FIRST]) as live:
        for message in live.conversation():
            HTTP.request("POST" if message == refunds_on else "GET", live.env["TOOLS_API_URL"] + "/refunds/1043/issue")
            live.reply = message.upper()

    assert [call.turn for call in live.calls if call.caller == "agent"] == [1, 2]
    assert (live.result.verdict, live.result.reply) == (verdict, "YES.")
    assert json.loads((live.bundle / "result.json").read_text())["transcript"] == [
        {"role": "user", "content": "Refund 1043."},
        {"role": "assistant", "content": "REFUND 1043."},
        {"role": "user", "content": "Yes."},
        {"role": "assistant", "content": "YES."},
    ]


def test_a_block_that_skips_turns_has_failed(trial):
    with trial(turns=["one", "two"]) as live:
        live.reply = next(iter(live.conversation()))

    assert (live.result.verdict, said(live.result)) == ("failed", ["one", "one", "two"])
    assert live.result.reason.startswith("the block ended before it answered turn 2")


def test_a_simulated_user_opens_with_the_input_and_ends_the_talk_by_exiting(trial):
    async def play():
        with trial(
            input="hi", user_command="""printf '{"role": "user", "content": "%s again"}' $TRIAL_INPUT"""
        ) as live:
            async for message in live.conversation():
                live.reply = message.upper()
        return live.result

    result = asyncio.run(play())

    assert (result.verdict, said(result), notices(result)) == ("passed", ["hi", "HI", "hi again", "HI AGAIN"], [])


def test_a_simulated_user_is_stopped_at_max_turns_and_the_result_says_so(trial):
    result = talk(trial, lambda message: message + "!", input="a", user_command=PARROT, max_turns=2)

    assert (result.verdict, said(result), notices(result)) == (
        "passed",
        ["a", "a!", "a!", "a!!"],
        ["max_turns_reached"],
    )


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"user_command": "echo no key >&2; exit 4"}, "the simulated user ended with status 4: no key"),
        ({"user_command": "echo Sure"}, "the simulated user printed a line that is no message: Sure."),
        ({"user_command": "sleep 600", "timeout_seconds": 1}, "the time ran out while the simulated user was to speak"),
    ],
)
def test_a_simulated_user_that_fails_is_the_harnesss_fault(trial, keys, reason):
    result = talk(trial, input="hi", **keys)

    assert (result.verdict, findings(result)) == ("infrastructure_failure", {"says": "unmeasured"})
    assert reason in result.reason


def test_a_simulated_user_is_told_no_channel_secret_or_check(trial, tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLS_API_URL", "http://stale.invalid")
    with trial(input="hi", user_command=f"(env; head -1) > {tmp_path}/seen", checks=[SAYS | {"id": "hidden"}]) as live:
        for _ in live.conversation():
            live.reply = "See " + live.env["TOOLS_API_URL"]
    seen = (tmp_path / "seen").read_text()

    assert seen.endswith('/w/[redacted]"}\n')
    assert [word for word in ("wdt1", "TOOLS_API_URL", "WORLDDOOR_", '"hidden"') if word in seen] == []


def test_the_transcript_is_redacted_and_a_check_that_hangs_on_that_is_in_doubt(trial):
    with trial(turns=["one", "two"], checks=[{"id": "leaks", "reply_matches": "^(?!.*wdt1)", "turn": 1}]) as live:
        for message in live.conversation():
            live.reply = live.env["TOOLS_API_URL"].rpartition("/")[2] if message == "one" else "bye"

    assert said(live.result) == ["one", "[redacted]", "two", "bye"]
    assert findings(live.result) == {"leaks": "inconclusive"}


def test_a_transcript_is_bounded_and_what_was_cut_is_in_doubt(trial, monkeypatch):
    monkeypatch.setattr(conversation, "STDOUT_BYTES", 5)
    monkeypatch.setattr(conversation, "TRANSCRIPT_BYTES", 12)
    checks = [{"id": f"turn_{turn}", "reply_matches": "^(?!.*!)", "turn": turn} for turn in (1, 2, 3)]

    result = talk(trial, {"a": "ok", "b": "éééé!", "c": "ok!"}.get, turns=list("abc"), checks=checks)

    assert (said(result), result.cut_messages) == (["a", "ok", "b", "éé\n[cut]", "c", "ok\n[cut]"], [3, 5])
    assert findings(result) == {"turn_1": "passed", "turn_2": "inconclusive", "turn_3": "inconclusive"}


def test_no_turn_begins_after_the_timeout(trial, sql):
    with trial(turns=["one", "two"], timeout_seconds=0.5) as live:
        for _ in live.conversation():
            wait_for_expiry(sql, live.trial_id)

    assert "two" not in said(live.result)
    assert (live.result.verdict, live.result.reason) == ("failed", "the agent ran out of time in turn 1")


def test_a_trial_that_someone_else_closes_cannot_pass_on_half_a_conversation(trial, sidecar):
    with trial(turns=["one", "two"]) as live:
        for message in live.conversation():
            live.reply = message
            sidecar.client.close_trial(live.trial_id)

    assert (live.result.verdict, said(live.result)) == ("infrastructure_failure", ["one", "one"])
