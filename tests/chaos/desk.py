"""The MCP server of a rig, on the official SDK. It is a process of its own, so that it can be killed and frozen."""

import asyncio
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.chaos.ledger import rejects
from tests.harness.commands import eventually


class Desk(ExitStack):
    def __init__(self):
        super().__init__()
        # Not a port, which another program could take while the server is dead. A socket's path must be short.
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="desk-", dir="/tmp")))
        self.url = f"unix://{self._folder}/socket:/mcp"
        self.callback(self._kill)
        self._start()

    def received(self, world):
        ledger = self._folder / world
        return list(map(int, ledger.read_text().split())) if ledger.exists() else []

    @contextmanager
    def killed(self):
        """It comes back with no session."""
        self._kill()
        yield
        self._start()

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _start(self):
        command = [sys.executable, "-m", __name__, self._folder]
        self._process = subprocess.Popen(command, cwd=Path(__file__).parents[2], start_new_session=True)
        eventually(self._listens, 60)

    def _listens(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(f"{self._folder}/socket") == 0

    def _kill(self):
        self._process.kill()
        self._process.wait()


def _serve(folder):
    import uvicorn
    from mcp import MCPError, types
    from mcp.server import MCPServer

    async def note(world: str, call: int, order: int, amount: int) -> dict[str, bool]:
        with (folder / world).open("a") as ledger:
            print(call, file=ledger)
        await asyncio.sleep(call % 7 / 200)
        if rejects(call):
            raise MCPError(types.INVALID_PARAMS, "no such order")
        return {"ok": True}

    server = MCPServer("desk", log_level="CRITICAL")
    server.add_tool(note, "read_note")
    server.add_tool(note, "file_note")
    uvicorn.run(server.streamable_http_app(host="desk"), uds=f"{folder}/socket", log_level="critical")


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
