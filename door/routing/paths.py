"""The ways in which a request's path can be read.

The door forwards the caller's bytes, so its reading of a path has to be the world's reading too. Servers disagree
about escaped separators, dot segments, case and more. `split` is the door's own reading, `ambiguity` names a spelling
on which servers are known to differ, and the other functions read a path as a lenient server might.
"""

import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote

Segments = tuple[str, ...]

_UNUSUAL = re.compile(r"[^!-~]|[%\\;?#]|//|/\.\.?(?:/|$)")
_SPELLINGS = (
    (re.compile(r"%(?:2f|5c|2e)", re.IGNORECASE), "an escaped slash, backslash or dot"),
    (re.compile(r"\\"), "a backslash"),
    (re.compile(r"/\.\.?(?:/|$)"), "a '.' or '..' segment"),
    (re.compile(r"//"), "an empty segment"),
    (re.compile(r";"), "a ';'"),
    (re.compile(r"[\x00-\x1f\x7f-\x9f]"), "a control character"),
)
ESCAPED_SLASH = re.compile("%2[fF]")
_BROKEN_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_SECOND_ESCAPE = re.compile(r"%(?:2f|5c|2e|3b|25|[01][0-9a-f]|7f)", re.IGNORECASE)
# Escapes of characters that a path may hold as they are (RFC 3986, section 3.3).
_NEEDLESS_ESCAPE = re.compile(r"%(?=2[146-9a-e]|3[0-9abd]|4[0-9a-f]|5[0-9af]|6[1-9a-f]|7[0-9ae])", re.IGNORECASE)
# A leading `#` is how some worlds spell an id, as in `/orders/%23W1`.
_NAME_END = re.compile(r"[;\x00]|(?<=.)[?#]")
_BLANKS = "".join(map(chr, range(0x21)))
_MOST_DECODINGS = 4


def split(path: str) -> Segments:
    """Split on `/`, then decode each segment once. A trailing slash leaves an empty last segment."""
    segments = path[1:].split("/")
    return tuple(map(unquote, segments) if "%" in path else segments)


def split_undecoded(path: str) -> Segments:
    """Read the path as a router that matches before it decodes, for which `%65xport` is not `export`."""
    return split(_NEEDLESS_ESCAPE.sub("%25", path))


def ambiguity(path: str) -> str | None:
    """Name the spelling that makes servers disagree about this path, if it has one."""
    if not path.startswith("/"):
        return "no leading slash"
    if not _UNUSUAL.search(path):
        return None
    if _BROKEN_ESCAPE.search(path):
        return "a broken escape"
    try:
        decoded = unquote(path, errors="strict")
    except UnicodeDecodeError:
        return "bytes that are not UTF-8"
    for spelling, name in _SPELLINGS:
        if spelling.search(path):
            return name
    if _SECOND_ESCAPE.search(decoded):
        return "a value that a second decoding turns into a separator"
    if not decoded.isascii() and _separators(unicodedata.normalize("NFKC", decoded)) > _separators(decoded):
        return "a character that normalises to a separator"
    return next((name for spelling, name in _SPELLINGS if spelling.search(decoded)), None)


def fold(text: str) -> str:
    """Drop the differences of case and of Unicode form that some routers ignore."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).upper().casefold()


def lenient(path: str) -> Segments:
    """Every name in the path, for a server that decodes it to the end and ignores case, blanks and parameters."""
    if not _UNUSUAL.search(path):
        return tuple(path.lower().strip("/").split("/")) if path != "/" else ()
    names = re.split(r"[/\\]", fold(_decode_fully(path)))
    return tuple(name for part in names if (name := _NAME_END.split(part)[0].strip(_BLANKS)))


def without_dots(segments: Iterable[str]) -> Segments:
    """Apply the `.` and `..` segments, as RFC 3986, section 5.2.4 does."""
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    return tuple(kept)


def leaves_root(path: str) -> bool:
    """Whether any reading of the path's `..` segments could rise above where the path starts."""
    decoded = _decode_fully(path)
    if not path.startswith("/") or unquote(decoded) != decoded:
        return True
    depth = 0
    for segment in path.split("/"):
        # A server may leave an escaped slash alone, so one segment is worth one level at most.
        level = 1
        for name in lenient("/" + segment):
            if name == "..":
                depth -= 1
            elif name != ".":
                depth, level = depth + level, 0
            if depth < 0:
                return True
    return False


def _separators(path: str) -> int:
    return len(re.findall(r"[/\\;]|(?<=/)\.\.?(?=/|$)", path))


def _decode_fully(path: str) -> str:
    for _ in range(_MOST_DECODINGS):
        path = unquote(path)
    return path
