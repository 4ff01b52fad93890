"""Finds headers and fields, such as `X-HTTP-Method-Override` or `_method`, that could change a request's route."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

from door.messages import fields
from door.messages.bodies import Body
from door.messages.requests import Request
from door.routing.actions import Action, Router
from door.tokens import TOKEN_PREFIX

# No client needs these for anything else, so not even the agent may send them.
_BARRED_HEADERS = frozenset(
    b"x-http-method-override x-http-method x-method-override x-original-method x-forwarded-method"
    b" x-original-url x-original-uri x-rewrite-url x-forwarded-uri".split()
)
_METHOD_HEADER = re.compile(
    rb"(?:x-)?(?:(?:http|request|original|forwarded|override)-method(?:-override)?|method-override)|x?-method"
)
_PATH_HEADER = re.compile(
    rb"(?:x-)?(?:(?:envoy-)?(?:original|forwarded|rewrite|override|replaced)-(?:url|uri|path|prefix|context|script-name)"
    # The variables of CGI and WSGI, which gunicorn lets a proxy on the same machine set.
    rb"|script-(?:name|url|filename)|(?:orig-)?path-info|(?:request|raw|document)-uri|(?:redirect|unencoded)-url"
    rb"|query-string|uwsgi-.*)"
)
# Under such a name, uWSGI takes a header for the real one, and would read the body differently from the door.
_BODY_HEADERS = frozenset({b"content-type", b"content-length", b"content-encoding", b"transfer-encoding"})

# PHP reads a dot as `_`, and ends a name at NUL. qs, multer and Rack find it inside brackets, or before them.
# A name that is added here must hold one of the keywords in `fields`, or it is never seen.
_FIELD = re.compile(
    r"\W*?(?:__proto__\W+?)?(?:[_.]{1,2}method|[_.$]http_?method|x[-_.]http[-_.]method(?:[-_.]override)?"
    r"|(?P<path>rest[_. \[]route))\s*+(?![^\[\].\0])",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Override:
    reason: str
    barred: bool = False  # refused even to the agent, whichever route it leads to
    paths: tuple[str, ...] = ()  # paths or prefixes that the world may use instead of the path, add, or remove

    def reaches_hook(self, path: str, router: Router) -> bool:
        # With no tool, the router assumes any method. After `//`, it assumes that any names may be dropped.
        readings = [path, *(f"//{each}" for given in self.paths for each in _combined(given, path))]
        return any(router.reaches_hook(reading, Action()) for reading in readings)


def find(request: Request, body: Body) -> Override | None:
    """Every override in the request, merged into one."""
    found = [override for name, value in request.headers if _is_suspect(name) for override in _in_header(name, value)]
    if request.query or request.body:
        found += _in_fields(request, body)
    if not found:
        return None
    strictest = max(found, key=lambda override: override.barred)
    return Override(strictest.reason, strictest.barred, tuple(path for override in found for path in override.paths))


@lru_cache(maxsize=1024)
def _is_suspect(name: bytes) -> bool:
    return any(_in_header(name, b""))


def _in_header(name: bytes, value: bytes) -> Iterator[Override]:
    # CGI, WSGI and PHP turn every such character of a name into `_`, so they cannot tell these spellings apart.
    plain, reason = re.sub(rb"[^a-z0-9]", b"-", name), f"{name.decode()} would override the route"
    if plain in _BARRED_HEADERS:
        yield Override(reason, barred=True)
    elif TOKEN_PREFIX.encode() in value:
        return  # a header that quotes a channel is never forwarded
    elif _METHOD_HEADER.fullmatch(plain):
        yield Override(reason)
    elif _PATH_HEADER.fullmatch(plain):
        yield Override(reason, paths=tuple(part.strip() for part in value.decode(errors="replace").split(",")))
    elif plain in _BODY_HEADERS and plain != name:
        yield Override(f"some servers read {name.decode()} as {plain.decode()}, so the body could override the route")


def _in_fields(request: Request, body: Body) -> Iterator[Override]:
    path_seen = False
    try:
        for name in fields.names(request, body):
            if not (match := _FIELD.match(name)):
                continue
            paths: tuple[str, ...] = ()
            if match["path"] and not path_seen:
                # Its value is somewhere in here, however the server splits the fields.
                text, path_seen = f"{request.query}&{body.data.decode(errors='replace')}", True
                paths = (re.sub(r'[&;="\s]', "/", text),)
            yield Override(f"{name[:100]} would override the route", name == "_method", paths)
    except fields.UnreadableError as error:
        yield Override(f"{error}, so the door cannot tell whether the request overrides the route")


def _combined(given: str, path: str) -> Iterator[str]:
    """gunicorn cuts a prefix off as text, so `/a/b` leaves `c` of `/a/bc`. The prefix may start with a base path."""
    for prefix, whole in ((given, path), (unquote(given), unquote(path))):
        last = "/" + prefix.rpartition("/")[2]
        yield f"{prefix}/{whole}"
        yield whole.replace(last, last + "/")
