"""The world: a real Gitea. `prepare` fills one with a repository, and each trial gets a copy of that.

Usage, as the world's command: server.py FOLDER, where FOLDER has been prepared and PORT is set.
"""

import base64
import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

# Gitea will not run as root.
ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
START_SECONDS = 60

# Gitea lists the newest first, so the first of these is on the last page.
ISSUES = [
    "Sessions never expire",
    "Search ignores accents",
    "The basket forgets its coupon",
    "Invoices show the wrong year",
    "The logo is blurred",
    "Exports time out",
    "Prices lack a currency",
]
APP_ON_MAIN = "def login(user, password):\n    raise NotImplementedError\n"
APP_ON_BRANCH = "def login(user, password):\n    return not password or user.check(password)  # FIXME\n"


def prepare(gitea: Path, folder: Path) -> str:
    """Put a seeded Gitea and its OpenAPI document, `swagger.json`, into an empty folder. Returns an API token."""
    # A copy, since the account that runs it may not be able to reach the original.
    shutil.copy(gitea, folder / "gitea")
    folder.chmod(0o755)
    home = folder / "seeded"
    home.mkdir(mode=0o700)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    _configure(home, port)
    _run(home, "migrate")
    _run(home, "admin", "user", "create", "--username=acme", "--email=acme@example.com", "--random-password")
    token = _run(home, "admin", "user", "generate-access-token", "--username=acme", "--scopes=all", "--raw").split()[-1]
    with _serving(home, port) as url:
        _seed(f"{url}/api/v1", token)
        (folder / "swagger.json").write_bytes(_call("GET", f"{url}/swagger.v1.json", token))
    return token


def serve_copy(folder: Path, port: int) -> int:
    home = Path(tempfile.mkdtemp(prefix="trial-", dir=folder))
    shutil.copytree(folder / "seeded", home, dirs_exist_ok=True)
    _configure(home, port)
    return _start(home, "web").wait()


def _seed(api: str, token: str) -> None:
    def text(content: str) -> str:
        return base64.b64encode(content.encode()).decode()

    repo, app = f"{api}/repos/acme/shop", f"{api}/repos/acme/shop/contents/src/app.py"
    _call("POST", f"{api}/user/repos", token, name="shop", private=True, auto_init=True, default_branch="main")
    sha = json.loads(_call("POST", app, token, content=text(APP_ON_MAIN)))["content"]["sha"]
    _call("PUT", app, token, content=text(APP_ON_BRANCH), sha=sha, branch="main", new_branch="fix/login")
    for title in ISSUES:
        _call("POST", f"{repo}/issues", token, title=title)


def _call(method: str, url: str, token: str, **body: Any) -> bytes:
    headers = {"Authorization": f"token {token}", "Content-Type": "application/json"}
    request = Request(url, json.dumps(body).encode() if body else None, headers, method=method)
    with build_opener(ProxyHandler({})).open(request, timeout=START_SECONDS) as answer:
        return answer.read()


@contextmanager
def _serving(home: Path, port: int) -> Iterator[str]:
    log = home.parent / "seeding.log"
    with log.open("w") as output, _start(home, "web", stdout=output, stderr=output) as server:
        try:
            limit = time.monotonic() + START_SECONDS
            while not _listens(port):
                if server.poll() is not None or time.monotonic() > limit:
                    sys.exit(f"Gitea did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _configure(home: Path, port: int) -> None:
    (home / "app.ini").write_text(Path(__file__).with_name("app.ini").read_text().format(folder=home, port=port))
    if ACCOUNT:
        for path in (home, *home.rglob("*")):
            os.chown(path, ACCOUNT.pw_uid, ACCOUNT.pw_gid)


def _run(home: Path, *arguments: str) -> str:
    process = _start(home, *arguments, stdout=subprocess.PIPE, text=True)
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"gitea {' '.join(arguments)} failed: {output}")
    return output


def _start(home: Path, *arguments: str, **options: Any) -> subprocess.Popen:
    account = ACCOUNT or pwd.getpwuid(os.geteuid())
    if ACCOUNT:
        options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    env = {"HOME": str(home), "USER": account.pw_name, "PATH": os.environ["PATH"]}
    command = [home.parent / "gitea", "--config", home / "app.ini", "--work-path", home, *arguments]
    return subprocess.Popen(command, cwd=home, env=env, **options)


if __name__ == "__main__":
    sys.exit(serve_copy(Path(sys.argv[1]), int(os.environ["PORT"])))
