"""A call's arguments: path values, then query values, then the body's keys. Later ones win."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from door import headers, values
from door.bodies import Body
from door.requests import FORM, Request

MAX_BYTES = 1024 * 1024
MAX_FORM_FIELDS = 10_000

_OTHER_CHARSET = re.compile(r'charset\s*=\s*"?+(?!utf-?8|us-ascii)')
_METHOD_FIELD = re.compile(rb"""(?:^|[&;"'=])(?:_|%5[fF])method(?:["'=\r\[]|%5[bB])""")


@dataclass(frozen=True, slots=True)
class Arguments:
    values: dict[str, Any]
    conflicts: list[str]
    complete: bool
    overrides_method: bool


def read(request: Request, path_values: Mapping[str, str], body: Body) -> Arguments:
    content_type = headers.get(request.headers, b"content-type").decode(errors="replace").lower()
    from_query, query_complete = _fields(request.query)
    from_body, body_complete = _body_keys(body, content_type)
    merged: dict[str, Any] = {name: values.clean_text(value) for name, value in path_values.items()}
    conflicts = set()
    for source in (from_query, from_body):
        for name in merged.keys() & source.keys():
            if values.as_text(merged[name]) != values.as_text(source[name]):
                conflicts.add(name)
        merged |= source
    complete = query_complete and body_complete
    overrides = "_method" in from_query or "_method" in from_body
    if not complete:
        overrides = overrides or any(map(_METHOD_FIELD.search, (body.data, request.query.encode())))
    kept = _smallest(merged) if len(body.data) > MAX_BYTES else merged
    return Arguments(kept, sorted(conflicts), complete and len(kept) == len(merged), overrides)


def _fields(text: str) -> tuple[dict[str, Any], bool]:
    """Read a query or a form. A repeated name becomes a list."""
    if not text:
        return {}, True
    try:
        lists = parse_qs(text, keep_blank_values=True, max_num_fields=MAX_FORM_FIELDS)
    except ValueError:
        return {}, False
    fields = values.clean({name: found[0] if len(found) == 1 else found for name, found in lists.items()})
    # Some servers split on `;` too, and each has its own idea of bytes that are not UTF-8.
    return fields, ";" not in text and "\ufffd" not in str(fields)


def _body_keys(body: Body, content_type: str) -> tuple[dict[str, Any], bool]:
    """Many servers parse JSON whatever the declared type, so it is tried first."""
    if not body.data or not body.whole:
        return {}, body.whole
    is_form = content_type.startswith(FORM)
    plain = not _OTHER_CHARSET.search(content_type) and "multipart/" not in content_type
    try:
        content = values.parse(body.data)
    except values.RepeatedKeyError:
        content, plain = body.json(), False
    except ValueError:
        if not is_form:
            return {}, False
        fields, complete = _fields(body.data.decode(errors="replace"))
        repeats = any(isinstance(value, list) for value in fields.values())
        return fields, complete and plain and not repeats and not body.data.lstrip().startswith((b"{", b"["))
    if not isinstance(content, dict):
        return {}, False
    return content, plain and not (FORM in content_type and b"=" in body.data)


def _smallest(arguments: dict[str, Any]) -> dict[str, Any]:
    """As many arguments as fit in a row, the largest left out first."""
    room, kept = MAX_BYTES, {}
    for size, name in sorted((len(name) + len(json.dumps(value)) + 4, name) for name, value in arguments.items()):
        room -= size
        if room < 0:
            break
        kept[name] = arguments[name]
    return kept
