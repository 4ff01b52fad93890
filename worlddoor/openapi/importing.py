"""Makes a contract with one tool for each operation."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from door.routes import Route
from sealing.errors import InputError
from worlddoor.openapi.arguments import Arguments
from worlddoor.openapi.auditing import looks_like_hook
from worlddoor.openapi.document import Details, Document
from worlddoor.openapi.names import MAX_LENGTH, tool_names
from worlddoor.openapi.schemas import brief
from worlddoor.openapi.selection import select
from worlddoor.openapi.writing import Draft, contract_text, one_line

MAX_DESCRIPTION = 1000


@dataclass(frozen=True)
class Imported:
    text: str
    """The contract, as TOML."""
    tools: int
    base_path: str
    """What belongs at the end of `--world`. Empty if nothing does."""
    skipped: list[str]
    """One line for each operation that could not be a tool, with the reason."""


def import_contract(path: Path, *, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> Imported:
    """Read an OpenAPI document and write its contract. Raises InputError if no operation can be a tool."""
    document = Document(path)
    names = tool_names(document.operations)
    tools, skipped = [], []
    alike: dict[object, list[Route]] = defaultdict(list)
    for operation in select(document.operations, include, exclude, path):
        if (route := operation.route) is None:
            skipped.append(one_line(f"{operation}: {operation.problem}"))
            continue
        group = alike[route.literals]
        if rival := next(filter(route.ties, group), None):
            skipped.append(one_line(f"{operation}: one request would match both this and {rival}"))
            continue
        group.append(route)
        tools.append(_draft(document, names[operation], route, operation.details))
    if not tools:
        raise InputError(f"{path}: no operation can be a tool", *(f"{path}: {line}" for line in skipped))
    name = "_".join(re.findall(r"\w+", unicodedata.normalize("NFC", document.title).lower()))[:MAX_LENGTH] or "api"
    return Imported(contract_text(name, document.base_path, tools, skipped), len(tools), document.base_path, skipped)


def _draft(document: Document, name: str, route: Route, details: Details) -> Draft:
    arguments = Arguments(document, route, details)
    keys = {"route": arguments.keys["route"]}
    if description := _description(details):
        keys["description"] = description
    hook = ["If this route is the harness's own, move it under [hooks]."] if looks_like_hook(route) else []
    return Draft(name, route.method, keys | arguments.keys, hook + arguments.notes)


def _description(details: Details) -> str:
    summary, text = details.summary.strip().rstrip("."), details.description.strip()
    if summary and not text.startswith(summary):
        text = f"{summary}. {text}" if text else details.summary
    return brief(text, MAX_DESCRIPTION)
