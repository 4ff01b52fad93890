"""An operation's parameters and body as a tool's arguments, placed so that `door.requests` builds the same request."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from door.requests import FORM
from door.routes import READ_METHODS, Route
from sealing.errors import InputError
from worlddoor.openapi.document import Details, Document, Part
from worlddoor.openapi.schemas import MAX_SCHEMAS, Schema, Schemas, alternatives

_JSON = "application/json"
# The bodies that the door can write, best first.
_WRITABLE = [
    re.compile(rf"(?:{pattern}) *(?:;[ -~]*)?", re.IGNORECASE | re.ASCII)
    for pattern in (_JSON, r"[\w.-]+/(?:[\w.*+-]+\+)?json", FORM, r"(?:\*|application)/\*")
]
_SEPARATORS = {"csv": ",", "ssv": " ", "tsv": "\t", "pipes": "|", "spaceDelimited": " ", "pipeDelimited": "|"}


class _Media(Part):
    shape: Any = Field(default=None, alias="schema")


class _Body(Part):
    description: str = ""
    required: bool = False
    content: dict[str, _Media | None] = Field(default={})


class _Parameter(_Body, _Media):
    name: str
    place: Literal["path", "query", "header", "cookie", "body", "formData"] = Field(alias="in")
    style: str = "form"
    explode: bool | None = None
    collection_format: str = Field(default="csv", alias="collectionFormat")

    @property
    def separator(self) -> str | None:
        """What joins an array's values, or None if the name is repeated for each, as the door does it."""
        if self.place == "path":
            return ","
        if self.shape is None:
            return _SEPARATORS.get(self.collection_format)
        if self.explode or (self.explode is None and self.style in ("form", "deepObject")):
            return None
        return _SEPARATORS.get(self.style, ",")


@dataclass(frozen=True)
class _Argument:
    schema: Any
    required: bool


class Arguments:
    """`keys` are the tool's keys in the contract, and `notes` say what a call by name cannot do."""

    def __init__(self, document: Document, route: Route, details: Details) -> None:
        self.notes: list[str] = []
        self.keys: dict[str, Any] = {}
        self._document = document
        self._schemas = Schemas(document, self.notes)
        self._arguments: dict[str, _Argument] = {}

        parameters = list({(each.place, each.name): each for each in self._read(details.parameters)}.values())
        query = {each.name: self._argument(each) for each in parameters if each.place == "query"}
        self._add_path(route, parameters, query)
        self._arguments |= query
        spread = route.method not in {*READ_METHODS, "DELETE"}
        self._add_body(self._body(details, parameters), spread)
        if query and spread and "body_argument" not in self.keys:
            self.keys["query"] = list(query)
        if unsent := [each.name for each in parameters if each.place in ("header", "cookie") and each.required]:
            self.notes.append(f"MCP calls and actor steps send no header or cookie: {', '.join(unsent)}.")
        self.keys["parameters"] = self._schemas.expand(_object(self._arguments))

    def _read(self, nodes: list[Any]) -> Iterator[_Parameter]:
        for node in nodes:
            try:
                yield self._document.read(_Parameter, node, "parameters")
            except InputError as error:
                self.notes.append(f"A parameter is left out: {error}.")

    def _argument(self, parameter: _Parameter) -> _Argument:
        media = next(filter(None, parameter.content.values()), parameter)
        # In Swagger 2.0 a parameter is its own schema.
        schema = self._schemas.flat(media.shape or parameter.model_extra)
        description = parameter.description or schema.get("description") or ""
        if schema.get("type") == "array" and parameter.content:
            schema, description = {"type": "string"}, f"A JSON array. {description}"
        elif schema.get("type") == "array" and parameter.separator:
            schema, description = {"type": "string"}, f"Values joined by {parameter.separator!r}. {description}"
        elif schema.get("type") == "object" and not parameter.content:
            self.notes.append(f"MCP calls and actor steps send {parameter.name} as JSON text, not key by key.")
        return _Argument(schema | {"description": description}, parameter.required)

    def _add_path(self, route: Route, parameters: list[_Parameter], query: Collection[str]) -> None:
        declared = {each.name: self._argument(each).schema for each in parameters if each.place == "path"}
        self.keys["route"] = str(route)
        for variable in route.names:
            # The world never sees a variable's name, so it gives way to a query parameter's.
            name = _unused(variable, "path_", {*query, *route.names}) if variable in query else variable
            self.keys["route"] = self.keys["route"].replace(f"{{{variable}}}", f"{{{name}}}")
            self._arguments[name] = _Argument(declared.get(variable, {"type": "string"}), required=True)

    def _body(self, details: Details, parameters: list[_Parameter]) -> _Body:
        """The request body as OpenAPI 3 has it, whichever way the document does."""
        consumes = details.consumes or self._document.consumes
        if whole := next((each for each in parameters if each.place == "body"), None):
            return whole.model_copy(update={"content": dict.fromkeys(consumes or [_JSON], whole)})
        if fields := {each.name: self._argument(each) for each in parameters if each.place == "formData"}:
            forms = [kind for kind in consumes if "form" in kind] or [FORM]
            return _Body(content=dict.fromkeys(forms, _Media(schema=_object(fields))))
        try:
            return self._document.read(_Body, details.body or {}, "requestBody")
        except InputError as error:
            self.notes.append(f"The body accepts anything: {error}.")
            return _Body(content={_JSON: None})

    def _add_body(self, body: _Body, spread: bool) -> None:
        kind = next((kind for pattern in _WRITABLE for kind in body.content if pattern.fullmatch(kind)), None)
        if kind is None:
            if body.content:
                self.notes.append(f"MCP calls and actor steps cannot send this body: {', '.join(body.content)}.")
            return
        if kind.lower().startswith(FORM):
            self.keys["body_format"] = "form"
        if kind not in (_JSON, FORM) and "*" not in kind:
            self.keys["content_type"] = kind
        schema = self._schemas.flat((body.content[kind] or _Media()).shape)
        fields = schema["properties"]
        plain = 0 < len(fields) <= MAX_SCHEMAS and not alternatives(schema)
        if spread and plain and fields.keys().isdisjoint(self._arguments):
            self._arguments |= {name: _Argument(field, name in schema["required"]) for name, field in fields.items()}
        else:
            self.keys["body_argument"] = name = _unused("body", "request_", self._arguments)
            description = body.description or schema.get("description")
            self._arguments[name] = _Argument(schema | {"description": description}, body.required)


def _object(arguments: dict[str, _Argument]) -> Schema:
    properties = {name: argument.schema for name, argument in arguments.items()}
    required = [name for name, argument in arguments.items() if argument.required]
    return {"type": "object", "properties": properties, "required": required}


def _unused(name: str, prefix: str, taken: Collection[str]) -> str:
    while name in taken:
        name = prefix + name
    return name
