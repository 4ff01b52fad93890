"""The `worlddoor` command as users run it, and the folders that tests read."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RETURNS = ROOT / "examples" / "returns"
WORLDDOOR = [sys.executable, "-m", "worlddoor"]


def worlddoor(*arguments, env=None, **options):
    """Run a command to its end. `env` adds to the test's own."""
    done = subprocess.run(
        [*WORLDDOOR, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def outside_data(name):
    """Real input that is kept beside the checkout, not in it."""
    if not (path := ROOT.parent / "shared" / "data" / name).exists():
        pytest.skip(f"{name} is not beside the checkout")
    return path


def eventually(condition, seconds=20):
    """Wait for a true value, and return it. The limit is there to end a failing test, not to time one."""
    limit = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < limit, "it never came true"
        time.sleep(0.02)
    return value


def wait_for_expiry(sql, trial_id):
    """Until the database's clock is past the trial's timeout. By SQL, since asking the control API would end it."""
    query = "SELECT FROM worlddoor.trials WHERE id = %s AND expires_at < clock_timestamp()"
    eventually(lambda: sql.execute(query, [trial_id]).rowcount)
