"""Tool names that model providers accept, and that depend on neither the order of operations nor a selection."""

import re
import unicodedata
from collections import Counter

from sealing.crypto.canonical import sha256
from worlddoor.openapi.document import Operation

MAX_LENGTH = 64


def tool_names(operations: list[Operation]) -> dict[Operation, str]:
    """Use the `operationId` if it is unique, and otherwise the method and the path."""
    ids = {operation: _slug(operation.details.id) for operation in operations}
    uses = Counter(ids.values())
    given = {operation: id for operation, id in ids.items() if id and uses[id] == 1}
    derived = {each: _slug(f"{each.method.lower()} {each.path.replace('{', ' by ')}") for each in operations}
    names = derived | given
    uses = Counter(names.values())
    for operation, name in names.items():
        if len(name) > MAX_LENGTH or (uses[name] > 1 and operation not in given):
            mark = "_" + sha256(str(operation).encode())[:8]
            names[operation] = name[: MAX_LENGTH - len(mark)] + mark
    return names


def _slug(text: str) -> str:
    unaccented = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return "_".join(re.findall(r"[A-Za-z0-9_-]+", unaccented))
