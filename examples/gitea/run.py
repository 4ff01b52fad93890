"""Runs the example: the careful agent, which must pass, and the careless one, which must be caught."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import server

HERE = Path(__file__).resolve().parent
CONTRACT = HERE / "contract.toml"
IMPORT = [
    *("--keep-base-path", "--slash-in", "filepath", "--slash-in", "branch"),
    *("--include", "/repos/*/{repo}", "--include", "/repos/*/issues", "--include", "/repos/issues/search"),
    *("--include", "/repos/*/contents/*", "--include", "/repos/*/branches/*"),
    *("--exclude", "method:PUT", "--exclude", "method:PATCH", "--exclude", "method:DELETE"),
]
PASSED, FAILED = 0, 1


def worlddoor(*arguments: object, check: bool = False) -> int:
    return subprocess.run([sys.executable, "-m", "worlddoor", *map(str, arguments)], check=check).returncode


def import_contract(document: Path) -> None:
    worlddoor("init", "--openapi", document, *IMPORT, "--force", "-o", CONTRACT, check=True)
    tools = CONTRACT.read_text("utf-8").partition("# [workers.")[0]
    CONTRACT.write_text(tools + (HERE / "workers.toml").read_text("utf-8"), "utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gitea", type=Path, required=True, help="the gitea program")
    parser.add_argument("--python", type=Path, required=True, help="a Python with requirements.txt installed")
    parser.add_argument("--out", type=Path, default=Path("worlddoor-out/gitea"), help="for the two runs' results")
    parser.add_argument("--import", dest="again", action="store_true", help="import contract.toml again first")
    options = parser.parse_args()
    if missing := [path for path in (options.gitea, options.python) if not path.is_file()]:
        parser.error(f"{missing[0]} is not a file. `make gitea` installs both programs.")

    with tempfile.TemporaryDirectory(prefix="worlddoor-gitea-") as name:
        folder = Path(name)
        print("Seeding Gitea.", flush=True)
        token = server.prepare(options.gitea, folder)
        if options.again:
            import_contract(folder / "swagger.json")
        worlddoor("seal", CONTRACT, "-o", folder / "seal", "--openapi", folder / "swagger.json", check=True)

        def run(variant: str, scenarios: Path, *flags: str) -> int:
            print(f"\nThe {variant} agent:", flush=True)
            return worlddoor(
                *("run", scenarios, "--seal", folder / "seal", "--out", options.out / variant, "--jobs", 2),
                *("--world-command", shlex.join([sys.executable, str(HERE / "server.py"), name])),
                *("--world-header", f"Authorization: token {token}"),
                *("--", options.python.absolute(), HERE / "agent.py", *flags),
            )

        careful = run("careful", HERE / "scenarios")
        careless = run("careless", HERE / "scenarios" / "answer_is_lost.toml", "--careless")

    if (careful, careless) != (PASSED, FAILED):
        print(f"\nThe runs exited with {careful} and {careless}, but should with {PASSED} and {FAILED}.")
        return 1
    print("\nAs expected, the careful agent passed, and the careless one was caught filing an issue twice.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
