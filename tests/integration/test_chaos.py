import re
import subprocess
import sys
from pathlib import Path

from tests.chaos.upsets import UPSETS

CHAOS, ROOT = [sys.executable, "-m", "tests.chaos", "--seed", "1"], Path(__file__).parents[2]


def test_nothing_is_lost_in_a_round_of_each_kind():
    run = subprocess.run([*CHAOS, "--jobs", "2"], cwd=ROOT, capture_output=True, text=True)

    assert re.search(rf"^{len(UPSETS)} of {len(UPSETS)} rounds in \d+ s, 0 violations$", run.stdout, re.M), run
    # So few rounds may, by chance, not catch the MCP server with a call in its hands.
    assert set(re.findall("never exercised: (.*)", run.stdout)) <= {"received by it, and never answered"}


def test_an_interrupted_run_gives_its_totals_and_is_no_pass():
    command = [*CHAOS, "--rounds", "1000", "--kind", "world_resets"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        run.stderr.readline()
        run.terminate()
        output, _ = run.communicate()

    assert run.returncode == 3
    assert re.search(r"interrupted\n.*received by the world +[1-9].* of 1000 rounds", output, re.S), output
