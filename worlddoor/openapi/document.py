"""A Swagger 2.0 or OpenAPI 3 document: its base path, its operations, and the references within it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from jsonpointer import JsonPointerException, resolve_pointer
from pydantic import BaseModel, ConfigDict, Field, model_validator

from door.routing.routes import Route
from sealing.config import documents
from sealing.errors import InputError
from worlddoor.openapi.parsing import parse

MAX_REFERENCE_CHAIN = 32

_NOT_METHODS = {"summary", "description"}
_ORIGIN = re.compile(r"^(?:[^/]*//)?[^/]*")


class Part(BaseModel):
    """The keys that we use of an OpenAPI object. The others are never looked at, so their faults do no harm."""

    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


P = TypeVar("P", bound=Part)


class _Variable(Part):
    default: str = ""


class _Server(Part):
    url: str = ""
    variables: dict[str, _Variable] = {}

    @property
    def base_path(self) -> str:
        url = self.url
        for name, variable in self.variables.items():
            url = url.replace(f"{{{name}}}", variable.default)
        return _ORIGIN.sub("", url).rstrip("/")


class _Info(Part):
    title: str = ""


class _Root(Part):
    info: _Info = Field(default_factory=_Info)
    servers: list[_Server] = []
    base_path: str = Field(default="", alias="basePath")
    consumes: list[str] = []
    paths: dict[str, Any] = {}


class _PathItem(Part):
    servers: list[_Server] = []
    parameters: list[Any] = []


class Details(_PathItem):
    id: str = Field(default="", alias="operationId")
    tags: list[str] = []
    summary: str = ""
    description: str = ""
    consumes: list[str] = []
    body: Any = Field(default=None, alias="requestBody")


@dataclass(frozen=True, eq=False)
class Operation:
    method: str  # `*` for a whole path that could not be read
    path: str
    details: Details = field(default_factory=Details)
    route: Route | None = None  # None if there is a problem
    problem: str = ""

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


class Document:
    def __init__(self, path: Path) -> None:
        self._data = parse(path)
        version = self._data.get("openapi", self._data.get("swagger")) if isinstance(self._data, dict) else None
        if not isinstance(version, str | int | float):
            raise InputError(f"{path}: is not an OpenAPI document: it has no `openapi` or `swagger` version at the top")
        if str(version).partition(".")[0] not in ("2", "3"):
            raise InputError(f"{path}: has version {version}. Only Swagger 2.0 and OpenAPI 3 can be read.")
        root = documents.validate(_Root, self._data, path)
        self.title = root.info.title
        self.consumes = root.consumes
        self.base_path = root.servers[0].base_path if root.servers else f"/{root.base_path.strip('/')}".rstrip("/")
        self._items = {key: item for key, item in root.paths.items() if not key.startswith("x-")}
        self.operations = self.read_operations(keep_base_path=False)
        if not self.operations:
            raise InputError(f"{path}: has no operations under `paths`")

    def read_operations(self, *, keep_base_path: bool) -> list[Operation]:
        """With `keep_base_path`, each route starts at its server's root instead of at the base path."""
        root = "" if keep_base_path else self.base_path
        return [operation for path, item in self._items.items() for operation in self._operations(root, path, item)]

    def resolve(self, node: Any) -> Any:
        """What a node refers to, with its own keys on top. Raises InputError unless that is within the document."""
        for _ in range(MAX_REFERENCE_CHAIN):
            if not isinstance(node, dict) or not isinstance(reference := node.get("$ref"), str):
                return node
            if not reference.startswith("#"):
                raise InputError(f'"{reference}" is outside the document, and is not followed')
            try:
                target = resolve_pointer(self._data, unquote(reference[1:]))
            except (JsonPointerException, ValueError) as error:
                raise InputError(f'"{reference}" refers to nothing') from error
            own = {key: value for key, value in node.items() if key != "$ref"}
            node = target | own if own and isinstance(target, dict) else target
        raise InputError(f'"{reference}" refers only to further references')

    def read(self, model: type[P], node: Any, place: str) -> P:
        return documents.validate(model, self.resolve(node), place)

    def _operations(self, root: str, path: str, node: Any) -> Iterator[Operation]:
        try:
            item = self.read(_PathItem, node or {}, "the path")
        except InputError as error:
            yield Operation("*", path, problem="; ".join(error.problems))
            return
        # Any other key counts as a method, so that one the door does not know is named rather than missed.
        for key, operation in (item.model_extra or {}).items():
            if key not in _NOT_METHODS and not key.startswith("x-"):
                yield self._operation(key.upper(), root, path, item, operation)

    def _operation(self, method: str, root: str, path: str, item: _PathItem, node: Any) -> Operation:
        details = Details()
        try:
            details = self.read(Details, node, "the operation")
            details = details.model_copy(update={"parameters": item.parameters + details.parameters})
            route = Route.parse(f"{method} {self._below(root, details.servers or item.servers)}{path}")
        except (InputError, ValueError) as error:
            return Operation(method, path, details, problem=str(error).replace("\n", "; "))
        return Operation(method, path, details, route)

    def _below(self, root: str, servers: list[_Server]) -> str:
        own = servers[0].base_path if servers else self.base_path
        if not f"{own}/".startswith(f"{root}/"):
            raise InputError(
                f"its own server, {servers[0].url}, is outside the base path {root}. Import with --keep-base-path"
            )
        return own.removeprefix(root)
