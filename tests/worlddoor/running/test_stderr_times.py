"""Each line of a process's standard error has a time, which the report puts in order with the calls."""

import sys
from datetime import datetime, timedelta

import pytest

from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from tests.worlddoor.running.project import Project
from worlddoor.running import processes, recording, trial_run
from worlddoor.running.processes import TIMED_LINES, ProcessGroup


@pytest.mark.parametrize(
    ("written", "lines", "timed"),
    [
        ("''", 0, 0),
        (r"'a\n\nb'", 3, 3),
        (r"'a\r\nb\n'", 2, 2),
        ("'a' * 200_000", 1, 1),
        (r"('a' * 1023 + '\n') * 100", 16, 16),
        (r"'\n' * 100_000", processes.STDERR_BYTES, TIMED_LINES),
    ],
)
def test_the_last_lines_that_are_kept_have_one_time_each(written, lines, timed):
    process = ProcessGroup([sys.executable, "-S", "-c", f"import sys; sys.stderr.write({written})"], {})
    process.exited.wait()

    facts = process.facts()

    assert (len(facts.stderr.splitlines()), len(facts.stderr_times)) == (lines, timed)


@pytest.mark.parametrize("hours", [0, -3, 3])
def test_a_lines_time_is_on_the_rows_clock_and_its_text_is_redacted(tmp_path, sidecar, world, cli, monkeypatch, hours):
    class WrongClock(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(hours=hours)

    for module in (processes, recording, trial_run):
        monkeypatch.setattr(module, "datetime", WrongClock)
    monkeypatch.setenv("WORLDDOOR_CONTROL_URL", sidecar.control_url)
    project = Project(tmp_path)
    project.scenario("one", "look(); print(channel('agent'), file=sys.stderr)")

    assert cli(*project.arguments("run", ["--world", world.url])).returncode == 0

    agent = project.result("one").processes["agent"]
    [call] = (row for row in project.bundle("one").rows() if row.caller == "agent")
    [written] = agent.stderr_times
    assert agent.stderr.endswith("/[redacted]\n")
    assert abs(written - call.at) < timedelta(minutes=10) if hours else written > call.at
    assert cli("verify", project.out).returncode == 0
