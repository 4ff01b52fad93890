"""Lists the names of a request's top-level fields, for `overrides` to look through.

`arguments` and `multipart` parse strictly, and give up on anything unusual. This module parses as leniently as any
server does. It may find a name that no server would, and it raises UnreadableError if it may have missed one.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from door import values
from door.messages import headers
from door.messages.bodies import Body
from door.messages.requests import Request
from door.tokens import TOKEN_PREFIX

MAX_PARTS = 10_000

# Every name that `overrides` looks for holds one of these, in lower case. Text with neither needs no parsing.
# Each starts with fixed text, and so is quick to search for. Neither is in `payment_method`.
_KEYWORDS = (
    re.compile(rb"method(?:(?<=[_.]method)(?<![a-z0-9].method)|(?<=httpmethod)|(?<=http.method))"),
    re.compile(rb"rest.route"),
)

# The charsets in which a byte below 128 is always that character of ASCII, and no other bytes can spell one.
_ASCII_CHARSET = rb"(?:utf-?8|(?:us-)?ascii|iso[-_]?8859-\d+|latin-?\d|(?:windows-|cp)125\d)"
_OTHER_CHARSET = re.compile(rb'\bcharset(?!\s*=\s*("?)%b\1\s*(?:;|$))' % _ASCII_CHARSET)
# Labels that clients put in Content-Encoding, and that no server takes for compression.
_NO_CODING = re.compile(_ASCII_CHARSET + rb"|aws-chunked")

_FORM_NAME = re.compile(rb"(?:^|[&;])([^&;=]+)")
_WHOLE_FORM = re.compile(rb"[!-<>-~]*+=[!-~]*+\s*")
_JSON_START = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*+[{\[]")
_JSON_OBJECT = re.compile(rb'[\s\0\xef\xbb\xbf\xfe\xff]*+\{[\s\0]*+["}]')
_LENIENT_OBJECT = re.compile(rb"[\s\xef\xbb\xbf\xfe\xff]*+\{(?![{%])")  # `{{` and `{%` start templates
_JSON_NAME = re.compile(rb"""(?<![\w$\\-])["']?([\w$-]{7,32}+)["']?\s*+:""")
_JSON_LETTER = re.compile(rb"\\u00(2[4d]|5f|[46][1-9a-f]|[57][0-9a])", re.IGNORECASE)

_BOUNDARY = re.compile(
    rb"""((?:(?!boundary).)*;\s*)boundary=(?:([\w'()+./:=?-]{1,200})|"([\w'()+./:=?-][\w'()+./:=? -]{0,199})(?<! )")"""
    rb"\s*(?:;(?!.*boundary).*)?",
    re.IGNORECASE,
)
_PART_NAME = re.compile(
    rb"""(?:(?<![a-z])name[^\w=]*+=|content-id:)(?=[="'\s\x80-\xff]*+([^"';,()<>@:/?={}\s\x80-\xff]*))""", re.IGNORECASE
)
_PLAIN_HEAD = re.compile(rb"(?:[\w-]+:[^\x00-\x08\x0a-\x1f]{0,4000}+(?:\r\n|\Z))++")
_ODD_DISPOSITION = re.compile(
    rb'^content-disposition:(?![ \t]*+[\w-]+(?:; *[\w*-]+=(?:"(?:[^"\\\r]|\\.)*+"|[^;"=\r]*+))*+;? *(?:\r|\Z))',
    re.IGNORECASE | re.MULTILINE,
)
# RFC 2231 and RFC 2047 give a name a charset of its own.
_ENCODED_NAME = re.compile(rb"(?<![a-z])name(?:\*|\s*=[^;\r=]*+=\?)", re.IGNORECASE)


class UnreadableError(Exception):
    """The request may have more fields than those found so far."""


def names(request: Request, body: Body) -> Iterator[str]:
    """Yield at least the names that hold a keyword. Then raise UnreadableError if there could be more."""
    content_type = headers.get(request.headers, b"content-type")
    kind, other_charset = _body_kind(content_type)
    if request.query:
        yield from _in_form(request.query.encode())
        if other_charset:
            raise UnreadableError("Django decodes the query by the charset in Content-Type")
    if not request.body:
        return
    # Many servers parse JSON whatever the declared type, and some can be set to parse a form so.
    if like_json := _JSON_START.match(body.data):
        yield from _in_json(body.data)
    if kind == "form" or (not like_json and _WHOLE_FORM.fullmatch(body.data)):
        yield from _in_form(body.data)
    if kind == "multipart":
        yield from _in_multipart(body.data, content_type)
    if body.data is not request.body and kind in ("form", "multipart"):
        # Most servers ignore Content-Encoding, and gzip has places for plain text.
        yield from _in_form(request.body) if kind == "form" else _in_parts(request.body)
    _check_headers(request, body, content_type)


@lru_cache(maxsize=256)
def _body_kind(content_type: bytes) -> tuple[str, bool]:
    """How servers read a body of this type, and whether its charset could hide a name."""
    lower = content_type.lower()
    other_charset = bool(_OTHER_CHARSET.search(lower))
    if lower.lstrip().startswith(b"multipart/"):
        return "multipart", other_charset
    # Rack reads a POST with no type as a form.
    if b"urlencoded" in lower or not lower.partition(b";")[0].strip(b" \t,"):
        return "form", other_charset
    return "json" if b"json" in lower else "upload", other_charset


def _check_headers(request: Request, body: Body, content_type: bytes) -> None:
    kind, other_charset = _body_kind(content_type)
    if other_charset and (kind != "upload" or b"utf-7" in content_type.lower()):
        raise UnreadableError("the body's charset is not UTF-8")
    if kind != "upload" and b"\0" in body.data[:8] and _JSON_OBJECT.match(body.data):
        raise UnreadableError("the body is JSON in UTF-16 or UTF-32")
    coding = b"" if body.whole else headers.get(request.headers, b"content-encoding").lower()
    if coding and not _NO_CODING.fullmatch(coding):
        raise UnreadableError("the body's Content-Encoding cannot be undone")
    if b"," in content_type and _has_two_types(request):
        raise UnreadableError("the body has two types")
    # The world would get no Content-Type in either case.
    if TOKEN_PREFIX.encode() in content_type or b"content-" in headers.get(request.headers, b"connection").lower():
        raise UnreadableError("a header that describes the body would be dropped")


def _has_two_types(request: Request) -> bool:
    """Some servers take the first, some the last, and some join them."""
    given = {value for name, value in request.headers if name == b"content-type"}
    return len(given) > 1 or b"multipart/" in given.pop().lower()[1:]


def _in_form(data: bytes) -> list[str]:
    """Rack and older versions of Python split on `;` too."""
    text = b"&".join(set(_FORM_NAME.findall(data))).replace(b"+", b" ")
    if b"%" in text:
        text = unquote_to_bytes(text.replace(b"%u00", b"%"))
    return text.decode(errors="replace").split("&") if _has_keyword(text) else []


def _in_json(data: bytes) -> list[str]:
    """If the body is not valid JSON, a lenient parser may still read an object, so a key at any depth counts."""
    text = data.replace(b"\0", b"")
    if b"\\u00" in text:
        text = _JSON_LETTER.sub(lambda escape: bytes.fromhex(escape[1].decode()), text)
    if not _has_keyword(text) or not _LENIENT_OBJECT.match(text):
        return []
    for documents in ([data], data.splitlines()):
        with suppress(ValueError):
            parsed = (values.parse(each, repeats=True) for each in documents if each)
            return [name for content in parsed if isinstance(content, dict) for name in content]
    return [name.decode() for name in set(_JSON_NAME.findall(text))]


def _in_multipart(data: bytes, content_type: bytes) -> Iterator[str]:
    """Parsers differ on where a part may start, so whatever follows the boundary is taken for a part's head."""
    given = _BOUNDARY.fullmatch(content_type)
    if not given:
        yield from _in_parts(data)
        raise UnreadableError("the multipart body has no plain boundary")
    pieces = data.split(b"--" + (given[2] or given[3]), MAX_PARTS)
    heads = [piece.lstrip().partition(b"\r\n\r\n")[0] for piece in pieces]
    heads = [head for head in heads if b"content-" in head.lower()]
    for head in heads:
        yield from _in_parts(head)
    if len(pieces) > MAX_PARTS:
        raise UnreadableError(f"the multipart body has {MAX_PARTS} parts or more")
    if any(not _PLAIN_HEAD.fullmatch(h) or _ODD_DISPOSITION.search(h) or _ENCODED_NAME.search(h) for h in heads):
        raise UnreadableError("a part of the multipart body has headers that servers read differently")


def _in_parts(head: bytes) -> list[str]:
    """Rack takes the last `name=` even inside quotes, or else `Content-ID`."""
    found = set(_PART_NAME.findall(head.replace(b"\\", b"")))
    return [unquote_to_bytes(name).decode(errors="replace") for name in found]


def _has_keyword(text: bytes) -> bool:
    lower = text.lower()
    return any(keyword.search(lower) for keyword in _KEYWORDS)
