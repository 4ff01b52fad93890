"""Runs' folders, as `run` leaves them, made from a letter for each trial."""

from sealing.formats.records import row_keys
from sealing.formats.results import Result
from worlddoor.bundle import RESULT, SCENARIO
from worlddoor.report import saving
from worlddoor.report.summary import Gate, Summary
from worlddoor.running.recording import new_bundle

_FAILS = {"id": "own", "subject": "task", "result": "failed", "reason": "it did not"}
_OF_WORKER = _FAILS | {"subject": "worker:refund"}
_RULE = {"id": "limit", "mode": "observe", "summary": "at most 500", "reason": "it was 600", "judged": 1}
KINDS = {
    ".": {"verdict": "passed"},
    "F": {"verdict": "failed", "checks": [_FAILS]},
    "X": {"verdict": "failed", "checks": [_FAILS | {"irreversible": True}]},
    "R": {"verdict": "failed", "rules": [_RULE | {"result": "failed"}]},
    "D": {"verdict": "failed", "checks": [_FAILS, _FAILS | {"result": "inconclusive", "rows": [1]}]},
    "1": {"verdict": "failed", "checks": [_FAILS], "grading_rules": 1},
    "w": {"verdict": "passed", "checks": [_OF_WORKER]},
    "x": {"verdict": "passed", "checks": [_OF_WORKER | {"irreversible": True}]},
    "0": {"verdict": "passed", "call_count": 0, "notices": [{"code": "check_saw_no_calls", "detail": "none came"}]},
    "?": {"verdict": "inconclusive"},
    "H": {"verdict": "held"},
    "C": {"verdict": "cancelled", "checks": [_FAILS | {"irreversible": True}]},
    "I": {"verdict": "infrastructure_failure"},
}
NOT_BEGUN, RETRIED = "-", "r"
"""`r` is a pass at the second attempt."""


def call(tool, caller="agent", **arguments):
    plain = {"method": "POST", "path": "/", "query": "", "outcome": "committed", "status": 200, "flags": []}
    own = {"caller": caller, "agent_tool": tool, "arguments": arguments, "argument_conflicts": []}
    return dict.fromkeys(row_keys(1)) | plain | own | {"at": "2026-01-01T00:00:00Z"}


def saved_run(out, scenarios, calls=None, shard=None, stop=None, **gate):
    """`scenarios` has each one's letters by its name, and `calls` has the rows of each letter's trials."""
    out.mkdir(exist_ok=True)
    summary = Summary(Gate(**gate))
    summary.shard, summary.stops = shard, [stop] if stop else []

    def attempt(name, letter):
        bundle = new_bundle(out, name)
        plain = {"scenario": name, "reason": "why", "checks": [], "workers": {}, "changes": {}, "state_changes": []}
        tools = {"pay": {"method": "POST", "effect": "write", "idempotency_key": "argument:key"}}
        result = Result.model_validate(plain | {"grading_rules": 2, "call_count": 1, "tools": tools} | KINDS[letter])
        bundle.write(RESULT, result.model_dump(mode="json"))
        bundle.write(SCENARIO, {"name": name})
        bundle.write_rows(row | {"id": id} for id, row in enumerate((calls or {}).get(letter, ()), 1))
        return bundle, result

    for name, letters in scenarios.items():
        summary.planned[name] = len(letters)
        for number, letter in enumerate(letters, 1):
            earlier = [attempt(name, "I")] if letter == RETRIED else []
            if letter != NOT_BEGUN:
                summary.add(*attempt(name, "." if earlier else letter), number, earlier)
    assert saving.save(summary, out) is None
    return summary
