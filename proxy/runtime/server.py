"""Starts a sidecar: checks, then the database, then the ports, and then as many processes as were asked for."""

import logging
import multiprocessing
import multiprocessing.connection
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

import uvloop

from door.outcomes import Status
from proxy.pipeline import metrics
from proxy.runtime import logs
from proxy.runtime import process as sidecar
from proxy.setup import Options, Setup
from proxy.store import database as databases
from proxy.store import worlds
from proxy.store.database import Database
from proxy.store.trials import Trials
from sealing.errors import InputError, UnavailableError, WorlddoorError
from sealing.formats.records import World

_SPARE_FILES = 64

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Ready:
    data_url: str
    control_url: str
    default: World | None
    database_folders: list[Path]


def serve(options: Options, on_ready: Callable[[Ready], None], lifeline: int | None = None) -> None:
    """Run until SIGTERM or SIGINT, or until the pipe `lifeline` closes. The process is to end when this returns."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        setup, database = _check(options, stack)
        logs.start(setup.redactor, quiet=options.private)
        data = stack.enter_context(_bind("--port", options.host, options.port))
        control = stack.enter_context(_bind("--control-port", options.control_host, options.control_port))
        public_url = (options.public_url or _url(data)).rstrip("/")
        trials, default = Trials(database, setup.identity, setup.seal), None
        if setup.bare_world:
            id = trials.register_default(
                setup.location(options.world, options.world_headers, {}, options.services, options.secrets)
            )
            default = setup.addresses(public_url, id, worlds.DEFAULT)
        if options.private:
            stack.callback(_clear, database, trials, setup.identity.scope)
        ready = Ready(public_url, _url(control), default, database.socket_folders)
        _raise_file_limit(setup.limits.max_calls, warn=not options.private)

        def run(lifeline: int | None, announce: Callable[[], None]) -> None:
            uvloop.run(sidecar.run(setup, database, (data, control), public_url, lifeline, announce))

        log.info("serving %s at %s, with control at %s", setup.contract.name, ready.data_url, ready.control_url)
        stack.enter_context(metrics.kept(shared=options.processes > 1))
        if options.processes == 1:
            run(lifeline, lambda: on_ready(ready))
        else:
            database.disconnect()
            _supervise(options.processes, run, lambda: on_ready(ready), (data, control))
        log.info("stopped")
    if not options.private:  # which exits by itself, once it has stopped the embedded database
        _exit_soon()


def _raise_file_limit(max_calls: int, *, warn: bool) -> None:
    needed = 2 * max_calls + _SPARE_FILES  # each call in flight holds two sockets
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS calls its hard limit infinite, and yet refuses that.
    wanted = max(soft, needed) if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        soft = wanted
    if warn and soft < needed:
        log.warning(
            f"the sidecar may open only {soft} files, and {max_calls} calls at once need {needed}."
            " Raise the limit (ulimit -n), or lower WORLDDOOR_MAX_CALLS."
        )


def _exit_soon() -> None:
    """Python waits at its exit for every thread, and one that a frozen database holds would never end."""
    timer = threading.Timer(2, os._exit, [0])
    timer.daemon = True
    timer.start()


def _check(options: Options, stack: ExitStack) -> tuple[Setup, Database]:
    """Everything that can be wrong before a port opens. Evaluation mode lists its replay store among the causes."""
    try:
        setup = Setup(options)
    except InputError as error:
        if options.evaluation and databases.URL_VARIABLE in os.environ:
            try:
                stack.enter_context(databases.opened())
            except WorlddoorError as cause:
                raise InputError(*error.problems, f"the replay store: {cause}") from error
        raise
    if options.port and options.port == options.control_port:
        raise InputError("--control-port: the control API needs a port of its own")
    try:
        return setup, stack.enter_context(databases.opened())
    except UnavailableError as error:
        raise InputError(f"{'the replay store: ' if options.evaluation else ''}{error}") from error


def _bind(flag: str, host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=sidecar.BACKLOG)
    except OSError as error:
        cause = error.strerror.partition(" (while")[0] if error.strerror else error
        raise InputError(f"cannot listen on {host}:{port}: {cause}. Choose another with {flag}.") from error


def _url(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _clear(database: Database, trials: Trials, scope: str) -> None:
    """A run's worlds end with its sidecar. If they cannot, their trials expire in their own time."""
    with suppress(UnavailableError):
        with database.transaction() as connection:
            names = worlds.names(connection, scope)
        for name in names:
            trials.remove_world(name, Status.EXPIRED)


def _supervise(
    count: int,
    run: Callable[[int, Callable[[], None]], None],
    on_ready: Callable[[], None],
    sockets: tuple[socket.socket, ...],
) -> None:
    """Keep `count` children serving. They watch a pipe, so that they stop with this process however it ends."""
    lifeline, held = os.pipe()

    def child() -> None:
        os.close(held)
        try:
            with suppress(KeyboardInterrupt):
                run(lifeline, lambda: None)
        except Exception as error:
            log.error("%s", error, exc_info=not isinstance(error, UnavailableError))
        _exit_soon()

    def fork() -> BaseProcess:
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        return process

    try:
        with suppress(KeyboardInterrupt):
            children = [fork() for _ in range(count)]
            on_ready()
            while True:
                multiprocessing.connection.wait([process.sentinel for process in children])
                time.sleep(0.5)
                log.warning("a process of the sidecar ended, and is being replaced")
                children = [process if process.is_alive() else fork() for process in children]
    finally:
        # A second signal must not stop the embedded database under children that are still draining.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        os.close(held)
        for listening in sockets:
            listening.close()
        for process in multiprocessing.active_children():
            process.join()
