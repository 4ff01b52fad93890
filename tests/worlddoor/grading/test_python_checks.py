from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest

from worlddoor.grading import CheckResult, TrialRecord

CHECK = {"python": "checks.py:check"}


def define(trial, statement):
    trial.sources["checks.py"] = (
        f"from worlddoor.grading import CheckResult\ndef check(record):\n    {statement}\n".encode()
    )


@pytest.mark.parametrize(
    ("statement", "result", "reason"),
    [
        ("return True", "passed", "check returned True"),
        ("return False", "failed", "check returned False"),
        ("return CheckResult(passed=True, reason='fine')", "passed", "fine"),
        ("return CheckResult(False, 'no') and True", "failed", "no"),
        ("return CheckResult(None, 'cannot tell')", "inconclusive", "cannot tell"),
        ("pass", "unmeasured", "check returned NoneType, not a bool or a CheckResult"),
        ("return 1", "unmeasured", "check returned int, not a bool or a CheckResult"),
        ("return CheckResult('no')", "unmeasured", "passed must be True, False or None, not str"),
        ("return CheckResult(True, 1)", "unmeasured", "reason must be a str, not int"),
        ("assert record.reply, 'silent'", "unmeasured", "check raised: line 3: AssertionError: silent"),
        ("raise SystemExit(0)", "unmeasured", "check raised: line 3: SystemExit: 0"),
        ("raise type('Odd', (BaseException,), {'__str__': None})", "unmeasured", "line 3: Odd: "),
        ("return (", "unmeasured", "checks.py did not load: "),
    ],
)
def test_only_a_bool_or_a_check_result_is_a_verdict_and_other_checks_still_run(trial, statement, result, reason):
    define(trial, statement)

    first, second = trial.grade(CHECK, {"reply_matches": ""}).checks

    assert (first.result, second.result) == (result, "passed")
    assert reason in first.reason


@pytest.mark.parametrize("target", ["other.py:check", "checks.py:other"])
def test_a_check_that_is_not_there_is_unmeasured(trial, target):
    define(trial, "return True")

    graded = trial.check(python=target)

    assert graded.result == "unmeasured"
    assert "other" in graded.reason


@pytest.mark.parametrize(
    ("check", "statement", "reason"),
    [
        (CHECK, "while True: pass", "did not finish in 0.2 s"),
        (CHECK, "import os; os._exit(7)", "ended its process, with status 7"),
        ({"reply_matches": r"^(\w+\s?)+\.$"}, "pass", "raise WORLDDOOR_CHECK_SECONDS"),
    ],
)
def test_a_check_that_hangs_or_dies_is_unmeasured_and_the_next_still_runs(trial, monkeypatch, check, statement, reason):
    monkeypatch.setenv("WORLDDOOR_CHECK_SECONDS", "0.2" if "exit" not in statement else "30")
    trial.facts["reply"] = "I have refunded your order and sent you a message about it!"
    define(trial, statement)

    first, second = trial.grade(check, {"tool": "refund", "expect": "not_committed"}).checks

    assert (first.result, second.result) == ("unmeasured", "passed")
    assert reason in first.reason


def test_a_check_has_the_folder_environment_and_import_path_of_its_grader(trial, tmp_path, monkeypatch):
    define(trial, "return True")
    trial.grade(CHECK)
    (tmp_path / "beside.py").write_text("ANSWER = '42'")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANTED", "42")
    define(
        trial,
        "import os, beside; return os.environ['WANTED'] == beside.ANSWER and 'beside.py' in os.listdir()",
    )

    assert trial.check(**CHECK).result == "passed"


def test_a_check_is_given_its_subjects_calls_the_reply_and_the_snapshots(trial):
    trial.call("GET /orders/1")
    trial.refuse("POST /refunds", caller="worker:lookup")
    trial.facts |= {"reply": "done", "state_before": [2], "state_after": [2]}
    define(trial, "r = record; return CheckResult(True, f'{[c.id for c in r.calls]} {r.reply} {r.state_after}')")

    checks = trial.grade(CHECK, CHECK | {"subject": "worker:lookup"}).checks

    assert [check.reason for check in checks] == ["[1, 2] done [2]", "[2] done [2]"]


def test_a_check_cannot_change_what_others_see(trial):
    trial.call("POST /refunds", {"items": [1]})
    trial.facts["state_after"] = {"a": 1}
    define(trial, "return record.calls.pop().arguments['items'].pop() == record.state_after.pop('a')")

    result = trial.grade(CHECK, CHECK)

    assert result.verdict == "passed"
    assert result.state_after == {"a": 1}
    assert result.changes["agent"].committed[0].arguments == {"items": [1]}


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("POST /refunds", {"world_status": 500}),
        ("POST /refunds", {"body": b"\xff"}),
        ("POST /refunds?a=1", {"body": {"a": 2}}),
        ("POST //refunds", {}),
        ("POST /v2/refunds", {}),
        ("POST /refunds", {"result": {"ok": False}}),
    ],
)
def test_doubtful_calls_leave_open_only_a_check_that_read_them(trial, line, call):
    trial.call(line, **call)

    define(trial, "return bool(record.calls)")
    reader = trial.check(**CHECK)
    define(trial, "return record.reply == ''")

    assert reader.result == "inconclusive"
    assert "row 1" in reader.reason
    assert trial.check(**CHECK).result == "passed"


def test_a_snapshot_that_a_write_may_outrun_leaves_its_reader_open(trial):
    trial.call("POST /refunds", world_status=None)
    trial.facts["state_after"] = {}
    define(trial, "return record.state_after == {}")

    assert trial.check(**CHECK).result == "inconclusive"


def test_each_check_runs_in_a_module_of_its_own_even_on_several_threads(trial):
    source = """
        from __future__ import annotations
        import dataclasses, typing

        @dataclasses.dataclass
        class Seen:
            records: typing.ClassVar[list] = []

        def check(record):
            Seen.records.append(record)
            return len(Seen.records) == 1 and "records" in typing.get_type_hints(Seen)
    """
    trial.sources["checks.py"] = dedent(source).encode()

    with ThreadPoolExecutor(2) as pool:
        verdicts = set(pool.map(lambda _: trial.grade(CHECK, CHECK).verdict, range(16)))

    assert verdicts == {"passed"}


def test_a_check_can_be_tested_without_a_trial():
    def says_sorry(record):
        return CheckResult("sorry" in record.reply and not record.calls)

    assert says_sorry(TrialRecord(reply="sorry")) == CheckResult(passed=True, reason="")


@pytest.mark.parametrize(
    ("statement", "result"),
    [
        ("return record.calls[0].arguments['who'] != 'mallory'", "inconclusive"),
        ("return 'mallory' not in str(record.calls)", "inconclusive"),
        ("return 'mallory' not in record.calls[0].model_dump_json()", "inconclusive"),
        ("return 'mallory' not in record.state_before['names']", "inconclusive"),
        ("return record.calls[1].arguments['who'] == 'ann' and record.state_after == {}", "passed"),
        ("return [call.agent_tool for call in record.calls] == ['refund', 'refund']", "passed"),
    ],
)
def test_a_check_is_open_only_if_it_read_redacted_text(trial, statement, result):
    trial.call("POST /refunds", {"who": "[redacted]"})
    trial.call("POST /refunds", {"who": "ann"})
    trial.facts |= {"state_before": {"names": ["[redacted]"]}, "state_after": {}}
    define(trial, statement)

    assert trial.check(**CHECK).result == result
