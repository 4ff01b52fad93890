import pytest

from sealing.formats.results import Result


@pytest.fixture(scope="session")
def graded():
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


@pytest.fixture
def failed_worker_check():
    return {"id": "never_writes", "subject": "worker:lookup", "result": "failed", "reason": "call 8 wrote"}
