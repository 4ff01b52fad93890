"""Real frameworks on real servers, each mounted at /shop, and a sidecar for them."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.commands import eventually
from tests.harness.sidecar import Door, Sidecar
from worlddoor.running import ports

HERE = Path(__file__).parent
BASE = "/shop"
_GUNICORN = [sys.executable, "-m", "gunicorn", "--bind", "127.0.0.1:{port}", "--env", f"SCRIPT_NAME={BASE}"]
COMMANDS = {
    "flask": [*_GUNICORN, "on_flask:app"],
    "django": [*_GUNICORN, "on_django:app"],
    "express": ["node", "on_express.js", "{port}", BASE],
}


@pytest.fixture(scope="module", params=COMMANDS)
def service(request, tmp_path_factory):
    """The URL of a running world."""
    log = tmp_path_factory.mktemp("service") / "output"
    with ports.free_port() as port, log.open("w") as output:
        command = [word.replace("{port}", str(port)) for word in COMMANDS[request.param]]
        with subprocess.Popen(command, cwd=HERE / "worlds", stdout=output, stderr=output) as process:
            try:
                eventually(lambda: process.poll() is not None or ports.listens(f"http://127.0.0.1:{port}"))
                assert process.poll() is None, log.read_text()
                yield f"http://127.0.0.1:{port}{BASE}"
            finally:
                process.terminate()


@pytest.fixture(scope="session")
def notes_sidecar(postgres):
    with Sidecar(HERE / "contract.toml") as started:
        yield started


@pytest.fixture
def notes(notes_sidecar, service):
    """`service` behind the door, with a trial open."""
    door = Door(notes_sidecar, service)
    door.start()
    yield door
    door.client.delete_world(door.world.name)
