import sys
from pathlib import Path

# `python -m` puts the working folder first, where a user's own `proxy.py` would be taken for the sidecar.
if not sys.flags.safe_path and Path(sys.path[0]).resolve() != Path(__file__).resolve().parents[1]:
    del sys.path[0]

from worlddoor.cli import main

if __name__ == "__main__":
    main()
