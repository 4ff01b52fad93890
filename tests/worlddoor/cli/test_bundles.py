"""`verify`, `grade`, `report` and `key`, on the bundles of a real run in evaluation mode."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from sealing.config.scenario import Scenario
from sealing.crypto.canonical import digest
from sealing.formats.results import Facts
from tests.conftest import CONTRACT
from tests.harness.commands import RETURNS, worlddoor
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from worlddoor.bundle import Bundle
from worlddoor.grading import grade

LITERAL = "ann@example.com"
SCENARIO = f"""
input = "Please refund order 1043. I am {LITERAL}"
checks = [{{ id = "paid", tool = "issue_refund", expect = "committed" }}, {{ id = "own", python = "own.py:own" }}]
"""
CHECK = "import pathlib\ndef own(trial):\n    pathlib.Path('check-ran').touch()\n    return True\n"


@pytest.fixture(scope="module")
def run(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "refund.toml").write_text(SCENARIO)
    (folder / "own.py").write_text(CHECK)
    done = worlddoor(
        *("run", "refund.toml", "--seal", RETURNS / "contract.toml", "--evaluation", RETURNS / "manifest.toml"),
        *("--world-command", f"'{sys.executable}' '{RETURNS}/ledger.py'", "--repeat", 2, "--jobs", 2, "--out", "out"),
        *("--", sys.executable, RETURNS / "agent.py"),
        env={"WORLDDOOR_EVALUATION_SECRET": "s" * 32, "WORLDDOOR_PROTECTED_LITERALS": LITERAL},
        cwd=folder,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return folder / "out"


@pytest.fixture
def bundle(run, cli, tmp_path, monkeypatch):
    """A copy of the first, with no database in reach."""
    monkeypatch.setenv("WORLDDOOR_DATABASE_URL", f"postgresql:///none?host={tmp_path}")
    return shutil.copytree(run / "refund-001", tmp_path / "bundle")


def rows(change):
    def tamper(bundle, _):
        path = bundle / "actions.jsonl"
        path.write_text("".join(change(path.read_text().splitlines(keepends=True))))

    return tamper


def keys(name, **changes):
    return lambda bundle, _: (bundle / name).write_text(json.dumps(json.loads((bundle / name).read_text()) | changes))


def text(name, content):
    return lambda bundle, _: (bundle / name).write_text(content)


def pipe(bundle, _):
    (bundle / "actions.jsonl").unlink()
    os.mkfifo(bundle / "actions.jsonl")


TAMPERINGS = {
    "a row was changed": rows(lambda lines: [line.replace("/orders/1043", "/orders/1044") for line in lines]),
    "rows were dropped": rows(lambda lines: lines[:-1]),
    "rows were added": rows(lambda lines: [*lines, json.dumps(json.loads(lines[0]) | {"id": 10**9})]),
    "rows were reordered": rows(reversed),
    'the key "outcome" is repeated': rows(lambda lines: ['{"outcome":"refused",' + lines[0][1:], *lines[1:]]),
    "has no canonical form": rows(lambda lines: ['{"n":1e400,' + lines[0][1:], *lines[1:]]),
    "line 1 of actions.jsonl is not valid JSON": text("actions.jsonl", "[" * 10**6),
    "actions.jsonl is not a plain file": pipe,
    "reply was changed": keys("result.json", reply="Another."),
    "verdict was changed from passed": keys("result.json", verdict="failed"),
    "checks was changed": keys("result.json", checks=[]),
    "state_after was changed": keys("result.json", state_after={}),
    "the result was changed": keys("result.json", enforcement="isolated"),
    "was admitted in evaluation mode": keys("result.json", evaluation=None),
    "from a newer worlddoor": keys("result.json", format=2),
    "scenario_digest is": keys("scenario.json", checks=[]),
    "own.py was changed": lambda bundle, _: next(bundle.glob("checks/*.py")).write_text(CHECK + "#"),
    "evidence.json cannot be read": lambda bundle, _: (bundle / "evidence.json").unlink(),
    "trial_id is": lambda bundle, run: shutil.copy(run / "refund-002" / "evidence.json", bundle),
    "malformed: signatures": keys("evidence.json", signatures=[]),
    "signature does not match": keys("evidence.json", payload="e30="),
    "nested more than": text("evidence.json", "[" * 10**5),
    "evidence.json is larger than": text("evidence.json", " " * 10**6),
}


@pytest.mark.parametrize("cause", TAMPERINGS)
def test_a_tampered_bundle_fails_verify_and_grades_as_infrastructure_failure(cli, bundle, run, cause):
    TAMPERINGS[cause](bundle, run)

    verified, graded = cli("verify", bundle), cli("grade", bundle)

    assert (verified.returncode, graded.returncode) == (3, 3)
    assert cause in verified.stdout
    assert "infrastructure_failure" in graded.stdout.lower()
    assert not Path("check-ran").exists()


def test_verify_runs_no_code_from_a_bundle_and_grade_does(cli, bundle, run):
    verified = cli("verify", run)

    assert (verified.returncode, verified.stdout.count(": passed, cooperative")) == (0, 2)
    assert not Path("check-ran").exists()
    assert cli("grade", bundle).returncode == 0
    assert Path("check-ran").exists()


def test_one_bad_bundle_fails_its_run(cli, run):
    copy = shutil.copytree(run, Path("copy"))
    (copy / "refund-001" / "result.json").unlink()

    assert cli("verify", copy).returncode == cli("grade", copy).returncode == 3


def test_another_home_trusts_only_the_key_that_it_is_given(cli, bundle, monkeypatch, tmp_path):
    (bundle / "door.pem").write_text(cli("key").stdout)
    monkeypatch.setenv("WORLDDOOR_HOME", str(tmp_path / "other"))

    assert "there is no key to trust" in cli("verify", bundle).stderr
    cli("key")
    assert "not by the trusted" in cli("verify", bundle).stdout
    assert cli("verify", bundle, "--key", bundle / "door.pem").returncode == 0
    assert cli("verify", bundle, "--key", bundle / "result.json").returncode == 2


@pytest.mark.parametrize("command", ["verify", "grade"])
def test_the_caller_can_say_which_seal_and_manifest_it_must_have_been(cli, bundle, command):
    manifest = RETURNS / "manifest.toml"
    Path("other.toml").write_text(manifest.read_text().replace("9100", "9101"))

    assert cli(command, bundle, "--seal", RETURNS / "contract.toml", "--evaluation", manifest).returncode == 0
    assert "seal_digest is" in cli(command, bundle, "--seal", CONTRACT).stdout
    assert "manifest_digest is" in cli(command, bundle, "--evaluation", "other.toml").stdout


def posted(door, scenario, verdict="failed", **claims):
    """The bundle of an evaluator that posts a result of its own for the door's trial."""
    trial, bundle = door.trial, Bundle(Path())
    facts = Facts(scenario="own", trial_id=trial.trial_id, seal_digest=trial.seal_digest, **claims)
    result = grade(facts, Scenario(), (), {}).model_dump(mode="json") | {"verdict": verdict}
    assert digest(scenario) == trial.scenario_digest
    bundle.write("scenario.json", scenario)
    bundle.write("result.json", result)
    bundle.write("evidence.json", door.client.post_result(trial.trial_id, result))
    bundle.write_rows(door.client.raw_actions(trial.trial_id))
    return bundle.folder


def test_a_signed_result_cannot_hide_how_the_trial_ended(cli, door):
    door.client.cancel_trial(door.trial.trial_id)

    assert "is closed, but the door says cancelled" in cli("verify", posted(door, {}, status="closed")).stdout


def test_a_signed_result_cannot_hide_a_notice_of_the_door(cli, door):
    scenario = {"faults": [{"tool": "get_order", "mode": "error"}]}
    door.start(**scenario)
    door.close()

    assert "the door's notice fault_not_applied" in cli("verify", posted(door, scenario, status="closed")).stdout


def test_a_trial_outside_evaluation_mode_does_not_pass_for_one_in_it(cli, door):
    door.close()
    bundle = posted(door, {}, "passed", status="closed")

    assert cli("verify", bundle).returncode == 0
    assert cli("verify", bundle, "--evaluation", RETURNS / "manifest.toml").returncode == 3


def test_report_warns_of_a_bundle_that_does_not_verify(cli, bundle):
    assert cli("report", bundle).stderr == ""
    TAMPERINGS["reply was changed"](bundle, None)

    done = cli("report", bundle, "-o", "new/page.html")

    assert "is not verified" in done.stderr
    assert "Another." in Path("new/page.html").read_text()


def test_a_protected_literal_is_in_no_file_of_a_run(run):
    assert "[redacted]" in (run / "refund-001" / "scenario.json").read_text()
    assert [path for path in run.rglob("*") if path.is_file() and LITERAL in path.read_text()] == []
