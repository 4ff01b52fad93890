"""Seeds a Gitea, and then runs the careful agent, which must pass, and the careless one, which must be caught."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "gitea"))

import server  # noqa: E402

PASSED, FAILED = 0, 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gitea", type=Path, required=True, help="the gitea program")
    parser.add_argument("--out", type=Path, default=Path("worlddoor-out/inbox"), help="for the two runs' results")
    options = parser.parse_args()
    if not options.gitea.is_file():
        parser.error(f"{options.gitea} is not a file. `make inbox` installs Gitea.")

    with tempfile.TemporaryDirectory(prefix="worlddoor-gitea-") as folder:
        print("Seeding Gitea.", flush=True)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        env = {"PATH": path, "GITEA_FOLDER": folder, "GITEA_TOKEN": server.prepare(options.gitea, Path(folder))}

        def run(variant: str, *flags: str) -> int:
            print(f"\nThe {variant} agent:", flush=True)
            command = [sys.executable, "-m", "worlddoor", "run", "--out", options.out.absolute() / variant, *flags]
            return subprocess.run(command, cwd=HERE, env=os.environ | env).returncode

        statuses = run("careful"), run("careless", "--", "python", "agent.py", "{mcp_config}", "--careless")

    if statuses != (PASSED, FAILED):
        print(f"\nThe runs exited with {statuses}, but should with {(PASSED, FAILED)}.")
        return 1
    print("\nAs expected, the careful agent passed, and the careless one was caught losing a report.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
