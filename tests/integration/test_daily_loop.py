"""Whole runs: selection, the gate and retries, and the outputs of runs that end badly."""

import json
import os
import re
import resource
import signal
import subprocess
from functools import partial
from xml.etree import ElementTree

import psutil
import pytest

from tests.harness.commands import WORLDDOOR, eventually, worlddoor
from tests.worlddoor.running.project import LOOKS, NO_REFUND, Project

COUNT = "open('count', 'a').write('.'); number = len(Path('count').read_text())\n"
"""For an agent that does something else each time."""


@pytest.fixture
def project(tmp_path, sidecar):
    return Project(tmp_path, sidecar)


def story(project, status):
    """`summary.json`, once JUnit and the page are seen to agree with it and with the exit status."""
    summary, junit = (
        json.loads((project.out / "summary.json").read_text()),
        ElementTree.parse(project.out / "junit.xml"),
    )
    page = json.loads(re.search(r'id="run">(.*)', (project.out / "report.html").read_text(encoding="utf-8"))[1])
    assert summary["exit_status"] == page["exit_status"] == status
    assert (3 if junit.findall(".//error") else 1 if junit.findall(".//failure") else 0) == status
    return summary | {"cases": [case.get("name") for case in junit.iter("testcase")]}


def test_failed_runs_what_is_still_failing_under_the_same_names_in_junit(project, world):
    for name in "abc":
        project.scenario(name, f"'{name}' == 'a' or Path('mended').exists() or sys.exit(); look()", tags=[name])
    first = project.run("--world", world.url)
    assert story(project, first.returncode)["cases"] == ["a-001", "b-001", "c-001"]
    (project.folder / "mended").touch()

    one = project.run("--world", world.url, "--tag", "b")
    assert story(project, one.returncode)["cases"] == ["b-001"]
    rest = project.run("--world", world.url, "--failed")

    assert (first.returncode, one.returncode, rest.returncode) == (1, 0, 0)
    assert (story(project, 0)["cases"], story(project, 0)["to_rerun"]) == (["c-001"], [])


def test_shards_of_a_jsonl_file_merge_verify_and_compare(project, world):
    lines = [{"name": name, "input": "Path('worse').exists() and refund(); look()"} for name in "abc"]
    file = project.folder / "set.jsonl"
    file.write_text("".join(json.dumps(line | {"checks": [LOOKS, NO_REFUND]}) + "\n" for line in lines))
    project.settings(scenarios=[file.name], world={"url": world.url})

    shards = [project.bare("run", "--shard", f"{number}/2", "--out", f"s{number}").returncode for number in (1, 2)]
    project.bare("report", "s1", "s2", "--out", "out")
    (project.folder / "worse").touch()
    project.bare("run", "-k", "B", "--out", "new")

    assert (shards, story(project, 0)["cases"]) == ([0, 0], ["a-001", "b-001", "c-001"])
    assert project.bare("verify", "out").returncode == 0
    assert project.bare("compare", "out", "new").returncode == 1
    assert re.search(r"part at call 1\n.*agent get_order.*\n.*agent issue_refund", project.done.stdout)


@pytest.mark.parametrize(("slip", "status"), [("sys.exit()", 0), ("refund()", 1)])
def test_a_rate_excuses_what_was_left_undone_but_no_forbidden_call(project, world, slip, status):
    project.scenario("one", f"{COUNT}number == 2 and {slip}; look()", [LOOKS, NO_REFUND])

    done = project.run("--world", world.url, "--repeat", 4, "--min-pass-rate", 0.75, "--retries", 2)

    assert (done.returncode, story(project, status)["cases"], len(project.results())) == (status, ["one"], 4)
    assert "30% to 95%" in done.stdout


@pytest.mark.parametrize(("retries", "status", "last"), [(1, 3, "infrastructure_failure"), (5, 0, "passed")])
def test_the_harnesss_failures_are_retried_and_every_attempt_is_kept(project, retries, status, last):
    project.scenario("one")
    world = f"echo >> starts; test $(wc -l < starts) -gt 2 && exec {project.command('world')}"

    done = project.run("--world-command", world, "--retries", retries)

    [trial] = story(project, status)["scenarios"][0]["trials"]
    attempts = [*trial["earlier_attempts"], trial]
    assert (done.returncode, trial["verdict"], len(attempts)) == (status, last, min(retries + 1, 3))
    assert [each["verdict"] for each in attempts] == [result.verdict for result in project.results()]
    assert worlddoor("grade", project.out).returncode == status


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_trials_that_never_began_are_in_every_output(project, world, number):
    project.scenario("one", f"{COUNT}look(); number == 2 and (Path('hanging').touch(), hang())")

    with project.running("--world", world.url, "--repeat", 40) as runner:
        project.wait_for_file("hanging")
        runner.send_signal(number)
        runner.wait()

    summary = story(project, 3)
    if number == signal.SIGTERM:
        assert (runner.returncode, summary["unplayed"], len(summary["cases"])) == (3, 38, 40)
    else:
        assert "killed" in summary["problem"]


def test_a_signal_while_the_sidecar_starts_gives_reports_and_no_traceback(tmp_path, postgres, world):
    project = Project(tmp_path)
    project.scenario("one")

    with project.running("--world", world.url, stderr=subprocess.PIPE) as runner:
        eventually(psutil.Process(runner.pid).children, 60)
        runner.send_signal(signal.SIGTERM)
        assert (runner.communicate()[1], runner.returncode) == ("", 3)

    assert (story(project, 3)["unplayed"], world.requests) == (1, [])


def test_ctrl_c_at_any_moment_after_the_last_trial_changes_nothing(project, world):
    project.scenario("one")

    with project.running("--world", world.url, stderr=subprocess.PIPE) as runner:
        assert runner.stdout.readline() == "passed one-001\n"
        eventually(lambda: runner.send_signal(signal.SIGINT) or runner.poll() is not None, 60)
        assert (runner.stderr.read(), runner.returncode) == ("", 0)

    assert story(project, 0)["counts"]["passed"] == 1


def test_a_closed_pipe_changes_no_verdict(project, world):
    project.scenario("one")
    reader, writer = os.pipe()
    os.close(reader)

    with project.running("--world", world.url, stdout=writer, stderr=writer) as runner:
        runner.wait()
    graded = subprocess.run([*WORLDDOOR, "grade", project.out], stdout=writer)
    os.close(writer)

    assert (runner.returncode, graded.returncode, story(project, 0)["cases"]) == (0, 0, ["one-001"])


def test_a_name_that_the_terminal_cannot_write_changes_no_verdict(project, world):
    project.scenario("受付 ✓")

    done = project.run("--world", world.url, env={"PYTHONIOENCODING": "cp1252"})

    assert (done.returncode, story(project, 0)["cases"]) == (0, ["受付 ✓-001"])
    assert r"\u53d7\u4ed8 \u2713" in done.stdout


def test_a_file_that_cannot_be_written_is_named_and_stops_the_run(project, world):
    project.scenario("one", f"{COUNT}look(); print('x' * 500_000 * (number - 1))")
    # As on a full disk, a write fails half way. This needs no root.
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (400_000, 400_000))
    flags = ("--world", world.url, "--repeat", 3, "--retries", 1)

    with project.running(*flags, preexec_fn=limit, stderr=subprocess.PIPE) as runner:
        assert f"{project.out}/one-002/result.json: File too large" in runner.communicate()[1]

    assert (runner.returncode, story(project, 3)["unplayed"]) == (3, 1)
    assert [result.verdict for result in project.results()] == ["passed", "infrastructure_failure"]
    assert list(project.out.rglob(".*")) == []
