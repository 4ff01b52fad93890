"""An MCP server that misbehaves on request, written without the SDK. Run as a script, it speaks stdio."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCRIPT = [sys.executable, "-I", __file__]
_ANY = {"type": "object"}
TOOLS = [
    {"name": "answer", "description": "Gives back `result` or `error`.", "inputSchema": _ANY, "x-own": None},
    {"name": "look", "inputSchema": _ANY, "annotations": {"readOnlyHint": True}},
    *({"name": name, "inputSchema": _ANY} for name in ("ask", "crash", "hang")),
]


def answer(message, tools, ask):
    """The answer's `result` or `error`, or None for no answer. `ask` puts a request to the client."""
    params = message.get("params", {})
    if message["method"] == "server/discover":
        return {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}
    if message["method"] == "initialize":
        info = {"name": "test", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    if message["method"] == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 2)} if start + 2 < len(tools) else {}
        return {"result": {"tools": tools[start : start + 2], **more}}
    name, arguments = params["name"], params["arguments"]
    if name in ("answer", "look"):
        return arguments or {"result": {"content": []}}
    if name == "ask":
        return {"result": {"content": [], "heard": ask({"jsonrpc": "2.0", "id": "q", "method": arguments["method"]})}}
    return None if name in ("crash", "hang") else {"error": {"code": -32602, "message": f"no tool {name}"}}


class HttpServer(ThreadingHTTPServer):
    """Has sessions, and answers with an event stream if `events` is set. `seen` has each (path, headers, body).

    With `stateless` set, it has none, and answers 400 to each message that is not of that revision.
    """

    stateless = False
    answer_status = 200

    def __init__(self, *, events=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.events, self.tools, self.seen, self.sessions, self.status = events, list(TOOLS), [], set(), None
        self.replies, self.replied, self.ended = [], threading.Semaphore(0), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()

    def messages(self, method):
        return [body for _, _, body in self.seen if body and body.get("method") == method]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._head(405)

    def do_DELETE(self):
        self.server.sessions.discard(self.headers["mcp-session-id"])
        self._head(200)

    def do_POST(self):
        server, message = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.seen.append((self.path, self.headers, message))
        session = self.headers["mcp-session-id"]
        if server.stateless and self.headers["mcp-protocol-version"] != "2026-07-28":
            return self._head(400)
        if server.stateless or (message.get("method") == "initialize" and not server.status):
            server.sessions.add(session := os.urandom(4).hex())
        if server.status or session not in server.sessions:
            return self._head(server.status or 404, {"Location": "/mcp/"})
        if "method" not in message:
            server.replies.append(message)
            server.replied.release()
        if "method" not in message or "id" not in message:
            return self._head(202)
        kind = "text/event-stream" if server.events else "application/json"
        self._head(server.answer_status, {"Content-Type": kind, "Mcp-Session-Id": session, "Set-Cookie": "a=b"})
        if body := answer(message, server.tools, self._ask):
            self._write({"jsonrpc": "2.0", "id": message["id"], **body})
        elif message["params"]["name"] == "hang":
            server.ended.wait()

    def _ask(self, request):
        self._write(request)
        self.server.replied.acquire()
        return self.server.replies.pop()

    def _write(self, message):
        text = json.dumps(message)
        self.wfile.write((f"event: message\ndata: {text}\n\n" if self.server.events else text).encode())

    def _head(self, status, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def _speak_stdio():
    def ask(request):
        print(json.dumps(request), flush=True)
        return json.loads(sys.stdin.readline())

    child = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL)
    print(f"child {child.pid} in {os.getcwd()} with {os.environ.get('GREETING')}", file=sys.stderr, flush=True)  # noqa: PTH109
    print('Welcome!\n{"level": "info", "id": 1}\n[1]\nStarting... ', end="")
    while line := sys.stdin.readline():
        message = json.loads(line)
        print("got", message["method"], file=sys.stderr, flush=True)
        if message.get("params", {}).get("name") == "crash":
            sys.exit("out of cheese")
        if "id" in message and (body := answer(message, json.loads(os.environ.get("TOOLS", "0")) or TOOLS, ask)):
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)


if __name__ == "__main__":
    _speak_stdio()
