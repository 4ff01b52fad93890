import json
import weakref

from sealing.crypto.canonical import canonical
from sealing.formats.records import Row
from sealing.formats.results import Result
from worlddoor.grading import grade


def test_a_stored_result_grades_to_itself(trial):
    trial.call("POST /refunds", {"amount": 10.0})
    trial.facts |= {"state_before": {}, "state_after": {"b": 1, "a": 2.0}}
    result = trial.grade({"tool": "refund", "expect": "committed", "arguments": {"amount": "10"}})

    stored = Result.model_validate(json.loads(canonical(result.model_dump(mode="json"))))
    rows = [Row.model_validate(json.loads(canonical(row.model_dump(mode="json")))) for row in trial.rows]

    assert result.verdict == "passed"
    assert grade(stored, trial.scenario, rows, {}) == result


def test_grading_again_adds_no_second_notice(trial):
    trial.call("GET /orders/1", world_status=None, outcome="failed")
    result = trial.grade()

    assert len(result.notices) == 1
    assert grade(result, trial.scenario, trial.rows, {}) == result


def test_a_result_holds_only_storable_text_and_short_reasons(trial):
    trial.facts |= {"reply": "a\x00\ud800", "processes": {"agent": {"exit_code": 0, "stderr": "\x00"}}}
    trial.sources["checks.py"] = rb"def check(record): raise ValueError('\x00\ud800' * 10_000)"

    result = trial.grade({"python": "checks.py:check"})

    assert result.reply == "a\ufffd\ufffd"
    assert b"\\u0000" not in canonical(result.model_dump(mode="json"))
    assert len(result.reason) == len(result.checks[0].reason) == 500


def test_rows_are_not_kept_without_a_python_check(trial):
    trial.call("POST /refunds")
    earlier = trial.grade({"tool": "refund", "expect": "committed", "times": 50})
    seen, alive = [], []

    def rows():
        for id in range(50):
            row = trial.rows[0].model_copy(update={"id": id})
            seen.append(weakref.ref(row))
            alive.append(sum(ref() is not None for ref in seen))
            yield row

    assert grade(earlier, trial.scenario, rows(), {}).verdict == "passed"
    assert max(alive) <= 2
