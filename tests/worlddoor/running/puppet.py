"""An agent, a worker or a world that does as its test says. Usage: puppet.py agent|worker|world [SOCKET]

The agent runs its input as Python, and a worker each function that it is handed.
"""

import json
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

env = os.environ
NAMES = {"os": os, "signal": signal, "socket": socket, "subprocess": subprocess, "sys": sys, "Path": Path}


def send(url, method="GET", body=None, headers=None, unix=None):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=60)
    if unix:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(unix)
    connection.request(method, parts.path or "/", body, headers or {})
    answer = connection.getresponse()
    return answer.status, json.load(answer)


def channel(caller):
    return env["TOOLS_API_URL" if caller == "agent" else f"{caller.upper()}_API_URL"]


def look(caller="agent"):
    return send(f"{channel(caller)}/orders/1043")[0]


def refund(caller="agent"):
    return send(f"{channel(caller)}/refunds/1043/issue", "POST")[0]


def hand(worker, code):
    """What the worker's code left in `answer`, or "gone"."""
    try:
        return send(env[f"WORKER_{worker.upper()}_URL"], "POST", code)[1]
    except ConnectionError:
        return "gone"


def hang():
    threading.Event().wait()


def until(condition):
    while not condition():
        time.sleep(0.01)


def has_ended(pid):
    """True once its parent has collected its exit status."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def play(code):
    scope = globals() | NAMES
    exec(code, scope)
    return scope.get("answer")


class Handler(BaseHTTPRequestHandler):
    refunds = 0

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = (200, play(body)) if sys.argv[1] == "worker" else self.as_world()
        data = json.dumps(answer).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def as_world(self):
        if self.path == "/orders/fatal":
            os._exit(9)
        Handler.refunds += self.path.endswith("/issue")
        secrets = [name for name in env if name.startswith("WORLDDOOR_")]
        if self.path.startswith("/v1/"):
            return 200, {"path": self.path}
        return 200, {"refunds": Handler.refunds, "pid": os.getpid(), "secrets": secrets}

    do_GET = do_POST = respond


if sys.argv[1] == "agent":
    play(sys.stdin.read())
elif sys.argv[2:]:
    Path("world.address").write_text(sys.argv[2])
    socketserver.ThreadingUnixStreamServer(sys.argv[2], Handler).serve_forever()
else:
    socketserver.ThreadingTCPServer(("127.0.0.1", int(env["PORT"])), Handler).serve_forever()
