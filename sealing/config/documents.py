"""Reads the files that people write, and reports all their problems at once, each with its place."""

import copy
import difflib
import json
import re
import tomllib
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, time
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    ValidationError,
)
from pydantic_core import ErrorDetails

from door import values
from door.matching import conditions
from door.routing.routes import Route
from sealing.config import bounds
from sealing.errors import InputError

MAX_BYTES = 32 * 1024 * 1024
MAX_PROBLEMS = 50
POINTER = re.compile(r"(/([^/~]|~[01])*)+")  # a JSON Pointer (RFC 6901), other than the empty one
# How deep a free-form value can start, as in `checks[0].arguments.id`. This counts towards the depth limit.
_DEEPEST_PLACE = 4
# Finding the nearest name is slow, so it reads only this much of one, and this many others on each side of it.
_NAME_CHARACTERS, _NEIGHBOURS = 200, 500

Problem = tuple[str, str]
"""A place, such as `workers.refund.tools`, and what is wrong there."""


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


D = TypeVar("D", bound=BaseModel)


def _plain(value: Any) -> Any:
    """TOML has dates, and numbers that JSON lacks. They become text, as they would be in a request."""
    try:
        return values.clean(json.loads(json.dumps(value, default=date_text)), _DEEPEST_PLACE)
    except RecursionError:
        raise ValueError(f"nested more than {values.MAX_DEPTH} deep") from None


def _exact(value: Any) -> Any:
    """As `_plain`, for what is never stored or signed as JSON: a schema's bound of 2**63 - 1 must stay a number."""
    _plain(value)
    return json.loads(json.dumps(value, default=date_text), parse_constant=str)


def date_text(value: object) -> str:
    if not isinstance(value, date | time):
        raise ValueError(f"a {type(value).__name__} is no JSON value")
    return value.isoformat()


def _normalise_route(route: str) -> str:
    """So that `get /a` and `GET /a` have one digest. A bad route is left for the document's rules to report."""
    with suppress(ValueError):
        return str(Route.parse(route))
    return route


def _conditions(table: dict[str, Any]) -> dict[str, Any]:
    conditions.parse(table)
    return table


def _pointer(text: str) -> str:
    if not POINTER.fullmatch(text):
        raise ValueError(f'"{text}" is not a JSON Pointer, such as "/orders/*/updated_at"')
    return text


Json = Annotated[JsonValue, BeforeValidator(_plain)]
Conditions = Annotated[dict[str, Json], Field(min_length=1), AfterValidator(_conditions)]
Selectors = Annotated[list[str], Field(min_length=1)]
Pointer = Annotated[str, AfterValidator(_pointer)]
ExactJson = Annotated[JsonValue, BeforeValidator(_exact)]
RouteText = Annotated[str, AfterValidator(_normalise_route)]

# For a key that takes one value or several. Only the branch that was meant then reports its errors.
_ONE, _MANY = "<one>", "<many>"
ONE, MANY = Tag(_ONE), Tag(_MANY)
ONE_OR_MANY = Discriminator(lambda value: _MANY if isinstance(value, list | dict) else _ONE)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path}: is larger than {MAX_BYTES // 2**20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8.") from error


def read(path: Path) -> Any:
    """Parse a `.json` file as JSON, and any other as TOML."""
    text = read_text(path)
    form = "JSON" if path.suffix.lower() == ".json" else "TOML"
    if problem := bounds.json_problem(text) if form == "JSON" else bounds.toml_problem(text):
        raise InputError(f"{path}: {problem}")
    try:
        return json.loads(text, object_pairs_hook=values.unique_keys) if form == "JSON" else tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: is not valid {form}: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path}: is nested too deeply") from error


def validate(model: type[D], data: Any, source: object, rules: Callable[[D], Iterable[Problem]] = lambda _: ()) -> D:
    """Check the shape of `data` and then its `rules`. Raises one InputError with every problem of both kinds."""
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if key != "$schema"}
    try:
        document = model.model_validate(data)
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False, include_context=False, include_input=False)
        of_shape = ((_place(error), _explain(model, error)) for error in errors)
        problems = _first(chain(of_shape, _of_the_rest(model, data, errors, rules)))
    else:
        if not (problems := _first(rules(document))):
            return document
    lines = [f"{source}: {place}: {message}" if place else f"{source}: {message}" for place, message in problems]
    raise InputError(*lines)


def _first(problems: Iterable[Problem]) -> list[Problem]:
    """Looks no further than the limit, since a hostile file has millions."""
    found: dict[Problem, None] = {}
    for problem in problems:
        if len(found) == MAX_PROBLEMS and problem not in found:
            return [*found, ("", f"has more problems than these {MAX_PROBLEMS}")]
        found[problem] = None
    return list(found)


def _of_the_rest(
    model: type[D], data: Any, errors: list[ErrorDetails], rules: Callable[[D], Iterable[Problem]]
) -> Iterator[Problem]:
    """The rules run with the invalid values removed. Those keys and their tables are not reported a second time."""
    wrong = {_place(error) for error in errors if error["type"] != "extra_forbidden"}
    wrong |= {place.rpartition(".")[0] for place in wrong}
    with suppress(ValidationError, RecursionError):
        rest = model.model_validate(_without(data, errors))
        yield from ((place, message) for place, message in rules(rest) if place not in wrong)


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is not declared, with the nearest one and the others that are."""
    names = sorted(known)
    at = bisect(names, name)
    near = names if len(names) <= 2 * _NEIGHBOURS else names[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
    nearest = difflib.get_close_matches(name[:_NAME_CHARACTERS], near, n=1)
    guess = f' Did you mean "{nearest[0]}"?' if nearest else ""
    listed = ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
    return f'no {kind} is named "{name}".{guess} Known: {listed or "none"}.'


def _place(error: ErrorDetails) -> str:
    keys = (key for key in error["loc"] if key not in (_ONE, _MANY))
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")


def _explain(model: type[BaseModel], error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden":
        return unknown("key", str(error["loc"][-1]), _keys_at(model, error["loc"][:-1]))
    if error["type"] == "missing":
        return "is required"
    if error["type"] in ("model_type", "dict_type"):
        return "should be a table of keys and values"
    return error["msg"].removeprefix("Value error, ").removeprefix("Input ")


@cache
def _schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema()


def _keys_at(model: type[BaseModel], place: tuple[str | int, ...]) -> Iterator[str]:
    node = schema = _schema(model)
    for key in place:
        node = node.get("properties", {}).get(key) or node.get("items") or node.get("additionalProperties") or {}
        node = node.get("anyOf", [node])[0]
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    yield from node.get("properties", ())


def _without(data: Any, errors: list[ErrorDetails]) -> Any:
    """The document without its invalid keys, so that the rules can still be checked on the rest."""
    data, wrong = copy.deepcopy(data), []
    for error in errors:
        node, last = data, None
        for key in error["loc"]:
            if isinstance(node, dict) and key in node:
                last, node = (node, key), node[key]
            elif isinstance(node, list) and isinstance(key, int):
                node = node[key]
        if last and error["type"] != "missing":
            wrong.append(last)
    for table, key in wrong:
        table.pop(key, None)
    return data
