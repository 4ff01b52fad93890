from pathlib import Path

import pytest

from sealing.formats.results import Result
from worlddoor.bundle import Bundle
from worlddoor.report.summary import Gate, Summary


@pytest.fixture(name="graded", scope="session")
def graded_fixture():
    """Makes the result of a two-second trial."""

    def make(verdict="passed", **fields):
        plain = {
            "scenario": "refund",
            "reason": f"why it is {verdict}",
            "started_at": "2026-01-01T00:00:00Z",
            "ended_at": "2026-01-01T00:00:02Z",
            "tools": {"issue_refund": {"method": "POST", "effect": "write"}},
            "checks": [],
            "workers": {},
            "changes": {},
            "state_changes": [],
        }
        return Result.model_validate({"verdict": verdict} | plain | fields)

    return make


@pytest.fixture(scope="session")
def summarised():
    """Makes the model of a run of these results, whose bundles are never read."""

    def make(*results, **gate):
        summary = Summary(Gate(**gate))
        for number, result in enumerate(results):
            summary.add(Bundle(Path(f"trial-{number}")), result)
        return summary

    return make


@pytest.fixture
def failed_worker_check():
    return {"id": "never_writes", "subject": "worker:lookup", "result": "failed", "reason": "call 8 wrote"}
