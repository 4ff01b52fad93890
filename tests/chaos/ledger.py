"""The HTTP service of a round. It keeps its own ledger of what it received, and misbehaves when told to."""

import json
import socket
import struct
import threading
import time

from tests.harness.world import World


def traceparent(number):
    """A call's number goes in this header, since a safe retry must have the same arguments."""
    return f"00-{number:032x}-{1:016x}-01"


def call_id(traceparent):
    return int(traceparent.split("-")[1], 16)


def rejects(number):
    """Whether the world leaves this call undone."""
    return number % 11 == 0


def approves(number):
    return number % 5 != 0


class Ledger(World):
    def __init__(self):
        super().__init__()
        self.answer = self._answer
        self.delay = 0.0
        self.resetting = False
        self.awake = threading.Event()
        self.awake.set()

    @property
    def received(self):
        return [call_id(request.header("traceparent")) for request in self.requests]

    def _answer(self, exchange):
        number = call_id(exchange.received.header("traceparent"))
        body = {"approved": approves(number)} if exchange.received.target == "/ask_manager" else {"ok": True}
        self.awake.wait(30)
        time.sleep(self.delay + number % 7 / 1000)
        if self.resetting and number % 2:
            _reset(exchange)
        elif rejects(number):
            exchange.reply(404, body)
        elif number % 3:
            exchange.reply(200, body)
        else:
            self._stream(exchange, json.dumps(body).encode())

    def _stream(self, exchange, body):
        """The door passes on the start of such an answer before its row is settled."""
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n")
        time.sleep(self.delay + 0.005)
        if self.resetting:
            _reset(exchange)
        else:
            exchange.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(body) - 1, body[1:]))


def _reset(exchange):
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    exchange.close_connection = True
    exchange.rfile.close()
    exchange.connection.close()
