import io

import pytest
from rich.console import Console

from worlddoor.report import terminal

READ = {"id": 1, "tool": "get_order", "effect": "read", "arguments": {}}
WRITE = {"id": 2, "tool": "issue_refund", "effect": "write", "arguments": {}}
REFUSAL = {"id": 3, "tool": "update_order", "code": "not_permitted", "reason": "it is off the list"}


def lines(renderable):
    console = Console(file=io.StringIO(), width=200, force_terminal=False)
    console.print(renderable)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2J\x9b\x07\x7f", r"\x1b[2J\x9b\x07\x7f"),
        ("a\r\nb\u2028", r"a\r\nb\u2028"),
        ("\u202egpj.exe\u2066\ud800", r"\u202egpj.exe\u2066\ud800"),
        ("Zoë 返金 → 👍", "Zoë 返金 → 👍"),
    ],
)
def test_printable_spells_out_only_what_is_not_text(text, shown):
    assert terminal.printable(text) == shown


def test_a_trial_tells_what_did_not_pass_and_what_changed(graded, failed_worker_check):
    result = graded(
        "failed",
        checks=[failed_worker_check, failed_worker_check | {"id": "fine", "result": "passed"}],
        notices=[{"code": "fault_not_applied", "detail": "get_order was never called"}],
        workers={"refund": {"status": "deadline_passed", "cleanup": "killed"}},
        changes={
            "worker:lookup": {"committed": [READ], "refused": [REFUSAL]},
            "worker:refund": {"committed": [READ, WRITE, WRITE]},
        },
        state_changes=[{"pointer": "/status", "change": "changed", "before": "paid", "after": "refunded"}],
    )

    assert lines(terminal.trial("refund-1", result)) == [
        "failed refund-1",
        "reason why it is failed",
        "checks failed never_writes (worker:lookup): call 8 wrote",
        "notices fault_not_applied get_order was never called",
        "workers refund deadline_passed, cleanup: killed",
        "changes worker:lookup refused update_order: it is off the list (not_permitted)",
        "worker:refund committed issue_refund, 2 times",
        'state /status: "paid" → "refunded"',
    ]


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"committed": [WRITE]}, "committed issue_refund"),
        ({"in_doubt": [WRITE]}, "in doubt issue_refund"),
        ({"omitted": 5}, "not listed 5 more calls, which actions.jsonl has"),
    ],
)
def test_a_caller_that_may_have_written_is_never_no_change(graded, changes, told):
    assert lines(terminal.trial("t", graded(changes={"agent": changes})))[1:] == [f"changes agent {told}"]


def test_a_broken_rule_is_shown_once_as_a_check_is(graded):
    rule = {"id": "limit", "mode": "observe", "summary": "", "result": "failed", "reason": "it was 600", "judged": 1}
    result = graded("failed", reason="the rule limit failed: it was 600", rules=[rule, rule | {"result": "passed"}])

    assert lines(terminal.trial("t", result)) == ["failed t", "rules failed limit: it was 600"]


def test_a_plain_pass_is_one_line(graded):
    workers = {"refund": {"status": "no_calls", "cleanup": "exited"}}

    assert lines(terminal.trial("t", graded(workers=workers, changes={"agent": {"committed": [READ]}}))) == ["passed t"]


def test_a_flood_of_refusals_does_not_hide_a_write(graded):
    refused = [REFUSAL | {"tool": f"GET /{number}"} for number in range(100)]

    shown = lines(terminal.trial("t", graded(changes={"agent": {"committed": [WRITE], "refused": refused}})))

    assert (shown[1], shown[-1]) == ("changes agent committed issue_refund", "and 89 more in the bundle")


def test_differences_in_state_that_are_not_shown_are_counted(graded):
    added = [{"pointer": f"/{number}", "change": "added", "after": 1} for number in range(20)]

    shown = lines(terminal.trial("t", graded("failed", state_changes=added, state_changes_omitted=100)))

    assert shown[-2:] == ["/11: added 1", "and 108 more in the bundle"]


def test_a_crash_shows_the_end_of_the_agents_stderr_and_not_the_stopped_worlds(graded):
    processes = {
        "agent": {"exit_code": 1, "stderr": "starting\n" + "working\n" * 100 + "KeyError: 'order'\n"},
        "world": {"exit_code": -15, "cleanup": "terminated", "stderr": "listening"},
    }

    shown = lines(terminal.trial("t", graded("failed", processes=processes)))

    assert shown[2:] == ["stderr agent ended with status 1", *["working"] * 11, "KeyError: 'order'"]


def test_nothing_is_read_as_markup_or_as_an_escape(summarised, graded):
    text = "[/bold]:smile:\x1b[2J"
    result = graded(
        "failed",
        scenario=text,
        reason=text,
        checks=[{"id": text, "subject": text, "result": "failed", "reason": text}],
        notices=[{"code": text, "detail": text}],
        workers={text: {"status": "stopped", "cleanup": "exited"}},
        changes={text: {"refused": [{"id": 1, "tool": text, "code": text, "reason": text}]}},
        state_changes=[{"pointer": text, "change": "added", "after": 1}],
        processes={text: {"exit_code": 1, "stderr": text}},
    )
    summary = summarised(result)

    shown = "".join(lines(terminal.trial(text, result)) + lines(terminal.summary(summary)))

    assert "\x1b" not in shown
    assert shown.count("[/bold]:smile:") == shown.count(r"[/bold]:smile:\x1b[2J") == 16


def test_the_table_keeps_ungraded_trials_out_of_the_rates(summarised, graded):
    summary = summarised(*map(graded, ["passed", "passed", "failed", "held"]), graded("held", scenario="unready"))
    summary.planned["unready"] = 4

    heading, _, *rows = filter(None, lines(terminal.summary(summary)))

    assert heading == "scenario passed failed pass rate 95% interval pass^2 pass^3"
    assert rows == [
        *("refund 2 1 67% 21% to 94% 33% 0%", "1 held", "unready 0 0 - - - -", "1 held", "3 not begun"),
        "Interrupted. Trials not begun: 3.",
        "No verdict. Trials: 2 passed, 1 failed, 2 with no verdict, 3 not begun.",
    ]


def test_one_failure_in_a_thousand_is_not_shown_as_all_passed(summarised, graded):
    summary = summarised(graded("failed"), *[graded()] * 999)

    assert "refund 999 1 >99% >99% to >99% >99% >99% 0%" in lines(terminal.summary(summary))


def test_the_table_does_not_hide_a_workers_failure_behind_a_pass(summarised, graded, failed_worker_check):
    summary = summarised(graded(checks=[failed_worker_check]))

    assert lines(terminal.summary(summary))[-2].startswith("Trials in which a worker crashed or failed a check: 1.")


def test_under_strict_workers_the_table_says_which_scenario_a_worker_failed(summarised, graded, failed_worker_check):
    summary = summarised(graded(checks=[failed_worker_check]), strict_workers=True)

    assert lines(terminal.summary(summary))[2:4] == ["refund 1 0 100%", "1 failed by a worker"]


def test_a_trial_is_known_by_its_scenario_where_its_bundle_has_lost_the_name(graded):
    assert lines(terminal.trial("trial-001", graded(scenario="受付"))) == ["passed trial-001 (受付)"]
