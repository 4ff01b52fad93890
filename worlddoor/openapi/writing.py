"""Lays a contract out for people to read and edit: a block for each tool, and a line for each argument."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import tomli_w

from door.routing.routes import METHODS, READ_METHODS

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
        _comments([f"Imported from OpenAPI: {where}.", "Example workers are at the end."]),
        [*_pairs({"name": name, "methods": [method for method in METHODS if method in used]}), _REWRITE_URLS, _MCP],
        *([_comments(f"Not a tool: {line}" for line in skipped)] if skipped else []),
        *(_tool(tool) for tool in tools),
        *(_comments(worker) for worker in _example_workers(tools)),
    ]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def one_line(text: str) -> str:
    """Replace unprintable characters, so that a document's text cannot end a comment or control a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _tool(tool: Draft) -> Iterator[str]:
    keys = dict(tool.keys)
    schema = dict(keys.pop("parameters"))
    encoding = keys.pop("encoding", {})
    properties = schema.pop("properties", {})
    yield from _comments(dict.fromkeys(tool.notes))
    yield f"[tools.{tool.name}]"
    yield from _pairs(keys)
    yield from _pairs(encoding, "encoding.")
    yield from _pairs(schema, "parameters.")
    yield from _pairs(properties, "parameters.properties.")


def _example_workers(tools: list[Draft]) -> Iterator[list[str]]:
    reads = [tool.name for tool in tools if tool.method in READ_METHODS][:_EXAMPLE_TOOLS]
    writes = [tool.name for tool in tools if tool.method not in READ_METHODS][:_EXAMPLE_TOOLS]
    for id, held, allowed in (("reader", reads + writes[:1], reads), ("writer", writes, writes)):
        if allowed:
            keys = {"address_env": f"{id.upper()}_API_URL", "tools": held, "allowed_tools": allowed}
            yield [f"[workers.{id}]", *_pairs(keys)]


def _comments(lines: Iterable[str]) -> list[str]:
    return [f"# {one_line(line)}" for line in lines]


def _pairs(table: dict[str, Any], prefix: str = "") -> list[str]:
    return [f"{prefix}{_key(key)} = {_inline(value)}" for key, value in table.items()]


def _inline(value: Any) -> str:
    """tomli-w would give every nested schema a table of its own, and bury the routes among them."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return _scalar(value)


@lru_cache(maxsize=4096)
def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: str | float) -> str:
    return tomli_w.dumps({"key": value}).removeprefix("key = ").removesuffix("\n")
