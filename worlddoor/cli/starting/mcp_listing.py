"""Asks each server of an `mcpServers` file for its tools, in the way that the door will when a trial starts."""

import asyncio
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from door.redaction import Redactor
from proxy.limits import Limits
from proxy.responses import UpstreamError
from proxy.upstream.mcp_session import McpSession
from sealing.errors import InputError
from worlddoor.running import mcp_file
from worlddoor.running.mcp_file import McpServer
from worlddoor.running.services import FOLDER_VARIABLE, Service, WorldError
from worlddoor.running.stdio_bridge import StdioServer

Tools = list[dict[str, Any]]


def list_tools(path: Path) -> tuple[dict[str, Tools], Redactor]:
    """Each service's tools, and what hides the file's secrets. Raises one InputError with every failure."""
    limits, cancelled = Limits.from_environment(), threading.Event()
    with tempfile.TemporaryDirectory(prefix="worlddoor-") as scratch, ThreadPoolExecutor() as threads:
        (folder := Path(scratch, "service")).mkdir()
        env = {name: value for name, value in os.environ.items() if not name.startswith("WORLDDOOR_")}
        env[FOLDER_VARIABLE] = str(folder)
        if not (servers := mcp_file.read(path, environ=env)):
            raise InputError(f"{path}: has no server that is enabled")
        redactor = Redactor().plus(value for s in servers.values() for value in _secrets_of(s))
        # As in a trial, one server's secret is not in another's environment.
        secrets = {value for server in servers.values() for value in server.variables.values()}
        lists = {
            service: threads.submit(
                _tools_of,
                server,
                _without(env, secrets - set(server.variables.values())),
                Path(scratch, f"{number}.sock"),
                limits,
                cancelled,
            )
            for number, (service, server) in enumerate(servers.items())
        }
        try:
            failures = [error for each in lists.values() if (error := each.exception())]
        finally:
            cancelled.set()
    if failures and all(isinstance(error, WorldError) for error in failures):
        cure = 'Mend it, or leave it out with "disabled": true.'
        raise InputError(*(f"{path}: {redactor.text(str(error))}" for error in failures), cure)
    return {service: each.result() for service, each in lists.items()}, redactor


def _secrets_of(server: McpServer) -> list[str]:
    service = Service(server.url, stdio=server, headers=server.headers, variables=server.variables)
    return [*server.variables.values(), *service.secrets]


def _without(env: dict[str, str], secrets: set[str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if value not in secrets}


def _tools_of(
    server: McpServer, env: dict[str, str], socket: Path, limits: Limits, cancelled: threading.Event
) -> Tools:
    process = StdioServer(server, env, socket)
    try:
        url = server.url or process.start(cancelled)
        return [] if cancelled.is_set() else asyncio.run(_ask(url, server.headers, limits))
    except UpstreamError as error:
        raise WorldError(process.problem() or f"the MCP server {server.name} failed: {error}") from error
    finally:
        process.stop()


async def _ask(url: str, headers: dict[str, str], limits: Limits) -> Tools:
    session = McpSession(url, headers, limits)
    try:
        await session.open()
        return await session.list_tools()
    finally:
        await session.close()
