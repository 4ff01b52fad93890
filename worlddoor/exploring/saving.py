"""Writes each finding as a scenario that runs from where it lies, and the account of the search."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

from door.redaction import Redactor
from sealing.config import toml_text
from worlddoor.exploring import account
from worlddoor.exploring.search import Suspect
from worlddoor.files import replacing
from worlddoor.report.saving import PAGE

ACCOUNT, FINDINGS = "explore.json", "findings"

_USE = "Found by `worlddoor explore`. `worlddoor run` passes this once the agent recovers, or gives up honestly."
_REDACTED = "Protected text was redacted from this file. Copy it back from the original scenario."


def save_finding(finding: Suspect, origin: Path, out: Path, redactor: Redactor) -> str:
    """`origin` is the folder of the scenario that was explored. Returns the file's path from `out`."""
    assert finding.scenario
    folder, scenario = out / FINDINGS, finding.scenario.document()
    folder.mkdir(parents=True, exist_ok=True)
    if command := scenario.get("user_command"):
        way_back = shlex.quote(os.path.join(os.curdir, os.path.relpath(origin.resolve(), folder.resolve())))  # noqa: PTH118
        scenario["user_command"] = f"cd {way_back} || exit; {command}"
    safe = redactor.value(scenario)
    try:
        notes = [redactor.text(account.told(finding)), _USE, *[_REDACTED] * (safe != scenario)]
        suffix, text = "toml", "\n".join([*toml_text.comments(notes), "", toml_text.document(safe)])
    except TypeError:  # TOML has no null
        suffix, text = "json", _json(safe)
    _write(folder / (name := f"{safe['name']}.{suffix}"), text)
    return f"{FINDINGS}/{name}"


def forget_account(out: Path) -> None:
    """An earlier search's account and page must not stand for one that cannot start, or is killed."""
    if (out / ACCOUNT).is_file():
        (out / ACCOUNT).unlink()
        (out / PAGE).unlink(missing_ok=True)


def save_account(document: dict[str, Any], out: Path) -> None:
    _write(out / ACCOUNT, _json(document))


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _write(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
