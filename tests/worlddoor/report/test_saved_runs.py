import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from sealing.errors import InputError
from tests.worlddoor.cli.in_process import cli_fixture  # noqa: F401
from tests.worlddoor.report.saved import saved_run
from worlddoor.report import saved_runs
from worlddoor.report.summary import UNFINISHED, Gate


def change_summary(folder, change):
    document = json.loads((folder / "summary.json").read_text())
    change(document)
    (folder / "summary.json").write_text(json.dumps(document))


def test_shards_merge_into_a_run_that_needs_them_no_more(cli):
    # Both names have the same folder name, having no ASCII in them.
    saved_run(Path("1"), {"受付": ".F", "a": "r."}, shard="1/2", min_pass_rate=0.5)
    saved_run(Path("2"), {"返金": ".."}, shard="2/2", min_pass_rate=0.5)

    done, again = (cli("report", "1", "2", "./2", "--out", "all") for _ in range(2))

    for shard in "12":
        shutil.rmtree(shard)
    merged = saved_runs.read([Path("all")])
    assert (done.returncode, again.returncode, merged.exit_status, len(merged.bundles)) == (0, 2, 0, 7)
    assert merged.document() == json.loads(Path("all/summary.json").read_text())
    assert [case.get("name") for case in ElementTree.parse("all/junit.xml").iter("testcase")] == ["a", "受付", "返金"]


def test_a_missing_shard_leaves_the_merged_run_no_verdict(tmp_path):
    for number in "13":
        saved_run(tmp_path / number, {number: "."}, shard=f"{number}/3")

    merged = saved_runs.read([tmp_path / "1", tmp_path / "3"])

    assert (merged.exit_status, merged.problem) == (3, "These shards are missing: 2/3.")
    assert saved_runs.read([tmp_path / "1"]).exit_status == 0


def test_runs_with_different_gates_are_merged_under_the_strictest(tmp_path):
    saved_run(tmp_path / "1", {"a": ".F"}, min_pass_rate=0.5)
    saved_run(tmp_path / "2", {"a": "w"}, strict_workers=True)

    merged = saved_runs.read([tmp_path / "1", tmp_path / "2"])

    assert (merged.gate, [entry.number for entry in merged.entries]) == (Gate(True, None), [1, 2, 3])


def test_only_a_folders_latest_run_counts_and_report_says_so(cli):
    saved_run(Path("out"), {"a": "F"})
    saved_run(Path("out"), {"a": "."})

    done = cli("report", "out")

    assert "Passed. Trials: 1 passed." in done.stdout
    assert "trials of earlier runs are left out: 1" in done.stderr
    assert ElementTree.parse("out/junit.xml").find(".//testcase").get("name") == "a-001"


def test_verdicts_come_from_the_bundles_and_a_lost_one_is_no_pass(tmp_path):
    saved_run(tmp_path, {"a": "F."})
    change_summary(tmp_path, lambda run: run["scenarios"][0]["trials"][0].update(verdict="passed", status=0))
    shutil.rmtree(tmp_path / "a-002")

    assert [entry.verdict for entry in saved_runs.read([tmp_path]).entries] == ["failed", "infrastructure_failure"]


def test_a_run_that_was_killed_shows_its_bundles_and_has_no_verdict(tmp_path):
    saved_run(tmp_path, {"a": "."})
    saved_run(tmp_path, {"a": "--"}, stop=UNFINISHED)

    summary = saved_runs.read([tmp_path])

    assert (summary.exit_status, list(summary.bundles), summary.unplayed) == (3, ["a-001"], 1)


def test_a_run_that_was_interrupted_at_once_takes_no_earlier_pass_for_its_own(tmp_path):
    saved_run(tmp_path, {"a": "."})
    saved_run(tmp_path, {"a": "-"})

    assert saved_runs.read([tmp_path]).headline == "No verdict. Trials: 1 not begun."


def test_a_summary_of_the_first_release_is_read(tmp_path):
    saved_run(tmp_path, {"a": ".w", "b": "."})
    trials = {"a": [("a-001", False), ("a-002", True)], "b": [("b-001", False)]}
    scenarios = [
        {"scenario": name, "trials": [{"bundle": b, "verdict": "passed", "worker_failed": w} for b, w in own]}
        for name, own in trials.items()
    ]
    released = {"format": 1, "exit_status": 3, "strict_workers": True, "unplayed": 2, "scenarios": scenarios}
    (tmp_path / "summary.json").write_text(json.dumps(released))

    summary = saved_runs.read([tmp_path])

    assert [entry.status for entry in summary.entries] == [0, 1, 0]
    assert (summary.problem, saved_runs.failures(tmp_path)) == ("Interrupted. Trials not begun: 2.", {"a"})


@pytest.mark.parametrize("bundle", ["..", "../other", "/etc", ""])
def test_a_summary_names_nothing_outside_its_folder(tmp_path, bundle):
    saved_run(tmp_path, {"a": "."})
    change_summary(tmp_path, lambda run: run["scenarios"][0]["trials"][0].update(bundle=bundle))

    with pytest.raises(InputError, match=r"summary\.json: is not a summary"):
        saved_runs.read([tmp_path])


@pytest.mark.parametrize(("shards", "status"), [("1", 3), ("12", 3), ("123", 1)])
def test_a_merge_exits_as_its_reports_say_and_one_shard_is_not_the_whole(cli, shards, status):
    for number, letter in zip("123", "..F", strict=True):
        saved_run(Path(number), {number: letter}, shard=f"{number}/3")

    done = cli("report", *shards, "--out", "all")

    assert done.returncode == json.loads(Path("all/summary.json").read_text())["exit_status"] == status


def test_a_page_of_several_runs_warns_if_it_replaces_the_page_of_one(cli):
    for name in "ab":
        saved_run(Path(name), {name: "."})

    assert "To merge, give --out" in cli("report", "a", "b").stderr
    assert "To merge" not in cli("report", "a", "b", "-o", "both.html").stderr


def test_a_folder_of_runs_is_told_from_a_run(cli):
    Path("shards").mkdir()
    saved_run(Path("shards/1"), {"a": "."})

    assert "Name them, as in shards/1." in cli("report", "shards").stderr


def test_a_comparison_says_if_only_one_side_is_a_shard(cli):
    saved_run(Path("old"), {"a": ".", "b": "."})
    saved_run(Path("new"), {"a": "."}, shard="1/2")

    assert "The old run is whole and the new one is shard 1/2." in cli("compare", "old", "new").stdout


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["report run -o", "compare run run --markdown"])
def test_a_file_that_a_full_disk_refuses_is_named(cli, command):
    saved_run(Path("run"), {"a": "."})
    Path("full").symlink_to("/dev/full")

    done = cli(*command.split(), "full")

    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "error: full: No space left on device")


def test_a_merge_that_cannot_copy_a_bundle_leaves_no_part_of_a_run(cli):
    saved_run(Path("run"), {"a": ".", "b": "F"})
    os.mkfifo("run/b-001/pipe")

    done = cli("report", "run", "--out", "all")

    assert (done.returncode, "run/b-001/pipe" in done.stderr, [*Path("all").iterdir()]) == (3, True, [])
