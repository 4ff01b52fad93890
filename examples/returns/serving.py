"""JSON over HTTP from the standard library, for the ledger and for workers that run as processes."""

import json
import os
import socketserver
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any


def serve(answer: Callable[[str, str, dict[str, Any]], tuple[int, Any]], socket: str | None = None) -> None:
    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            status, content = answer(self.command, self.path.partition("?")[0], body)
            data = json.dumps(content).encode()
            self.send_response_only(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = respond

    socketserver.TCPServer.allow_reuse_address = True
    if socket:
        socketserver.ThreadingUnixStreamServer(socket, Handler).serve_forever()
    else:
        address = os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", 9100))
        socketserver.ThreadingTCPServer(address, Handler).serve_forever()
