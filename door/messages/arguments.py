"""A call's arguments: path values, then query values, then the body's keys. Later ones win."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qsl

from door import values
from door.messages import headers, multipart, overrides
from door.messages.bodies import Body
from door.messages.overrides import Override
from door.messages.requests import FORM, Request

MAX_BYTES = 1024 * 1024
MAX_UNNAMED_BYTES = 64 * 1024
MAX_FORM_FIELDS = 10_000

_OTHER_CHARSET = re.compile(r'charset\s*=\s*"?+(?!utf-?8|us-ascii)')
_METHOD_FIELD = re.compile(rb"""(?:^|[&;"'=])(?:_|%5[fF])method(?:["'=\r\[]|%5[bB])""")
# The types of a body that is one file or one document, and no set of fields. Many clients declare none for a file.
_FILE_TYPE = re.compile(
    r"$|(?:text|image|audio|video|font)/"
    r"|application/(?:octet-stream|pdf|zip|gzip|x-tar|graphql|sql|x-ndjson|(?:[\w.-]+\+)?xml|vnd\.openxmlformats)"
)
# How JSON and XML begin, in UTF-8, UTF-16 or UTF-32.
_STRUCTURED = re.compile(rb"[\s\x00\xef\xbb\xbf\xfe\xff]*[\[{<]")

Unnamed = list[str | None]
"""The parts of a request that no argument names, such as a file or a JSON list. None is a binary or a large one."""


@dataclass(slots=True)
class Arguments:
    values: dict[str, Any]
    conflicts: list[str]
    complete: bool  # the request holds nothing but `values`
    override: Override | None  # what a server may route by, in place of the request line
    unnamed: Unnamed | None = None  # what `values` leaves out, or None if that is nothing or unknown


@dataclass(slots=True)
class _Source:
    """What a query or a body holds."""

    fields: dict[str, Any]
    readable: bool  # every server would read it as the door did
    unnamed: Unnamed | None = None


def read(request: Request, path_values: Mapping[str, str], body: Body) -> Arguments:
    content_type = headers.get(request.headers, b"content-type")
    query, content = _urlencoded(request.query), _body(body, content_type)
    merged: dict[str, Any] = {name: values.clean_text(value) for name, value in path_values.items()}
    conflicts = set()
    for source in (query.fields, content.fields):
        for name in merged.keys() & source.keys():
            if values.as_text(merged[name]) != values.as_text(source[name]):
                conflicts.add(name)
        merged |= source
    kept = _smallest(merged) if len(body.data) > MAX_BYTES else merged
    readable = query.readable and content.readable and len(kept) == len(merged)
    unnamed = content.unnamed if readable else None
    complete = readable and unnamed is None
    override = overrides.find(request, body)
    # If the door may have misread the fields, anything that looks like `_method` is refused to every caller.
    if override:
        has_list = any(isinstance(value, list) for value in content.fields.values())
        unsure = not complete or has_list or b"multipart/" in content_type.lower()
        if unsure and any(map(_METHOD_FIELD.search, (body.data, request.query.encode()))):
            override = replace(override, barred=True)
    return Arguments(kept, sorted(conflicts), complete, override, unnamed)


def _body(body: Body, content_type: bytes) -> _Source:
    """Many servers parse JSON whatever the declared type, so it is tried first."""
    if not body.data or not body.whole:
        return _Source({}, body.whole)
    declared = content_type.decode(errors="replace").lower()
    plain = not _OTHER_CHARSET.search(declared) and "multipart/" not in declared
    try:
        content = values.parse(body.data)
    except values.RepeatedKeyError:
        content, plain = body.json(), False
    except ValueError:
        if "multipart/" in declared:
            return _multipart(content_type, body.data)
        if declared.startswith(FORM):
            form = _urlencoded(body.data.decode(errors="replace"))
            return _Source(form.fields, form.readable and plain and not body.data.lstrip().startswith((b"{", b"[")))
        return _whole(body.data, plain and bool(_FILE_TYPE.match(declared)))
    plain = plain and not (FORM in declared and b"=" in body.data)
    return _Source(content, plain) if isinstance(content, dict) else _whole(body.data, plain)


def _urlencoded(text: str) -> _Source:
    if not text:
        return _Source({}, True)
    try:
        fields = _grouped(parse_qsl(text, keep_blank_values=True, max_num_fields=MAX_FORM_FIELDS))
    except ValueError:
        return _Source({}, False)
    # Some servers split on `;` too, and each has its own idea of bytes that are not UTF-8.
    return _Source(fields, ";" not in text and "\ufffd" not in str(fields))


def _multipart(content_type: bytes, data: bytes) -> _Source:
    try:
        parts = multipart.read(content_type, data)
        fields = _grouped((part.name, part.content.decode()) for part in parts if part.filename is None)
    except ValueError:
        return _Source({}, False)
    files = [text for part in parts if part.filename for text in (part.filename.encode(), part.content)]
    return _Source(fields, True, _texts(files) or None)


def _whole(data: bytes, plain: bool) -> _Source:
    """A body with no named fields. JSON or XML that cannot be kept counts as unreadable, but a file does not."""
    texts = _texts([data])
    return _Source({}, plain and (texts != [None] or not _STRUCTURED.match(data)), texts)


def _texts(contents: Iterable[bytes]) -> Unnamed:
    texts: Unnamed = []
    room = MAX_UNNAMED_BYTES
    for content in contents:
        texts.append(None)
        if len(content) <= room and b"\x00" not in content:
            with suppress(UnicodeDecodeError):
                texts[-1], room = content.decode("utf-8-sig"), room - len(content)
    return texts


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A repeated name becomes a list."""
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        lists.setdefault(values.clean_text(name), []).append(values.clean_text(value))
    return {name: found[0] if len(found) == 1 else found for name, found in lists.items()}


def _smallest(arguments: dict[str, Any]) -> dict[str, Any]:
    """As many arguments as fit in a row, the largest left out first."""
    room, kept = MAX_BYTES, {}
    for size, name in sorted((len(name) + len(json.dumps(value)) + 4, name) for name, value in arguments.items()):
        room -= size
        if room < 0:
            break
        kept[name] = arguments[name]
    return kept
