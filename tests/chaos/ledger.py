"""The world of a round. It keeps its own ledger of what it received, and misbehaves when told to."""

import socket
import struct
import threading
import time

from tests.harness.world import World


def call_id(target):
    return int(target.rpartition("call=")[2])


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
        return [call_id(request.target) for request in self.requests]

    def _answer(self, exchange):
        number = call_id(exchange.received.target)
        self.awake.wait(30)
        time.sleep(self.delay + number % 7 / 1000)
        if self.resetting and number % 2:
            _reset(exchange)
        elif number % 3:
            exchange.reply(404 if number % 11 == 0 else 200, {"call": number})
        else:
            self._stream(exchange)

    def _stream(self, exchange):
        """The door passes on the start of such an answer before its row is settled."""
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n[\r\n")
        time.sleep(self.delay + 0.005)
        if self.resetting:
            _reset(exchange)
        else:
            exchange.wfile.write(b"1\r\n]\r\n0\r\n\r\n")


def _reset(exchange):
    exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    exchange.close_connection = True
    exchange.rfile.close()
    exchange.connection.close()
