import pytest

from worlddoor.time_limit import TimeLimit


@pytest.fixture(autouse=True)
def _patterns_in_this_process(monkeypatch):
    """These tests grade thousands of replies, with patterns that they know to be quick."""
    monkeypatch.setattr(TimeLimit, "run", lambda _, job, *arguments: job(*arguments))
