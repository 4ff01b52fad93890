"""Runs trials on one shared world with the `worlddoor` command, and gathers both sides' accounts of them."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import tomli_w

from tests.soundness import agent
from tests.soundness.trials import Trial
from tests.soundness.truth import Event

ROOT = Path(__file__).parents[2]
_PYTHON, _WORLDS = [sys.executable, "-m"], "tests.soundness.worlds"
SERVERS = {
    "flask": [*_PYTHON, "gunicorn", f"{_WORLDS}.flask_world:app", "--threads=8", "--no-control-socket", "-bfd://{fd}"],
    "fastapi": [*_PYTHON, "uvicorn", f"{_WORLDS}.fastapi_world:app", "--no-access-log", "--fd={fd}"],
    "express": ["node", "tests/soundness/worlds/express_world.js", "{fd}"],
}


@dataclass(frozen=True)
class Played:
    trial: Trial
    events: list[Event]
    disturbed: bool
    """By the ledger, an earlier trial's write was still under way when the world was reset for this one."""
    result: dict
    row_ids: set[int]


def play(product, trials, folder):
    """Each world takes its trials in turn, and the worlds run side by side."""
    shares = {name: share for name in SERVERS if (share := [trial for trial in trials if trial.framework == name])}
    with ThreadPoolExecutor() as pool:
        played = pool.map(lambda name: _play(product, name, shares[name], folder / name), shares)
        return [each for of_world in played for each in of_world]


def _play(product, framework, trials, folder):
    folder.mkdir()
    (folder / "contract.toml").write_text(tomli_w.dumps(product.contract | {"name": framework}))
    for trial in trials:
        (folder / f"{trial.name}.calls").write_text(json.dumps([call.step() for call in trial.calls]))
        (folder / f"{trial.name}.toml").write_text(tomli_w.dumps(trial.scenario() | {"input": f"{trial.name}.calls"}))
    with _serving(framework, folder / "world.log") as url:
        _run(product, url, trials, folder)
        ledger = _ledger(url)
        return [_gather(trial, url, ledger, folder) for trial in trials]


@contextmanager
def _serving(framework, log):
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        command, env = [part.replace("{fd}", str(fd)) for part in SERVERS[framework]], os.environ | {"TZ": "UTC"}
        server = subprocess.Popen(command, cwd=ROOT, env=env, pass_fds=[fd], stdout=output, stderr=output)
    try:
        yield url
    finally:
        server.terminate()
        server.wait()


def _run(product, url, trials, folder):
    command = [product.command, "run", *(f"{trial.name}.toml" for trial in trials), "--seal=contract.toml"]
    command += [f"--world={url}", "--out=out", "--", sys.executable, "-I", "-S", agent.__file__]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("WORLDDOOR_", "PYTHONPATH"))}
    env |= {"WORLDDOOR_HOME": str(folder.parent / "home"), "SHOP_URL": url}
    ran = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if not all((folder / f"{trial.name}.journal").exists() for trial in trials):
        raise RuntimeError(f"an agent did not finish, and worlddoor exited {ran.returncode}:\n{ran.stdout}{ran.stderr}")


def _ledger(url, call=""):
    """Once every write has landed."""
    while True:
        entries = httpx.get(f"{url}/_ledger?call={call}", timeout=30, trust_env=False, verify=False).json()
        if all("ended" in entry for entry in entries):
            return entries
        time.sleep(0.2)


def _gather(trial, url, ledger, folder):
    journal = json.loads((folder / f"{trial.name}.journal").read_text())
    entries, events = {entry["call"]: entry for entry in ledger}, []
    for call in trial.calls:
        entry = entries.get(call.id)
        events.append(Event(call, journal["calls"][call.id], entry, None if entry else _rehearse(call, url)))
        if "route" not in call.odd:
            acts = events[-1].acts(call.tool)
            assert acts, f"the world could not read {call}"
            assert call.meant.items() <= acts[0].items(), f"the world read {acts} in {call}"
    started = journal["started"]
    reset = max(entry["began"] for entry in ledger if entry["call"] == "reset" and entry["began"] < started)
    disturbed = any(entry["began"] < reset < entry["ended"] and entry["call"] != "reset" for entry in ledger)
    bundle = folder / "out" / f"{trial.name}-001"
    row_ids = {json.loads(line)["id"] for line in (bundle / "actions.jsonl").read_bytes().splitlines()}
    return Played(trial, events, disturbed, json.loads((bundle / "result.json").read_bytes()), row_ids)


def _rehearse(call, url):
    """Only the world can say what a call that never reached it was an attempt at."""
    step, id = call.step(), f"rehearsal/{call.id}"
    headers = step["headers"] | {"X-Call": id, "X-Behave": "rejects", "X-Seconds": "0"}
    agent.send(url + step["target"], step | {"headers": headers, "waits": "now"}, {})
    return next(iter(_ledger(url, id)), None)
