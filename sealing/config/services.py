"""The contract's services and hooks: the servers that its tools belong to, and the harness's own routes there."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from pydantic import Field

from sealing.config.documents import Document, Pointer, Problem, RouteText

# It is a segment of a path, where `mcp` and `w` are the door's own.
SERVICE_NAME = re.compile(r"(?!(?:mcp|w)\Z)[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class HookRoutes(Document):
    reset: RouteText | None = None
    """The route that puts the world back to its first state."""
    snapshot: RouteText | None = None
    """The route that returns the world's state as JSON."""

    @property
    def routes(self) -> dict[str, str]:
        return {name: route for name in HookRoutes.model_fields if (route := getattr(self, name)) is not None}


class Hooks(HookRoutes):
    ignore: list[Pointer] = Field(default=[])
    """JSON Pointers to the parts of a snapshot that change by themselves. `*` stands for any one key or index."""


class ServiceEntry(Document):
    protocol: Literal["http", "mcp", "python"] = "http"
    """With `python`, each tool is a function of the agent's, which `worlddoor.bind_tools` is given."""
    address_env: str | None = None
    """The environment variable that gets the agent's address for this service."""
    hooks: HookRoutes = Field(default_factory=HookRoutes)
    definitions: dict[str, str] = Field(default={})
    """For an MCP server: each tool that it offers, by name, as JSON. If it offers others, the trial is held."""


def problems(name: str, service: ServiceEntry) -> Iterator[Problem]:
    place = f"services.{name}"
    if not SERVICE_NAME.fullmatch(name):
        yield place, 'a name is 1 to 64 characters of A-Z, a-z, 0-9, _ and -, and is not "mcp" or "w"'
    if service.protocol != "http" and service.hooks.routes:
        kind = "an MCP server" if service.protocol == "mcp" else "a Python service"
        yield f"{place}.hooks", f"{kind} has no routes. Give it `reset` and `snapshot` in worlddoor.toml."
    if service.protocol == "python" and service.address_env:
        yield f"{place}.address_env", "a Python service has no address: `bind_tools` uses the caller's channel"
    if service.protocol != "mcp" and service.definitions:
        yield f"{place}.definitions", 'only an MCP server has these. Set protocol = "mcp".'
    for tool, text in service.definitions.items():
        if not _is_object(text):
            yield f"{place}.definitions.{tool}", "is not a JSON object. Run `worlddoor init --mcp-config` again."


def _is_object(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict)
    return False
