"""An operation's parameters and body as a tool's arguments, placed so that the door builds the same request."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import Field

from door.messages.requests import FORM
from door.routing.routes import READ_METHODS, Route
from sealing.errors import InputError
from worlddoor.openapi import encodings
from worlddoor.openapi.document import Details, Document, Part
from worlddoor.openapi.schemas import MAX_SCHEMAS, Schema, Schemas, alternatives

_JSON = "application/json"
# The bodies that the door can write, best first.
_WRITABLE = [
    re.compile(rf"(?:{pattern}) *(?:;[ -~]*)?", re.IGNORECASE | re.ASCII)
    for pattern in (_JSON, r"[\w.-]+/(?:[\w.*+-]+\+)?json", FORM, r"(?:\*|application)/\*")
]


class _Media(Part):
    shape: Any = Field(default=None, alias="schema")
    encoding: Any = None


class _Body(Part):
    description: str = ""
    required: bool = False
    content: dict[str, _Media | None] = Field(default={})


class _Parameter(_Body, _Media, encodings.Styled):
    name: str
    place: Literal["path", "query", "header", "cookie", "body", "formData"] = Field(alias="in")
    collection_format: str = Field(default="csv", alias="collectionFormat")


@dataclass(frozen=True)
class _Argument:
    schema: Any
    required: bool
    encoding: encodings.Entry = field(default_factory=dict)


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
        encoding = {name: argument.encoding for name, argument in self._arguments.items()}
        encoding |= self._add_body(details, parameters, spread)
        if query and spread and "body_argument" not in self.keys:
            self.keys["query"] = list(query)
        if unsent := [each.name for each in parameters if each.place in ("header", "cookie") and each.required]:
            self.notes.append(f"MCP calls and actor steps send no header or cookie: {', '.join(unsent)}.")
        self.keys["encoding"] = {name: entry for name, entry in encoding.items() if entry}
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
        return _Argument(schema | {"description": description}, parameter.required, self._encoding(parameter, schema))

    def _encoding(self, parameter: _Parameter, schema: Schema) -> encodings.Entry:
        types, in_path = self._schemas.types(schema), parameter.place == "path"
        if parameter.content:
            return encodings.of_media_type(next(iter(parameter.content)))
        if parameter.shape is None and "array" in types:
            return encodings.of_collection_format(parameter.collection_format, in_path=in_path)
        try:
            return encodings.of_style(parameter, types, in_path=in_path)
        except ValueError as error:
            self.notes.append(f"{parameter.name} is sent with no style: {error}.")
            return {}

    def _add_path(self, route: Route, parameters: list[_Parameter], query: dict[str, _Argument]) -> None:
        declared = {each.name.removesuffix("+"): self._argument(each) for each in parameters if each.place == "path"}
        self.keys["route"] = str(route)
        for variable in route.names:
            argument = declared.get(variable, _Argument({"type": "string"}, required=True))
            if argument.encoding.get("style") == "matrix" and query.pop(variable, None):
                self.notes.append(f"The query parameter {variable} is left out: a matrix parameter has its name.")
            # Only a matrix variable's name reaches the world, so any other can be renamed to avoid a clash.
            name = _unused(variable, "path_", {*query, *route.names}) if variable in query else variable
            end = "+}" if variable == route.span_name else "}"
            self.keys["route"] = self.keys["route"].replace(f"{{{variable}{end}", f"{{{name}{end}")
            self._arguments[name] = replace(argument, required=True)

    def _body(self, details: Details, parameters: list[_Parameter]) -> _Body:
        """The request body in OpenAPI 3's form, even if the document is Swagger 2.0."""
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

    def _add_body(self, details: Details, parameters: list[_Parameter], spread: bool) -> dict[str, encodings.Entry]:
        """Returns the entries that its fields need in the tool's `encoding`."""
        body = self._body(details, parameters)
        kind = next((kind for pattern in _WRITABLE for kind in body.content if pattern.fullmatch(kind)), None)
        if kind is None:
            if body.content:
                self.notes.append(f"MCP calls and actor steps cannot send this body: {', '.join(body.content)}.")
            return {}
        media = body.content[kind] or _Media()
        schema = self._schemas.flat(media.shape)
        fields, encoding = schema["properties"], {}
        if kind.lower().startswith(FORM):
            self.keys["body_format"] = "form"
            encoding = {each.name: self._argument(each).encoding for each in parameters if each.place == "formData"}
            encoding |= self._form_encoding(media, fields)
        if kind not in (_JSON, FORM) and "*" not in kind:
            self.keys["content_type"] = kind
        plain = 0 < len(fields) <= MAX_SCHEMAS and not alternatives(schema)
        if spread and plain and fields.keys().isdisjoint(self._arguments):
            self._arguments |= {name: _Argument(part, name in schema["required"]) for name, part in fields.items()}
            return {name: entry for name, entry in encoding.items() if name in fields}
        self.keys["body_argument"] = whole = _unused("body", "request_", self._arguments)
        description = body.description or schema.get("description")
        self._arguments[whole] = _Argument(schema | {"description": description}, body.required)
        return {f"{whole}.{name}": entry for name, entry in encoding.items()}

    def _form_encoding(self, media: _Media, fields: Schema) -> dict[str, encodings.Entry]:
        entries = {}
        for name, node in media.encoding.items() if isinstance(media.encoding, dict) else ():
            try:
                encoding = self._document.read(encodings.FieldEncoding, node or {}, "encoding")
                types = self._schemas.types(self._schemas.flat(fields.get(name)))
                entries[name] = encodings.of_form_field(encoding, types)
            except (InputError, ValueError) as error:
                self.notes.append(f"{name} is sent with no style: {error}.")
        return entries


def _object(arguments: dict[str, _Argument]) -> Schema:
    properties = {name: argument.schema for name, argument in arguments.items()}
    required = [name for name, argument in arguments.items() if argument.required]
    return {"type": "object", "properties": properties, "required": required}


def _unused(name: str, prefix: str, taken: Collection[str]) -> str:
    while name in taken:
        name = prefix + name
    return name
