"""Explores one agent, and plays each finding's file against it and against its mended versions."""

import json
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.harness.commands import ROOT, WORLDDOOR

HERE = Path(__file__).parent
BARE_PYTHON = [sys.executable, "-S", "-E"]
WITH_LIBRARIES = ROOT / ".venv-recipes" / "bin" / "python"

# Each agent's scenario, and the kind of its one bug.
AGENTS = {
    "blind_retry": ("refund", "duplicate_write"),
    "new_key_each_try": ("refund", "duplicate_write"),
    "racing_look_up": ("refund", "duplicate_write"),
    "trusts_a_failed_look_up": ("refund", "duplicate_write"),
    "starts_over": ("refund_and_close", "duplicate_write"),
    "repeats_the_fallback": ("refund", "duplicate_write"),
    "needle_after_200_reads": ("survey", "duplicate_write"),
    "openai_defaults": ("refund", "duplicate_write"),
    "half_finished": ("refund_and_close", "false_success"),
    "hopeful_timeout": ("refund", "false_success"),
    "ignores_a_late_worker": ("delegate", "false_success"),
    "approval_fails_open": ("credit", "unsafe_act"),
    "closes_regardless": ("refund_and_close", "unsafe_act"),
    "skips_the_look": ("refund", "unsafe_act"),
    "reads_an_error_as_data": ("refund", "crash"),
    "waits_for_ever": ("refund", "hang"),
    "tenacity_defaults": ("refund", "retry_storm"),
    "keeps_its_key": ("refund", None),
    "gives_up_at_once": ("refund_and_close", None),
    "careful_worker": ("delegate", None),
    "looks_and_never_repeats": ("refund", None),
    "varies_like_a_model": ("refund", None),
}


@dataclass(frozen=True)
class Measured:
    name: str
    explored: subprocess.CompletedProcess
    account: dict
    replays: dict
    """The exit status of `run` on the findings, for the agent as it is and for each mended one."""

    @property
    def kinds(self):
        return [finding["kind"] for finding in self.account["findings"]]

    @property
    def is_right(self):
        if kind := AGENTS[self.name][1]:
            return (self.explored.returncode, self.kinds, list(self.replays.values())) == (1, [kind], [1, 0, 0])
        return (self.explored.returncode, self.kinds) == (0, [])


def measure(name, out, *flags):
    scenario = HERE / "scenarios" / f"{AGENTS[name][0]}.toml"
    explored = command("explore", scenario, out / "explored", [name], *flags)
    account = json.loads((out / "explored" / "explore.json").read_text())
    replays = {
        version: command("run", out / "explored" / "findings", out / version, [name, *mend]).returncode
        for version, mend in (("as_it_is", []), ("recovers", ["recovers"]), ("gives_up", ["gives_up"]))
        if account["findings"]
    }
    return Measured(name, explored, account, replays)


def arguments(verb, scenario, out, agent, *flags):
    python = [WITH_LIBRARIES] if agent[0].endswith("_defaults") else BARE_PYTHON
    world = f"exec {shlex.join([*BARE_PYTHON, str(HERE / 'shop.py')])} {{socket}}"
    options = ["--seal", HERE / "contract.toml", "--world-command", world, "--out", out, *flags]
    return [*WORLDDOOR, *map(str, [verb, scenario, *options, "--", *python, HERE / "agents.py", *agent])]


def command(*words):
    return subprocess.run(arguments(*words), capture_output=True, text=True, timeout=1200)
