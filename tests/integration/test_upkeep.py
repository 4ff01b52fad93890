"""A background task that fails, and a process that may open too few files."""

import resource

import pytest

from proxy.runtime import server
from tests.conftest import CONTRACT
from tests.harness.commands import eventually
from tests.harness.sidecar import HTTP
from tests.worlddoor.running.project import Project

# The heartbeat fails in the one process that removes the file.
SABOTAGE = """
import os
from proxy.store.heartbeat import Heartbeat

def beat(self, original=Heartbeat.beat):
    try:
        os.unlink(os.path.dirname(__file__) + "/fail")
    except FileNotFoundError:
        return original(self)
    raise RuntimeError("a bug")

Heartbeat.beat = beat
"""
NO_MORE_PIPES = """
import errno, os

def pipe():
    raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

os.pipe = pipe
"""


@pytest.fixture
def sabotaged(serve, tmp_path):
    def start(*arguments):
        (tmp_path / "sitecustomize.py").write_text(SABOTAGE)
        sidecar = serve(CONTRACT, *arguments, env={"PYTHONPATH": str(tmp_path)})
        assert HTTP.get(f"{sidecar.control_url}/health").status_code == 200
        (tmp_path / "fail").touch()
        eventually(lambda: "RuntimeError: a bug" in sidecar.output())
        return sidecar

    return start


def test_a_background_task_that_dies_turns_health_red(sabotaged):
    reply = HTTP.get(f"{sabotaged().control_url}/health")

    assert reply.status_code == 503
    assert "its heartbeat has stopped" in reply.text


def test_one_of_several_processes_is_replaced_when_its_task_dies(sabotaged):
    sidecar = sabotaged("--processes", 2)

    eventually(lambda: "is being replaced" in sidecar.output())
    assert HTTP.get(f"{sidecar.control_url}/health").status_code == 200


@pytest.mark.parametrize(
    ("hard", "allowed", "raised", "advice"),
    [(resource.RLIM_INFINITY, 10_240, 4160, False), (65_536, 65_536, 65_536, False), (1024, 1024, 1024, True)],
    ids=["as on macOS", "as on Linux", "too low"],
)
def test_the_limit_on_files_is_raised_or_its_cure_is_given(monkeypatch, caplog, hard, allowed, raised, advice):
    limits = [256, hard]

    def set_limit(_, wanted):
        if not 0 <= wanted[0] <= allowed:
            raise ValueError("current limit exceeds maximum limit")
        limits[:] = wanted

    monkeypatch.setattr(resource, "getrlimit", lambda _: tuple(limits))
    monkeypatch.setattr(resource, "setrlimit", set_limit)

    server._raise_file_limit(2048, warn=True)

    assert limits[0] == raised
    assert ("need 4160. Raise the limit (ulimit -n)" in caplog.text) == advice


def test_a_run_that_is_out_of_files_gives_no_verdict_and_the_cure(tmp_path, sidecar, world):
    (tmp_path / "sitecustomize.py").write_text(NO_MORE_PIPES)
    project = Project(tmp_path, sidecar)
    project.scenario("one")

    done = project.run("--world", world.url, env={"PYTHONPATH": str(tmp_path)})

    assert done.returncode == 3
    assert "Too many open files. Lower --jobs, or raise the limit with `ulimit -n`." in done.stdout
