"""One process of a sidecar: its parts, and their life on the event loop."""

import asyncio
import gc
import logging
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from signal import SIGINT, SIGTERM

import uvicorn
from anyio import to_thread
from starlette.types import ASGIApp, Receive, Scope, Send

from proxy.control import claims
from proxy.control.api import Control
from proxy.control.signer import EvidenceSigner
from proxy.inbound import protocol
from proxy.inbound.listener import Listener
from proxy.pipeline.metrics import Metrics
from proxy.pipeline.pipeline import Pipeline
from proxy.setup import Setup
from proxy.store import closing
from proxy.store.database import Database
from proxy.store.heartbeat import Heartbeat
from proxy.store.recorder import Recorder
from proxy.store.trials import Trials
from proxy.upstream.choosing import Upstreams
from proxy.upstream.http import ConnectionPool
from sealing.errors import UnavailableError

DRAIN_SECONDS = 30
BACKLOG = 4096
# Longer than clients keep an idle connection, so that it is never the door that closes one under a call.
_IDLE_SECONDS = 120

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, *, private: bool) -> None:
        super().__init__(config)
        self._private, self._stopping = private, asyncio.Event()

    def stop(self) -> None:
        self._stopping.set()

    async def main_loop(self) -> None:
        """uvicorn's own would notice only at its next tick, while a run waits for its sidecar."""
        await self._stopping.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Draining begins with a pause, which a run's own sidecar needs only if a call is still under way."""
        if self.server_state.tasks or not self._private:
            return await super().shutdown(sockets)
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.shutdown()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own would raise the signal again as it returns, before this process has sent its last heartbeat."""
        yield

    def stop_on_signals(self, lifeline: int | None) -> None:
        loop = asyncio.get_running_loop()
        for signal in (SIGINT, SIGTERM):
            loop.add_signal_handler(signal, self._on_signal, signal)
        if lifeline is not None:
            loop.add_reader(lifeline, self._on_hangup, lifeline)

    def _on_signal(self, signal: int) -> None:
        self.handle_exit(signal, None)  # a second Ctrl-C ends the draining
        self.stop()

    def _on_hangup(self, lifeline: int) -> None:
        asyncio.get_running_loop().remove_reader(lifeline)
        self.stop()


async def run(
    setup: Setup,
    database: Database,
    sockets: tuple[socket.socket, socket.socket],
    public_url: str,
    lifeline: int | None,
    on_ready: Callable[[], None],
) -> None:
    """Serve the data and the control socket until a signal comes, or the pipe `lifeline` closes. Then drain."""
    metrics = Metrics()
    async with AsyncExitStack() as stack:
        recorder = Recorder(database, setup.identity, metrics.commits.observe)
        heartbeat = Heartbeat(database, setup.identity.scope, lambda: recorder.lag)
        stack.push_async_callback(heartbeat.leave)
        stack.push_async_callback(recorder.close)
        pool = ConnectionPool(setup.limits.world_seconds)
        stack.push_async_callback(pool.close)
        trials = Trials(database, setup.identity, setup.seal)
        upstreams = Upstreams(setup, pool, trials)
        if upstreams.mcp:
            stack.push_async_callback(upstreams.mcp.close)
        pipeline = Pipeline(setup, recorder, heartbeat, upstreams, metrics, public_url)
        stack.push_async_callback(pipeline.late_calls.close)
        dead_tasks: list[str] = []
        control = Control(setup, database, pipeline, upstreams, metrics, public_url, dead_tasks).app()
        data: ASGIApp = Listener(setup, pipeline)
        if setup.manifest:
            data = claims.before(data, EvidenceSigner(setup, database, trials), public_url)
        app = _by_port(sockets[1].getsockname()[1], control, data)
        server = _Server(_config(app, setup), private=setup.options.private)
        # In this order, since a process that ends without leaving spoils every trial that is open.
        server.stop_on_signals(lifeline)
        await heartbeat.beat()

        def on_end(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                log.error("the %s has stopped", task.get_name(), exc_info=task.exception())
                dead_tasks.append(task.get_name())
                # `/health` might reach any of several processes, so one of several makes way for a new one.
                if setup.options.processes > 1:
                    server.stop()

        chores = {"heartbeat": heartbeat.run(), "expiry of trials": _reap(database)}
        if upstreams.mcp:
            chores["sweep of MCP sessions"] = upstreams.mcp.run()
        for name, chore in chores.items():
            task = asyncio.create_task(chore, name=name)
            task.add_done_callback(on_end)
            stack.push_async_callback(_cancel, task)
        # What has been made so far lives as long as the process, and need not be searched for cycles again.
        gc.freeze()
        gc.enable()
        gc.set_threshold(20_000)
        # A call takes the interpreter back from a busy thread a dozen times, and by default waits 5 ms for each.
        sys.setswitchinterval(0.0002)
        on_ready()  # the sockets listen already, and hold whoever comes until the server takes them up
        await server.serve(list(sockets))


def _config(app: ASGIApp, setup: Setup) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        interface="asgi3",
        http=protocol.bounded(setup.limits.request_seconds),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # it would print tokens
        proxy_headers=False,
        server_header=False,
        date_header=False,  # it would stand beside the world's own
        backlog=BACKLOG,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=1 if setup.options.private else DRAIN_SECONDS,
    )


def _by_port(control_port: int, control: ASGIApp, data: ASGIApp) -> ASGIApp:
    def app(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return (control if scope["server"][1] == control_port else data)(scope, receive, protocol.dated(send))

    return app


async def _reap(database: Database) -> None:
    while True:
        await asyncio.sleep(1)
        with suppress(UnavailableError):
            await to_thread.run_sync(closing.reap, database, abandon_on_cancel=True)


async def _cancel(task: asyncio.Task[None]) -> None:
    # The driver turns a cancellation into an error of its own if the connection breaks, so once is not enough.
    while task.cancel():
        await asyncio.wait([task], timeout=0.5)
