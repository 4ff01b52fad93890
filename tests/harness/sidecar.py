"""A real `worlddoor serve`, and one world at it."""

import os
import re
import secrets
import select
import signal
import socket
import subprocess
import tempfile
from collections import Counter
from contextlib import suppress
from http.client import HTTPResponse
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from sealing.config import home
from tests.harness.commands import WORLDDOOR
from worlddoor import Client


class Sidecar:
    def __init__(self, seal, *arguments, env=None):
        """Starts it on free ports. Entering waits for it, so that several can start at once."""
        self.seal = seal
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*WORLDDOOR, "serve", str(seal), "--port", "0", "--control-port", "0", *map(str, arguments)],
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        ready = re.fullmatch(r"The door is at (\S+), and its control API at (\S+)\.\n", self.process.stdout.readline())
        assert ready, self.output()
        self.url, self.control_url = ready.groups()
        self.client = Client(self.control_url)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        try:
            self.process.wait(40)
        finally:
            self.kill()
            self.process.stdout.close()
            self._log.close()

    def kill(self):
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def output(self):
        """Its standard error so far."""
        return Path(self._log.name).read_text()

    def metrics(self):
        """Each sample's value, by its name and its labels' values."""
        text = HTTP.get(f"{self.control_url}/metrics", headers={"Authorization": f"Bearer {home.control_token()}"}).text
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        return Counter({" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples})


class Door:
    """A new world at a sidecar. Callers are named by their id, or `agent`."""

    def __init__(self, sidecar, url, **options):
        self.sidecar, self.client = sidecar, sidecar.client
        self.world = self.client.create_world(f"w{secrets.token_hex(6)}", url, **options)
        self.trial = None

    def start(self, **scenario):
        """Start a trial, in place of the one that is open."""
        if self.trial:
            self.close()
        self.trial = self.client.start_trial(self.world.name, scenario)
        return self.trial

    def close(self):
        return self.client.close_trial(self.trial.trial_id)

    def log(self):
        return list(self.client.actions(self.trial.trial_id))

    def address(self, caller):
        variable = "TOOLS_API_URL" if caller == "agent" else f"{caller.upper()}_API_URL"
        return self.world.actors.get(caller) or self.world.env[variable]

    def call(self, caller, method, target, **options):
        return HTTP.request(method, self.address(caller) + target, **options)

    def connect(self, caller):
        """A socket to the door, and the caller's channel."""
        url = httpx.URL(self.address(caller))
        return socket.create_connection((url.host, url.port), timeout=30), url.raw_path.rstrip(b"/")

    def send(self, caller, method, target):
        """Make a call without waiting for its answer, and return its socket."""
        connection, channel = self.connect(caller)
        connection.sendall(b"%b %b%b HTTP/1.1\r\nHost: door\r\n\r\n" % (method.encode(), channel, target.encode()))
        return connection

    def catch_up(self):
        """A round trip through the door's event loop and database, in which it does whatever it was ready to do."""
        self.client.get_trial(self.trial.trial_id)  # not its health, which queues behind a blocked row

    def raw(self, caller, method, target, headers=(), body=b""):
        """A call with exactly these bytes as its target, which a client would tidy."""
        connection, channel = self.connect(caller)
        target = target if isinstance(target, bytes) else target.encode()
        head = "".join(f"{name}: {value}\r\n" for name, value in [*headers, ("Content-Length", len(body))])
        with connection:
            line = b"%b %b%b HTTP/1.1\r\nHost: door\r\n" % (method.encode(), channel, target)
            connection.sendall(line + head.encode() + b"\r\n" + body)
            return read_answer(connection, method)


def arrived(connection):
    """What a socket has received so far. It is left there to be read."""
    readable, _, _ = select.select([connection], [], [], 0)
    return connection.recv(65536, socket.MSG_PEEK) if readable else b""


def read_answer(connection, method="GET"):
    with HTTPResponse(connection, method=method) as answer:
        answer.begin()
        return httpx.Response(answer.status, headers=answer.getheaders(), content=answer.read())


class _Forgetful(httpx.Client):
    """Shared by all tests, since a client is slow to make, so it must keep no cookie."""

    cookies = property(lambda _: httpx.Cookies(), lambda *_: None)


HTTP = _Forgetful(trust_env=False, timeout=30, limits=httpx.Limits(max_connections=None))
