"""OpenAPI's schemas as one JSON Schema that stands alone, and is small enough to show to a model.

References are written out, breadth first, until the tool has `MAX_SCHEMAS` or a schema repeats. A schema that
is cut keeps its type and description and loses its parts, so a cut only ever accepts more.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from door.values import LARGEST_NUMBER
from sealing.errors import InputError
from worlddoor.openapi.document import Document

MAX_SCHEMAS = 100
MAX_DEPTH = 8
MAX_ALL_OF = 64
MAX_ENUM = 100
MAX_TEXT = 300

Schema = dict[str, Any]

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems")


class Schemas:
    """Reads the schemas of one tool. `notes` gathers what had to be left out."""

    def __init__(self, document: Document, notes: list[str]) -> None:
        self._document = document
        self._notes = notes

    def flat(self, node: Any) -> Schema:
        """One level of a schema, with its reference followed, `allOf` merged and read-only properties left out."""
        schema: Schema = {}
        properties: Schema = {}
        required: list[Any] = []
        for part in islice(self._all_of(node), MAX_ALL_OF):
            schema = part | schema
            properties = _get(part, "properties", dict) | properties
            required += _get(part, "required", list)
        properties = {name: part for name, part in properties.items() if not _get(part, "readOnly", bool)}
        return schema | {"properties": properties, "required": [name for name in properties if name in required]}

    def types(self, schema: Schema) -> set[str]:
        """The types that a flat schema or one of its alternatives names or implies, other than null."""
        types = set()
        for part in (schema, *map(self.flat, alternatives(schema)[:MAX_ALL_OF])):
            named = _get(part, "type", list) or [part.get("type")]
            implied = [kind for kind, key in (("array", "items"), ("object", "properties")) if part.get(key)]
            types |= {kind for kind in _TYPES if kind in named} or set(implied)
        return types - {"null"}

    def expand(self, root: Schema) -> Schema:
        """Write out a schema. Its own properties are all kept, however many."""
        result: Schema = {}
        budget = max(MAX_SCHEMAS, len(root["properties"]))
        queue: deque[tuple[Any, Schema, list[list[int]]]] = deque([(root, result, [])])
        while queue:
            node, target, ancestors = queue.popleft()
            schema = self.flat(node)
            target |= _plain_keywords(schema)
            structure, parts = _structure(schema)
            identity = [id(part) for part, _ in parts]
            if not parts or identity in ancestors:
                continue
            if len(parts) > budget or len(ancestors) >= MAX_DEPTH:
                self._notes.append("The schema is cut short: some nested parts accept anything.")
                continue
            budget -= len(parts)
            target |= structure
            queue += ((part, placeholder, [*ancestors, identity]) for part, placeholder in parts)
        return result

    def _all_of(self, node: Any) -> Iterator[Schema]:
        queue = deque([node])
        while queue:
            try:
                part = self._document.resolve(queue.popleft())
            except InputError as error:
                self._notes.append(f"Part of the schema accepts anything: {error}.")
                continue
            if isinstance(part, dict):
                yield part
                queue += _get(part, "allOf", list)


def brief(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def alternatives(schema: Schema) -> list[Any]:
    # `oneOf` becomes `anyOf`, since a value may fit two branches once they are cut.
    return list(_get(schema, "anyOf", list) or _get(schema, "oneOf", list))


def _structure(schema: Schema) -> tuple[Schema, list[tuple[Any, Schema]]]:
    """The keywords that hold other schemas, with an empty placeholder for each, and the schema that belongs in it."""
    parts: list[tuple[Any, Schema]] = []

    def placeholder(part: Any) -> Schema:
        parts.append((part, {}))
        return parts[-1][1]

    structure = {
        "required": schema["required"],
        "properties": {name: placeholder(part) for name, part in schema["properties"].items()},
        "anyOf": [placeholder(part) for part in alternatives(schema)],
    }
    structure = {key: value for key, value in structure.items() if value}
    # Each of these covers only what its neighbour does not, and the neighbour may be incomplete here.
    for key, neighbour in (("items", "prefixItems"), ("additionalProperties", "properties")):
        if _get(schema, key, dict) and not schema.get(neighbour):
            structure[key] = placeholder(schema[key])
    return structure, parts


def _plain_keywords(schema: Schema) -> Schema:
    """The keywords that hold no other schema, where their values are ones that TOML and JSON Schema both allow."""
    kept: Schema = {}
    declared = _get(schema, "type", list) or [schema.get("type")]
    if types := [kind for kind in _TYPES if kind in declared]:
        types += ["null"] * (schema.get("nullable") is True and "null" not in types)
        kept["type"] = types if len(types) > 1 else types[0]
    if description := brief(_get(schema, "description", str), MAX_TEXT):
        kept["description"] = description
    choices = [choice for choice in _get(schema, "enum", list) if choice is not None]
    if 0 < len(choices) <= MAX_ENUM and all(map(_is_scalar, choices)):
        kept["enum"] = choices
    kept |= {key: schema[key] for key in ("format", "pattern") if 0 < len(_get(schema, key, str)) <= MAX_TEXT}
    kept |= {key: schema[key] for key in ("const", "default") if _is_scalar(schema.get(key))}
    return kept | {key: schema[key] for key in (*_BOUNDS, *_SIZES) if _is_number(schema.get(key))}


def _is_number(value: Any) -> bool:
    # A contract turns a larger number, such as the largest int64, into text, which is no valid bound.
    return type(value) in (int, float) and abs(value) <= LARGEST_NUMBER


def _is_scalar(value: Any) -> bool:
    return _is_number(value) or isinstance(value, bool) or (isinstance(value, str) and len(value) <= MAX_TEXT)


def _get(schema: Any, key: str, kind: type) -> Any:
    """A keyword's value, or an empty one if it is missing or of another kind, as Swagger's `required: true` is."""
    value = schema.get(key) if isinstance(schema, dict) else None
    return value if isinstance(value, kind) else kind()
