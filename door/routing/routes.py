"""Route templates, and tools: what a contract declares about a world."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, Self
from urllib.parse import quote, unquote

from door.routing import paths
from door.routing.styles import Encoding
from door.values import as_text

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})

_VARIABLE = re.compile(r"\{([^{}]*)\}")
_PATH_CHARACTERS = "!$&'()*+,=:@"
_NO_NAMES = frozenset({"", ".", ".."})


class Rank(IntEnum):
    """How specific a segment is. The higher rank wins a path that two routes match."""

    SPAN = 0  # {path+}
    VARIABLE = 1  # {id}
    MIXED_SPAN = 2  # {name+}:cancel
    MIXED = 3  # {id}.json
    LITERAL = 4


_BY_TEXT = (Rank.VARIABLE, Rank.VARIABLE, Rank.MIXED, Rank.MIXED, Rank.LITERAL)


def by_text(ranks: Iterable[Rank]) -> list[Rank]:
    """The ranks by fixed text alone, however many segments a variable takes."""
    return [_BY_TEXT[rank] for rank in ranks]


@dataclass(frozen=True, slots=True)
class Segment:
    """The fixed texts of one segment, with a variable between each two: `{id}.json` is `("", ".json")`."""

    texts: tuple[str, ...]
    spans: bool = False  # its one variable is a `{name+}`, so it stands for one or more segments

    @property
    def rank(self) -> Rank:
        if len(self.texts) == 1:
            return Rank.LITERAL
        if self.spans:
            return Rank.MIXED_SPAN if any(self.texts) else Rank.SPAN
        return Rank.MIXED if any(self.texts) else Rank.VARIABLE

    def values(self, text: str) -> list[str] | None:
        """The variables' values, or None if the text does not fit. Earlier variables are greedy; none is empty."""
        if len(self.texts) == 1:
            return [] if text == self.texts[0] else None
        if self.texts == ("", "") and not self.spans:
            return [text] if text else None
        first, *inner, last = self.texts
        start, end = len(first), len(text) - len(last)
        if end <= start or not text.startswith(first) or not text.endswith(last):
            return None
        if self.spans and not _NO_NAMES.isdisjoint(text[start:end].split("/")):
            return None
        values = []
        for separator in reversed(inner):
            at = text.rfind(separator, start + 1, end - 1)
            if at < 0:
                return None
            values.append(text[at + len(separator) : end])
            end = at
        return [text[start:end], *reversed(values)]

    def overlaps(self, other: "Segment") -> bool:
        """Whether some text fits both of two segments of one rank."""
        if self.rank is Rank.LITERAL:
            return self == other
        starts = sorted((self.texts[0], other.texts[0]), key=len)
        ends = sorted((self.texts[-1], other.texts[-1]), key=len)
        return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    template: str
    segments: tuple[Segment, ...]
    names: tuple[str, ...]
    ranks: tuple[Rank, ...]
    span: int | None = None  # which segment has the `{name+}`
    span_name: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `GET /orders/{order_id}`. Raises ValueError with what is wrong."""
        words = text.split(maxsplit=1)
        if len(words) != 2 or not words[1].startswith("/"):
            raise ValueError(f'"{text}" is not a method and a path, such as "GET /orders/{{order_id}}"')
        method, template = words[0].upper(), words[1].rstrip()
        if method not in METHODS:
            raise ValueError(f"{words[0]} is not one of {', '.join(METHODS)}")
        variables = _VARIABLE.findall(template)
        names = tuple(variable.removesuffix("+") for variable in variables)
        _check_template(template, names)
        segments = tuple(
            Segment(tuple(map(unquote, _VARIABLE.split(part)[::2])), "+}" in part) for part in template[1:].split("/")
        )
        spanning = [variable[:-1] for variable in variables if variable.endswith("+")]
        span = next((position for position, segment in enumerate(segments) if segment.spans), None)
        if len(spanning) > 1:
            raise ValueError("only one variable can have a +, or nothing would say where the first one ends")
        if span is not None and len(segments[span].texts) > 2:
            raise ValueError(f"{{{spanning[0]}+}} can share its segment with fixed text, but not with a variable")
        ranks = tuple(segment.rank for segment in segments)
        return cls(method, template, segments, names, ranks, span, next(iter(spanning), None))

    def __str__(self) -> str:
        return f"{self.method} {self.template}"

    @property
    def literals(self) -> tuple[Segment | None, ...]:
        """Only routes that agree in these can tie, so grouping by them spares comparing every pair."""
        return tuple(segment if segment.rank is Rank.LITERAL else None for segment in self.segments)

    def join_span(self, segments: paths.Segments) -> paths.Segments:
        """A path's segments, with those that its `{name+}` would take joined into one."""
        if self.span is None:
            return segments
        end = self.span + len(segments) - len(self.segments) + 1
        return (*segments[: self.span], "/".join(segments[self.span : end]), *segments[end:])

    def widened(self, name: str) -> Self:
        """The route with `{name+}` for `{name}`. Raises ValueError if it cannot have that."""
        return self.parse(str(self).replace(f"{{{name}}}", f"{{{name}+}}"))

    def ranks_over(self, count: int) -> tuple[Rank, ...]:
        """The rank that matches each segment of a path with this many, not counting a trailing slash."""
        extra = count - len(self.segments) + self.template.endswith("/")
        if self.span is None or extra <= 0:
            return self.ranks
        first, last = (Rank.MIXED_SPAN if text else Rank.SPAN for text in self.segments[self.span].texts)
        return (*self.ranks[: self.span], first, *[Rank.SPAN] * (extra - 1), last, *self.ranks[self.span + 1 :])

    def values(self, segments: paths.Segments) -> dict[str, str]:
        """The variables' values in a path that this route matches."""
        found: list[str] = []
        for own, text in zip(self.segments, self.join_span(segments), strict=True):
            if len(own.texts) > 1:
                found += own.values(text) or ()
        return dict(zip(self.names, found, strict=True))

    def fill(self, values: Mapping[str, str]) -> str:
        """The path with each value escaped into its place. A missing value leaves its place empty."""
        return self.place({name: self.escape(name, value) for name, value in values.items()})

    def escape(self, name: str, value: str) -> str:
        return quote(value, safe="/" if name == self.span_name else "", errors="surrogatepass")

    def place(self, escaped: Mapping[str, str]) -> str:
        parts = _VARIABLE.split(self.template)
        parts[::2] = [quote(text, safe="/%" + _PATH_CHARACTERS) for text in parts[::2]]
        parts[1::2] = [escaped.get(name, "") for name in self.names]
        return "".join(parts)

    def ties(self, other: "Route") -> bool:
        """Whether some request matches both routes, with no segment to prefer one by."""
        if (self.span is None) != (other.span is None):
            return False
        alike = self.method == other.method and by_text(self.ranks) == by_text(other.ranks)
        return alike and all(map(Segment.overlaps, self.segments, other.segments))


def mcp_route(name: str) -> Route:
    """What stands for an MCP server's tool, so that the door decides and logs its calls like any others."""
    return Route.parse(f"POST /tools/{quote(name, safe='', errors='surrogatepass')}")


def _check_template(template: str, names: tuple[str, ...]) -> None:
    fixed = _VARIABLE.sub("x", template)
    if "?" in fixed or "#" in fixed:
        raise ValueError("a route has no query or fragment: the query is no part of an action")
    if "{" in fixed or "}" in fixed or "}{" in template:
        raise ValueError("braces must come in pairs, with fixed text between two variables")
    if cause := paths.ambiguity(fixed):
        raise ValueError(f"the path has {cause}, so the door would refuse every call to it")
    if bad := [name for name in names if not re.fullmatch(r"[\w.-]+", name)]:
        raise ValueError(f"{{{bad[0]}}} is not a plain name. A variable has no type: it is {{name}} or {{name+}}")
    if len(set(names)) < len(names):
        raise ValueError("two variables have one name")


@dataclass(frozen=True, slots=True)
class Tool:
    """A route under its name. The other fields say where `door.messages.requests` puts an argument."""

    name: str
    route: Route
    query: frozenset[str] = frozenset()
    body_format: Literal["json", "form"] = "json"
    body_argument: str | None = None
    content_type: str | None = None
    encoding: Mapping[str, Encoding] = field(default_factory=dict, hash=False)
    service: str | None = None

    @property
    def keys_go_in_body(self) -> bool:
        """Whether arguments go in the body by default, and not in the query."""
        return self.route.method not in {*READ_METHODS, "DELETE"} and not self.body_argument

    def path(self, arguments: Mapping[str, Any]) -> tuple[str, dict[str, str]]:
        """The path of a call, and the values that a router should find in it. A missing one leaves its place empty."""
        escaped = {}
        for name in self.route.names:
            if (value := arguments.get(name)) not in (None, ""):
                encoding = self.encoding.get(name)
                escaped[name] = encoding.in_path(name, value) if encoding else self.route.escape(name, as_text(value))
        texts = {name: unquote(text) for name, text in escaped.items() if text}
        return self.route.place(escaped), self.values(texts)

    def values(self, texts: dict[str, str]) -> dict[str, str]:
        """The variables' values, given the decoded texts in their places."""
        return texts | {
            name: how.without_prefix(name, texts[name]) for name, how in self.encoding.items() if name in texts
        }
