"""A stand-in world on a real socket, which keeps every request exactly as it came."""

import json
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler


@dataclass(frozen=True)
class Received:
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytes

    def header(self, name):
        return next((value for key, value in self.headers if key.lower() == name.lower()), None)


class Exchange(BaseHTTPRequestHandler):
    """What `World.answer` is given: `reply` for an ordinary answer, and `wfile` and `connection` for any other."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, status=200, body=b"", headers=()):
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), [("Content-Type", "application/json"), *headers]
        self.send_response_only(status)
        for name, value in [*headers, ("Content-Length", str(len(body)))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def handle(self):
        self.server.connections += 1
        with suppress(ConnectionError):
            super().handle()

    def receive(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # Not `self.path`, which has lost a doubled slash at its start.
        self.received = Received(self.command, self.requestline.split(" ")[1], self.headers.items(), body)
        self.server.requests.append(self.received)
        self.server.answer(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = receive


class World(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests, self.connections = [], 0
        self.answer = lambda exchange: exchange.reply(200, {"ok": True})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def lines(self):
        return [f"{request.method} {request.target}" for request in self.requests]
