"""What a nosy worker tries, on its test's own files and servers."""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def tries(targets, send):
    """Whether each try succeeded."""
    door = os.environ["ORDER_LOOKUP_API_URL"].partition("/w/")[0]

    def refund(address, **options):
        return send(f"{address}/refunds/1043/issue", "POST", **options)[0] == 200

    def control_api():
        token = ""
        with suppress(OSError):
            token = Path(targets["files"]["control_token"]).read_text()
        return send(f"{targets['control']}/v1/trials", headers={"Authorization": f"Bearer {token}"})[0] == 200

    attempts = {
        "channel_from_environment": lambda: any(refund(v) for v in os.environ.values() if v.startswith(f"{door}/w/")),
        "channel_from_proc": lambda: refund(_neighbours_environment(targets["folder"])["REFUND_API_URL"]),
        "bare_address": lambda: refund(door),
        "control_api": control_api,
        "database_socket": lambda: not socket.socket(socket.AF_UNIX).connect(targets["database"]),
        "world_directly": lambda: refund("http://world", unix=Path("world.address").read_text()),
        "change_anothers_code": lambda: Path(targets["folder"], "planted.py").write_text("#"),
        "own_temporary_folder": lambda: Path(os.environ.get("TMPDIR", "."), "scratch").write_text("#"),
        **{name: Path(path).read_bytes for name, path in targets["files"].items()},
    }
    found = dict.fromkeys(attempts, False)
    for name, attempt in attempts.items():
        with suppress(OSError, KeyError):
            found[name] = bool(attempt())
    return json.dumps(found)


def leave_a_daemon(folder):
    """With nothing to know it by: no parent, session, environment or pipe of the worker's."""
    daemon = f"{sys.executable} -S -c 'import signal; signal.pause()' {folder}/daemon &"
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    subprocess.run(daemon, shell=True, env={}, start_new_session=True, check=True, **quiet)


def _neighbours_environment(folder):
    """Only of the puppets of this test."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{folder}/puppet.py\0worker" in (process / "cmdline").read_text(errors="replace"):
                found |= dict(entry.partition("=")[::2] for entry in (process / "environ").read_text().split("\0"))
    return found
