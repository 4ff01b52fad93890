"""Makes a contract with one tool for each operation."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from door.routing.routes import Route
from sealing.config.documents import unknown
from sealing.config.toml_text import one_line
from sealing.errors import InputError
from worlddoor.openapi.arguments import Arguments
from worlddoor.openapi.auditing import looks_like_hook
from worlddoor.openapi.document import Details, Document
from worlddoor.openapi.names import MAX_LENGTH, tool_names
from worlddoor.openapi.schemas import brief
from worlddoor.openapi.selection import select
from worlddoor.openapi.writing import Draft, contract_text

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


def import_contract(
    path: Path,
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    slash_in: Sequence[str] = (),
    keep_base_path: bool = False,
) -> Imported:
    """Read an OpenAPI document and write its contract. Raises InputError if no operation can be a tool."""
    document = Document(path)
    all_operations = document.read_operations(keep_base_path=True) if keep_base_path else document.operations
    operations = select(all_operations, include, exclude, path)
    variables = {name for operation in operations if operation.route for name in operation.route.names}
    if unmatched := [name for name in slash_in if name not in variables]:
        raise InputError(*(f"{path}: --slash-in: {unknown('path parameter', name, variables)}" for name in unmatched))
    names = tool_names(all_operations)
    tools, skipped = [], []
    by_literals: dict[object, list[Route]] = defaultdict(list)
    for operation in operations:
        if operation.route is None:
            skipped.append(one_line(f"{operation}: {operation.problem}"))
            continue
        route, notes = _allowing_slashes(operation.route, slash_in)
        group = by_literals[route.literals]
        if conflict := next(filter(route.ties, group), None):
            skipped.append(one_line(f"{operation}: one request would match both this and {conflict}"))
            continue
        group.append(route)
        tools.append(_draft(document, names[operation], route, operation.details, notes))
    if not tools:
        raise InputError(f"{path}: no operation can be a tool", *(f"{path}: {line}" for line in skipped))
    name = "_".join(re.findall(r"\w+", unicodedata.normalize("NFC", document.title).lower()))[:MAX_LENGTH] or "api"
    base_path = "" if keep_base_path else document.base_path
    return Imported(contract_text(name, base_path, tools, skipped), len(tools), base_path, skipped)


def _allowing_slashes(route: Route, slash_in: Sequence[str]) -> tuple[Route, list[str]]:
    """The route with a `+` on the last of these variables that can have one, and a note on each of the others."""
    notes = []
    for name in reversed(route.names):
        if name in slash_in and name != route.span_name:
            try:
                route = route.widened(name)
            except ValueError as error:
                notes.append(f"{name} takes no slashes here: {error}.")
    return route, notes


def _draft(document: Document, name: str, route: Route, details: Details, notes: list[str]) -> Draft:
    arguments = Arguments(document, route, details)
    keys = {"route": arguments.keys["route"]}
    if description := _description(details):
        keys["description"] = description
    hook = ["If this route is the harness's own, move it under [hooks]."] if looks_like_hook(route) else []
    return Draft(name, route.method, keys | arguments.keys, hook + notes + arguments.notes)


def _description(details: Details) -> str:
    summary, text = details.summary.strip().rstrip("."), details.description.strip()
    if summary and not text.startswith(summary):
        text = f"{summary}. {text}" if text else details.summary
    return brief(text, MAX_DESCRIPTION)
