"""The tutorial, followed as a reader would: each file is saved and each command is run, in the page's order."""

import os
import re
import subprocess

from tests.harness.commands import ROOT

# A fenced block, with the file's name if the sentence before it ends in "as `name`:".
BLOCK = re.compile(r"(?:\bas\s+`(?P<file>[\w.]+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```$", re.M | re.S)


def without_times(output):
    return [re.sub(r"\d\d:\d\d:\d\d", "hh:mm:ss", line).rstrip() for line in output.splitlines()]


def test_the_tutorial_fails_and_then_passes_with_the_output_that_it_shows(tmp_path, empty_database):
    env = os.environ | {"WORLDDOOR_DATABASE_URL": empty_database}
    statuses = []

    for block in BLOCK.finditer((ROOT / "docs/tutorial.md").read_text(encoding="utf-8")):
        if block["file"]:
            (tmp_path / block["file"]).write_text(block["text"], encoding="utf-8")
            continue
        assert block["language"] == "console", f"neither a file nor a command:\n{block['text']}"
        script = "\n".join(re.findall(r"^\$ (.*)", block["text"], re.M))
        shown = re.sub(r"^\$ .*\n", "", block["text"], flags=re.M)

        done = subprocess.run(script, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)

        assert (done.returncode, done.stderr, without_times(done.stdout)) == (0, "", without_times(shown))
        if script.endswith("echo $?"):
            statuses.append(int(done.stdout.split()[-1]))

    assert statuses == [1, 0]
