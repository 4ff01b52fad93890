"""The reset and the snapshot of the service `files`, whose state is the trial's own folder."""

import json
import os
import sys
from pathlib import Path

FOLDER = Path(os.environ["TRIAL_SERVICE_DIR"])


def reset() -> None:
    """The scenario's fixture has the text of each report."""
    fixture = json.loads(sys.stdin.read() or "{}")
    for name in ("inbox", "filed"):
        (FOLDER / name).mkdir()
    for name, text in fixture.get("inbox", {}).items():
        (FOLDER / "inbox" / name).write_text(text, "utf-8")


def snapshot() -> None:
    print(json.dumps({folder.name: sorted(file.name for file in folder.iterdir()) for folder in FOLDER.iterdir()}))


if __name__ == "__main__":
    {"reset": reset, "snapshot": snapshot}[sys.argv[1]]()
