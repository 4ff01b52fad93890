"""Lays a contract out for people to read and edit: a block for each tool, and a line for each argument."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from door.routing.routes import METHODS, READ_METHODS
from sealing.config.toml_text import comments, pairs

_EXAMPLE_TOOLS = 3
_REWRITE_URLS = "rewrite_urls = true  # so that a client which follows a URL in an answer stays behind the door"
_MCP = "# mcp = true  # to serve these tools at <channel>/mcp as well"


@dataclass(frozen=True)
class Draft:
    """A tool as the contract will have it, with the comments that go above it."""

    name: str
    method: str
    keys: dict[str, Any]
    notes: list[str]


def contract_text(name: str, base_path: str, tools: list[Draft], skipped: list[str]) -> str:
    used = {tool.method for tool in tools}
    where = f"end --world with the base path {base_path}" if base_path else "--world needs no base path"
    blocks = [
        comments([f"Imported from OpenAPI: {where}.", "Example workers are at the end."]),
        [*pairs({"name": name, "methods": [method for method in METHODS if method in used]}), _REWRITE_URLS, _MCP],
        *([comments(f"Not a tool: {line}" for line in skipped)] if skipped else []),
        *(_tool(tool) for tool in tools),
        *(comments(worker) for worker in _example_workers(tools)),
    ]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _tool(tool: Draft) -> Iterator[str]:
    keys = dict(tool.keys)
    schema = dict(keys.pop("parameters"))
    encoding = keys.pop("encoding", {})
    properties = schema.pop("properties", {})
    yield from comments(dict.fromkeys(tool.notes))
    yield f"[tools.{tool.name}]"
    yield from pairs(keys)
    yield from pairs(encoding, "encoding.")
    yield from pairs(schema, "parameters.")
    yield from pairs(properties, "parameters.properties.")


def _example_workers(tools: list[Draft]) -> Iterator[list[str]]:
    reads = [tool.name for tool in tools if tool.method in READ_METHODS][:_EXAMPLE_TOOLS]
    writes = [tool.name for tool in tools if tool.method not in READ_METHODS][:_EXAMPLE_TOOLS]
    for id, held, allowed in (("reader", reads + writes[:1], reads), ("writer", writes, writes)):
        if allowed:
            keys = {"address_env": f"{id.upper()}_API_URL", "tools": held, "allowed_tools": allowed}
            yield [f"[workers.{id}]", *pairs(keys)]
