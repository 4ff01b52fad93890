"""Reads a JSON or YAML file into JSON values, with limits on size and depth."""

import re
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from door import values
from sealing.config import documents
from sealing.errors import InputError

_FORMS = {".json": "JSON", ".yaml": "YAML", ".yml": "YAML"}
_TAG = "tag:yaml.org,2002:"
# OpenAPI asks for YAML 1.2, and PyYAML reads 1.1, where `no` is false, `12:30` is 750 and `2024-01-31` is a date.
_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,99})",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
# What a value counts towards the size of a file with its aliases written out, besides its text.
_VALUE_BYTES = 8


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + kind, re.compile(f"(?:{pattern})$")) for kind, pattern in _PLAIN_SCALARS.items()]
    }
    # A scalar with any other tag, such as `!!binary`, stays text.
    yaml_constructors = {None: SafeConstructor.construct_scalar} | {
        _TAG + kind: SafeConstructor.yaml_constructors[_TAG + kind]
        for kind in ("null", "bool", "int", "float", "seq", "map")
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Make every key text, and refuse a repeated one, which would drop a path or an operation unseen."""
        seen = set()
        for key, _ in node.value:
            if key.tag != _TAG + "merge":
                key.tag = _TAG + "str"
                if (name := self.construct_scalar(key)) in seen:
                    raise yaml.MarkedYAMLError(problem=f'the key "{name}" is repeated', problem_mark=key.start_mark)
                seen.add(name)
        super().flatten_mapping(node)
        # Each merge of this mapping flattens it again, and must not take an overridden key for a repeated one.
        node.value = list({key.value: (key, value) for key, value in node.value}.values())


def parse(path: Path) -> Any:
    if re.match(r"https?:/", str(path)):
        raise InputError("--openapi takes a file, and fetches no URL. Save the document first.")
    text = documents.read_text(path)
    form = _FORMS.get(path.suffix.lower(), "JSON" if text.lstrip().startswith("{") else "YAML")
    try:
        if form == "JSON":
            return values.parse(text.encode())
        _check_bounds(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}: cannot be read as YAML: {_explain(error, text)}") from error
    except (yaml.YAMLError, ValueError, LookupError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as {form}: {' '.join(str(error).split())}") from error


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    """Quote the line, since the cause is often a character that an editor does not show."""
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    return f"line {number + 1}, {line[:60]!r}: {', '.join(filter(None, (error.context, error.problem)))}"


def _check_bounds(text: str) -> None:
    """Measure before loading: the C loader recurses with no limit, and a few aliases can stand for gigabytes."""
    size = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = len(event.value) + _VALUE_BYTES
            size += anchored[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += _VALUE_BYTES
            if len(opened) > values.MAX_DEPTH:
                raise ValueError(f"nested more than {values.MAX_DEPTH} deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchored[anchor] = size - start
        elif isinstance(event, yaml.AliasEvent):
            size += anchored.get(event.anchor, _VALUE_BYTES)
            if size > documents.MAX_BYTES:
                raise ValueError(f"its aliases expand to more than {documents.MAX_BYTES // 2**20} MiB")
