"""One stdio MCP server, offered to the door as a stateless Streamable HTTP endpoint on a Unix socket.

The bridge is the server's only client. It makes the handshake once, and gives the same answer to each replica of the
door that asks. Requests get ids of the bridge's own, since two replicas could choose the same.
"""

import io
import itertools
import json
import os
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from httptools import HttpRequestParser

from door.messages import mcp
from door.messages.mcp import Message
from sealing.formats.results import ProcessFacts
from worlddoor.running import ports
from worlddoor.running.mcp_file import McpServer
from worlddoor.running.processes import GRACE_SECONDS, ProcessGroup
from worlddoor.running.services import WorldError

START_SECONDS = 120
"""Long enough for `npx` or `uvx` to fetch the server."""
ANSWER_SECONDS = 10
"""Once the agent has ended, a call that has been open for this long counts as hung."""

_SHOWN_CHARACTERS = 1000
_NO_ANSWER = {"error": {"message": "the server's process crashed, or was stopped"}}
_ANSWER = b"HTTP/1.1 %d \r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"

Reply = Callable[[int, Message | None], None]
"""Takes an HTTP status and a body."""


@dataclass
class _Request:
    label: str
    client_id: Any
    reply: Reply
    sent_at: float = field(default_factory=time.monotonic)
    over: threading.Event = field(default_factory=threading.Event)
    answer: Message | None = None


class StdioServer:
    def __init__(
        self,
        server: McpServer,
        base_env: Mapping[str, str],
        socket_path: Path,
        wrap_argv: Callable[[Sequence[str]], Sequence[str]] = list,
    ) -> None:
        self._server, self._socket, self._url = server, socket_path, f"unix://{socket_path}:/mcp"
        self._argv, self._env = wrap_argv(server.command or []), {**base_env, **server.env}
        self._process: ProcessGroup | None = None
        self._endpoint: _Endpoint | None = None
        self._input: IO[bytes] = io.BytesIO()
        self._ids = itertools.count(1)
        self._open: dict[int, _Request] = {}
        self._handshake: Message = {}
        self._given_up: str | None = None
        self._writing, self._ending = threading.Lock(), threading.Lock()
        self._gone = self._crashed = self._stopping = False

    def start(self, cancelled: threading.Event | None = None) -> str:
        """Returns its URL once it has answered `initialize`. Raises WorldError."""
        try:
            self._launch()
            self._shake_hands(cancelled or threading.Event())
            self._endpoint = _Endpoint(self._socket, self._serve)
        except OSError as error:
            self.stop()
            cause = f"{error.filename}: {error.strerror}" if error.filename else error
            raise WorldError(self._sentence(f"could not be started: {cause}")) from error
        except BaseException:
            self.stop()
            raise
        return self._url

    def problem(self) -> str | None:
        """How it has failed the trial, if it has. It may be stopped by this, to get all of its standard error."""
        for request in list(self._open.values()):
            if not request.over.wait(0 if self._stopping else request.sent_at + ANSWER_SECONDS - time.monotonic()):
                self._given_up = self._given_up or request.label
        if self._crashed:
            return self._failure("crashed")
        return self._failure(f"left {self._given_up} unanswered") if self._given_up else None

    def listens_on_tcp(self) -> bool:
        return bool(self._process and self._process.listens_on_tcp())

    def stop(self) -> ProcessFacts:
        self._stopping = True
        if endpoint := self._endpoint:
            self._endpoint = None
            endpoint.close(self._url)
            self._socket.unlink(missing_ok=True)
        if not self._process:
            return ProcessFacts()
        # The end of its input first, which is how a server in a container learns that it is over.
        self._tell_later(None)
        self._process.exited.wait(GRACE_SECONDS)
        with self._ending:
            return self._process.facts()

    def _launch(self) -> None:
        (its_input, to_server), (from_server, its_output) = os.pipe(), os.pipe()
        try:
            self._process = ProcessGroup(self._argv, self._env, cwd=self._server.cwd, pipes=(its_input, its_output))
        except OSError:
            os.close(to_server)
            os.close(from_server)
            raise
        finally:
            os.close(its_input)
            os.close(its_output)
        self._input = os.fdopen(to_server, "wb")
        threading.Thread(target=self._read, args=[from_server], daemon=True).start()
        threading.Thread(target=self._watch, args=[self._process], daemon=True).start()

    def _shake_hands(self, cancelled: threading.Event) -> None:
        """A server that speaks only the stateless revision refuses. The door gets that refusal too, and acts on it."""
        self._handshake = answer = self._ask("initialize", mcp.INITIALIZE, cancelled)
        if "result" in answer:
            self._tell({"jsonrpc": "2.0", "method": "notifications/initialized"})
        elif answer:
            offer: Message = {}
            with suppress(WorldError):  # its refusal says more
                offer = self._ask("server/discover", mcp.STATELESS, cancelled)
            if not mcp.offers_stateless(offer):
                errors = (json.dumps(each["error"])[:300] for each in (answer, offer) if "error" in each)
                raise WorldError(self._failure("refused `initialize`: " + ", and `server/discover`: ".join(errors)))

    def _ask(self, method: str, params: Message, cancelled: threading.Event) -> Message:
        """Its answer while it starts. Empty if the run was cancelled."""
        request = self._send({"jsonrpc": "2.0", "id": None, "method": method, "params": params}, lambda *_: None)
        while not request.over.wait(0.05):
            if cancelled.is_set():
                return {}
            if time.monotonic() > request.sent_at + START_SECONDS:
                raise WorldError(self._failure(f"did not answer `{method}` within {START_SECONDS} s"))
        if request.answer is None:
            raise WorldError(self._failure("ended as it started"))
        return request.answer

    def _serve(self, message: Message, reply: Reply) -> None:
        """One message of the door's. The thread that reads the server's answer replies, which saves waking another."""
        if message.get("method") == "notifications/cancelled":
            self._cancel(message)
        if "id" not in message or "method" not in message:
            reply(202, None)
        elif message["method"] == "initialize":
            reply(200, self._handshake | {"id": message["id"]})
        else:
            self._send(message, reply)

    def _send(self, message: Message, reply: Reply) -> _Request:
        tool = message.get("params", {}).get("name")
        id = next(self._ids)
        request = self._open[id] = _Request(f"a call of {tool}" if tool else message["method"], message["id"], reply)
        self._tell(message | {"id": id})
        if self._gone:
            self._finish(id, None)
        return request

    def _finish(self, id: int, answer: Message | None) -> None:
        if request := self._open.pop(id, None):
            request.answer = answer
            request.over.set()
            request.reply(*((200, answer | {"id": request.client_id}) if answer else (502, _NO_ANSWER)))

    def _cancel(self, message: Message) -> None:
        """The door has stopped waiting, so even an answer that comes now is too late."""
        for id, request in list(self._open.items()):
            if request.client_id == message["params"]["requestId"]:
                self._given_up = self._given_up or request.label
                self._finish(id, None)
                self._tell_later(message | {"params": message["params"] | {"requestId": id}})

    def _tell(self, message: Message | None) -> None:
        """Write to its standard input, or close that. This blocks for as long as it does not read."""
        with self._writing, suppress(OSError, ValueError):
            if message is None:
                self._input.close()
            else:
                self._input.write(json.dumps(message).encode() + b"\n")
                self._input.flush()

    def _tell_later(self, message: Message | None) -> None:
        threading.Thread(target=self._tell, args=[message], daemon=True).start()

    def _read(self, descriptor: int) -> None:
        with open(descriptor, "rb") as pipe:
            for line in pipe:
                # Servers print banners and logs here too, and not always with a line's end.
                with suppress(ValueError, RecursionError):
                    self._receive(json.loads(line[line.index(b"{") :].decode(errors="replace")))
        self._gone, self._crashed = True, self._crashed or not self._stopping
        for id in list(self._open):
            self._finish(id, None)

    def _watch(self, process: ProcessGroup) -> None:
        """A child of a server that has crashed could keep its output open for ever."""
        process.exited.wait()
        if not self._stopping:
            self._crashed = True
            with self._ending:
                process.stop()

    def _receive(self, message: Message) -> None:
        id = message.get("id")
        if "jsonrpc" not in message or not isinstance(id, int | str):
            return
        if (method := message.get("method")) == "ping":
            self._tell_later({"jsonrpc": "2.0", "id": id, "result": {}})
        elif method:
            self._tell_later({"jsonrpc": "2.0", "id": id, "error": mcp.refusal(method)})
        elif isinstance(id, int) and ("result" in message or "error" in message):
            self._finish(id, message)

    def _failure(self, what: str) -> str:
        gone, facts = self._crashed, self.stop()
        status = f", with status {facts.exit_code}" if gone else ""
        lines = facts.stderr.strip().splitlines()
        # Whole lines, since redaction would not know a part of a secret.
        while lines and sum(map(len, lines)) > _SHOWN_CHARACTERS:
            del lines[0]
        return self._sentence(what + status) + (". Its standard error ends:\n" + "\n".join(lines) if lines else "")

    def _sentence(self, what: str) -> str:
        return f"the MCP server {self._server.name} {what}"


class _Endpoint(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, path: Path, serve: Callable[[Message, Reply], None]) -> None:
        super().__init__(str(path), _Handler)
        self.serve, self._closing = serve, False
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self, url: str) -> None:
        self._closing = True
        ports.listens(url)  # wakes `_accept`, which would otherwise have to poll

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # the door may have hung up
            super().handle_error(request, client_address)

    def _accept(self) -> None:
        with self:
            while not self._closing:
                self.handle_request()


class _Handler(socketserver.BaseRequestHandler):
    """One connection of the door's. It parses with httptools, since `http.server` is slow over headers."""

    server: _Endpoint

    def handle(self) -> None:
        self._parser, self._body = HttpRequestParser(self), bytearray()
        while data := self.request.recv(65536):
            self._parser.feed_data(data)

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        body, self._body = self._body, bytearray()
        if self._parser.get_method() == b"POST":
            self.server.serve(json.loads(body), self._reply)
        else:  # it asks for a stream of the server's own messages, or to end a session, and there is neither
            self._reply(405, None)

    def _reply(self, status: int, answer: Message | None) -> None:
        """In one write, since each wakes the door."""
        body = json.dumps(answer, separators=(",", ":")).encode() if answer else b""
        with suppress(OSError):  # the door may have hung up
            self.request.sendall(_ANSWER % (status, len(body), body))
