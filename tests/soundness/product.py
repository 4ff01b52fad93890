"""The `worlddoor` command under test: this checkout's, or that of an earlier commit."""

import copy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from tests.soundness.calls import CONTRACT
from tests.soundness.runs import ROOT


@dataclass(frozen=True)
class Product:
    command: Path
    contract: dict


def current():
    return Product(Path(sys.executable).with_name("worlddoor"), CONTRACT)


def of_commit(commit, folder):
    """Installs it under `folder`, with the versions that it pinned."""
    source, venv, uv = folder / "source", folder / "venv", [sys.executable, "-m", "uv", "--quiet"]
    source.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--python", venv, "-c", "constraints.txt", "."], cwd=source, check=True)

    command, contract = venv / "bin" / "worlddoor", copy.deepcopy(CONTRACT)
    (folder / "contract.toml").write_text(tomli_w.dumps(contract))
    if subprocess.run([command, "seal", "contract.toml", "-o", "seal"], cwd=folder, capture_output=True).returncode:
        print(f"{commit} rejects the contract, so `success` and `hooks.ignore` are left out")
        del contract["tools"]["pay"]["success"], contract["hooks"]["ignore"]
    return Product(command, contract)
