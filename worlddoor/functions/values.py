"""A function's arguments and its return value, as the JSON that the log keeps."""

import dataclasses
import json
from collections.abc import Collection, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from inspect import BoundArguments, Parameter
from pathlib import PurePath
from typing import Any
from uuid import UUID

# What agent frameworks pass to a tool beside the model's arguments. By name, so that none has to be imported.
_CONTEXTS = frozenset({"RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime"})
_NOT_JSON = (TypeError, ValueError, RecursionError)


class UnreadableError(Exception):
    """An argument has no JSON form, so no check or rule could read it."""


def arguments(call: BoundArguments, unlogged: Collection[str]) -> dict[str, Any]:
    """By name, with the defaults. Raises UnreadableError."""
    found = {}
    for name, parameter in call.signature.parameters.items():
        if parameter.kind is Parameter.VAR_KEYWORD:
            own = call.arguments.get(name, {})
        else:
            own = {
                name: call.arguments.get(name, () if parameter.kind is Parameter.VAR_POSITIONAL else parameter.default)
            }
        for key, value in own.items():
            if key in unlogged or any(kind.__name__ in _CONTEXTS for kind in type(value).__mro__):
                continue
            try:
                found[key] = json.loads(json.dumps(value, default=_simpler))
            except _NOT_JSON as error:
                if value is not parameter.default:  # such as a sentinel, which the caller did not choose
                    cure = f'If the model does not choose it, bind the function with unlogged=["{key}"]'
                    raise UnreadableError(f"its argument {key} is not JSON ({error}). {cure}") from error
    return found


def result(value: Any) -> Any:
    """The function has run, so its value is logged even if only as text, which is how a model would be shown it."""
    try:
        return json.loads(json.dumps(value, default=_simpler_or_text))
    except _NOT_JSON:
        return str(value)


def _simpler(value: Any) -> Any:
    """Never by iterating, which would use up a generator or a file before the function had it."""
    match value:
        case Enum():
            return value.value
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal() | UUID() | PurePath():
            return str(value)
        case bytes() | bytearray():
            return value.decode(errors="backslashreplace")
        case Mapping():
            return dict(value)
        case Set():
            return sorted(value, key=repr)
        case _ if hasattr(type(value), "model_dump"):
            return value.model_dump(mode="json", by_alias=True)
        case _ if dataclasses.is_dataclass(type(value)):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"it has a value of the type {type(value).__name__}")


def _simpler_or_text(value: Any) -> Any:
    try:
        return _simpler(value)
    except _NOT_JSON:
        return str(value)
