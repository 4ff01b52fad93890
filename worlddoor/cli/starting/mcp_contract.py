"""A contract for MCP servers, laid out for people: the tools to edit first, and the long definitions last."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import tomli_w

from door.redaction import Redactor
from door.routing.routes import mcp_route
from sealing.config.contract import ID_PATTERN
from sealing.config.toml_text import one_line
from sealing.crypto.canonical import sha256

_HEAD = """\
# Written by `worlddoor init --mcp-config`. A tool is a read only if its server says `readOnlyHint`, so check each
# `effect`. A write that ends in an error may have happened, unless you give its tool `errors_change_nothing = true`.

{name}
rewrite_urls = true  # for HTTP services, if you add any
mcp = true  # <channel>/mcp offers the tools of all servers together, under their ids"""
_DEFINITIONS = """\
# What each server offered. If it offers anything else, the trial is held. To accept a change, run `init` again and
# copy these tables over. To let a server's tools change freely, delete its table."""
_LONGEST_ID = 64  # that model providers accept

Offers = Mapping[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Written:
    text: str
    effects: dict[str, str]  # by the tool's id
    warnings: list[str]


def write(name: str, offers: Offers, redactor: Redactor) -> Written:
    listed = {(service, tool["name"]): tool for service, tools in offers.items() for tool in tools}
    tools = {key: tool for key, tool in listed.items() if _can_be_served(key[1])}
    warnings = [f"{service}: the door cannot serve a tool named {own!r}" for service, own in listed.keys() - tools]
    ids = _ids(list(tools))
    effects = {ids[key]: _effect(tool) for key, tool in tools.items()}

    blocks = [_HEAD.format(name=_pairs({"name": name}))]
    blocks += [f'[services.{service}]\nprotocol = "mcp"' for service in offers]
    blocks += ["\n".join(_tool(ids[key], key[0], tool, redactor)) for key, tool in tools.items()]
    blocks += [*_example_worker(effects), _DEFINITIONS]
    for service, own in offers.items():
        if redactor.value(own) != own:
            warnings.append(f"{service}: its definitions hold a secret of the file's, so they are not pinned")
        elif own:
            lines = {tool["name"]: f"{_key(tool['name'])} = {_json_literal(tool)}" for tool in own}
            blocks.append("\n".join([f"[services.{service}.definitions]", *lines.values()]))
    return Written("\n\n".join(blocks) + "\n", effects, warnings)


def _can_be_served(name: str) -> bool:
    try:
        mcp_route(name)
    except ValueError:
        return False
    return True


def _ids(tools: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """A tool's own name, unless another server has it too. No id depends on the order of servers."""
    uses = Counter(name for _, name in tools)
    ids = {key: key[1] for key in tools if uses[key[1]] == 1 and re.fullmatch(ID_PATTERN, key[1])}
    derived = {key: "_".join([key[0], *re.findall(r"[\w.-]+", key[1], re.ASCII)]) for key in tools if key not in ids}
    uses = Counter([*ids.values(), *derived.values()])
    for key, id in derived.items():
        mark = "_" + sha256("/".join(key).encode())[:8]
        ids[key] = id if uses[id] == 1 and len(id) <= _LONGEST_ID else id[: _LONGEST_ID - len(mark)] + mark
    return ids


def _effect(tool: dict[str, Any]) -> str:
    hints = tool.get("annotations")
    return "read" if isinstance(hints, dict) and hints.get("readOnlyHint") is True else "write"


def _tool(id: str, service: str, tool: dict[str, Any], redactor: Redactor) -> Iterator[str]:
    if description := one_line(redactor.text(str(tool.get("description") or ""))).strip():
        yield "# " + textwrap.shorten(description.partition(". ")[0], 116, placeholder="...")
    yield f"[tools.{_key(id)}]"
    own_name = {} if id == tool["name"] else {"mcp_tool": tool["name"]}
    yield _pairs({"service": service, **own_name, "effect": _effect(tool)})


def _example_worker(effects: dict[str, str]) -> Iterator[str]:
    if reads := [id for id, effect in effects.items() if effect == "read"][:3]:
        yield (
            "# A worker is a sub-agent with an address of its own, which may use only these tools.\n"
            f'# [workers.reader]\n# address_env = "READER_API_URL"\n# tools = {json.dumps(reads)}'
        )


def _json_literal(tool: dict[str, Any]) -> str:
    """As a TOML literal string, where quotation marks need no escape."""
    text = json.dumps(tool, ensure_ascii=False).replace("''", r"'\u0027")
    text = "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)
    text = text.replace("\x7f", r"\u007f")
    return f"'''{text}'''" if "'" in text else f"'{text}'"


def _pairs(table: dict[str, str]) -> str:
    return tomli_w.dumps(table).removesuffix("\n")


def _key(key: str) -> str:
    return _pairs({key: ""}).removesuffix(' = ""')
