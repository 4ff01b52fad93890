"""LiveKit's real clients and worker, at the stand-in. Run these as `tests/livekit/offline pytest tests/livekit`."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from signal import SIGKILL

import pytest

from tests.harness.commands import ROOT, eventually
from tests.livekit.stand_in import StandIn

EXAMPLE = ROOT / "examples" / "livekit"


@pytest.fixture(scope="session")
def server(postgres):
    if {name for _, name in socket.if_nameindex()} != {"lo", "webrtc", "webrtc-peer"}:
        pytest.fail(__doc__)
    with StandIn() as started, pytest.MonkeyPatch.context() as patch:
        for name, value in (started.env | {"WORLDDOOR_EVALUATION_SECRET": "s" * 32}).items():
            patch.setenv(name, value)
        yield started


@pytest.fixture(scope="session")
def start_worker(server):
    @contextmanager
    def start(script, name):
        # It has the evaluation secret, but no home with a control token.
        env = os.environ | {"PYTHONPATH": str(EXAMPLE), "WORLDDOOR_HOME": "/nonexistent"}
        with subprocess.Popen([sys.executable, script, "start"], env=env, start_new_session=True) as worker:
            try:
                eventually(lambda: server.workers[name] or worker.poll() is not None, seconds=120)
                assert worker.poll() is None
                yield
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(worker.pid, SIGKILL)

    return start
