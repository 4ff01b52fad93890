"""Reads a `multipart/form-data` body (RFC 7578), but only one that every server would read in the same way."""

import re
from dataclasses import dataclass, field

from python_multipart import MultipartParser

MAX_PARTS = 1000

_TYPE = re.compile(
    rb"multipart/form-data(?:; ?charset=utf-8)?; ?boundary=(\"?)([\w'()+,./:=?-]{1,70})\1(?:; ?charset=utf-8)?",
    re.IGNORECASE,
)
# .NET leaves the quotes out, and repeats a file's name as `filename*`.
_DISPOSITION = re.compile(
    r'form-data; ?name=(?:"(?P<quoted>[^"\\%]+)"|(?P<bare>[\w.-]+))'
    r'(?:; ?filename=(?P<file>"[^"]*(?<!\\)"|[\w.-]+)(?:; ?filename\*=[\w\'%.-]+)?)?'
)
_PLAIN_HEADER = re.compile(
    rb"content-length:\d+|content-transfer-encoding:(?:binary|[78]bit)"
    rb"|content-type:(?!multipart/)[\w.+-]+/[\w.+-]+(?:; ?charset=\"?(?:utf-?8|us-ascii)\"?)?"
)
# No server decodes a file, so its charset or codec changes no field.
_FILE_TYPE = re.compile(rb"content-type:(?!multipart/)[\w.+-]+/[\w.+-]+(?:; ?(?!name)[\w-]+=[\w\".,+ -]+)*")


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    filename: str | None  # None for a text field
    content: bytes


@dataclass(slots=True)
class _RawPart:
    head: bytearray = field(default_factory=bytearray)
    content: bytearray = field(default_factory=bytearray)


def read(content_type: bytes, body: bytes) -> list[Part]:
    """Raises ValueError if the body is malformed, or if servers could differ over what it holds."""
    if not (declared := _TYPE.fullmatch(content_type)):
        raise ValueError("the type is not plainly multipart/form-data")
    delimiter = b"--" + declared[2]
    delimiters = body.count(delimiter)
    if delimiters > MAX_PARTS + 1 or not body.startswith(delimiter) or not body.rstrip().endswith(delimiter + b"--"):
        raise ValueError("the body has too many parts, or text before the first or after the last")
    parts = _split(declared[2], body)
    # A lenient server splits at a delimiter that a strict one takes for content.
    if delimiters != len(parts) + 1:
        raise ValueError("a part holds the delimiter")
    return list(map(_part, parts))


def _split(boundary: bytes, body: bytes) -> list[_RawPart]:
    parts: list[_RawPart] = []
    parser = MultipartParser(
        boundary,
        {
            "on_part_begin": lambda: parts.append(_RawPart()),
            "on_header_field": lambda data, start, end: parts[-1].head.extend(b"\n%b:" % data[start:end].lower()),
            "on_header_value": lambda data, start, end: parts[-1].head.extend(data[start:end]),
            "on_part_data": lambda data, start, end: parts[-1].content.extend(data[start:end]),
        },
    )
    parser.write(body)
    return parts


def _part(raw: _RawPart) -> Part:
    unusual = [line for line in raw.head.split(b"\n")[1:] if not _PLAIN_HEADER.fullmatch(line.lower())]
    if b"filename=" in raw.head:
        unusual = [line for line in unusual if not _FILE_TYPE.fullmatch(line.lower())]
    header, _, value = unusual[0].decode().partition(":") if len(unusual) == 1 else ("", "", "")
    if header != "content-disposition" or not (found := _DISPOSITION.fullmatch(value)):
        raise ValueError("a part's headers are not plain")
    name, filename = found["quoted"] or found["bare"], found["file"] and found["file"].strip('"')
    if filename is None and b"filename=" in raw.head:
        raise ValueError("a field looks like a file")
    # Some servers take a part with an empty file name for a field, and `_charset_` says how to decode the others.
    if (filename == "" and raw.content) or name == "_charset_":
        raise ValueError("servers differ over what a part is")
    return Part(name, filename, bytes(raw.content))
