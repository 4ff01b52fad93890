"""Free ports for children, and the wait for one to listen."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sealing.config.addresses import Address
from worlddoor.running.processes import ProcessGroup, last_lines

START_SECONDS = 30

_promised: set[int] = set()
_promising = threading.Lock()


@contextmanager
def free_port() -> Iterator[int]:
    """The kernel may name a port again before its child has taken it, so the ones handed out are remembered."""
    with _promising:
        while True:
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                if (port := probe.getsockname()[1]) not in _promised:
                    break
        _promised.add(port)
    try:
        yield port
    finally:
        _promised.discard(port)


def listens(url: str) -> bool:
    address = Address.parse(url)
    with suppress(OSError):
        if address.socket:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(address.socket)
        else:
            socket.create_connection((address.host, address.port), timeout=5).close()
        return True
    return False


def await_listener(url: str, process: ProcessGroup, cancelled: threading.Event) -> str | None:
    """Wait for a child to listen. Returns why it did not, unless the run was cancelled meanwhile."""
    limit = time.monotonic() + START_SECONDS
    while not listens(url) and not cancelled.is_set():
        if process.exited.wait(0.01):
            facts = process.facts()
            return f"ended with status {facts.exit_code} before it listened{last_lines(facts.stderr)}"
        if time.monotonic() > limit:
            return f"did not listen at {url} within {START_SECONDS} s"
    return None
