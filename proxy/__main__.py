"""A run's own sidecar, as `worlddoor.running.door` starts it: `python -m proxy SEAL [MANIFEST]`.

It prints one line of JSON, where it listens or why it cannot, and stops when its standard input closes.
"""

import json
import sys
from pathlib import Path

from proxy.runtime.server import Ready, serve
from proxy.setup import Options
from sealing.errors import UnavailableError, WorlddoorError


def _announce(ready: Ready) -> None:
    print(json.dumps({"url": ready.control_url, "folders": list(map(str, ready.database_folders))}), flush=True)


def main(seal: str, manifest: str | None = None) -> None:
    options = Options(Path(seal), evaluation=Path(manifest) if manifest else None, port=0, control_port=0, private=True)
    try:
        serve(options, _announce, lifeline=sys.stdin.fileno())
    except (WorlddoorError, OSError) as error:
        outage = any(isinstance(cause, UnavailableError | OSError) for cause in (error, error.__cause__))
        print(json.dumps({"error": str(error), "outage": outage}), flush=True)


main(*sys.argv[1:])
