"""The one rule that turns a request into an action.

1. The path is matched against every route, of any method. From the left, a literal segment beats `{id}.json`, which
   beats `{id}`. Where that leaves two routes level, `{id}` beats `{path+}`. The order of declaration never matters.
2. The action is the tool with the request's method on the winning path. So a literal is never a template's value.
3. The action is ambiguous if a server could reasonably route the request to another tool.
4. Rule 3 does not apply if every call of the tool would be ambiguous, as with `/report.json` beside `/report`. A
   contract that declares both says that its world tells them apart.
5. An escaped slash is accepted only within a `{path+}`, where the tool is the same whether or not it splits the path.
   A `;` is accepted only where the tool's `encoding` asks for one.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from door.routing import paths
from door.routing.routes import Rank, Route, Segment, Tool, by_text

# A placeholder value. It is a private-use character, so it matches no route's fixed text.
_ANY_VALUE = "\ue000"
_DOTS = frozenset({".", ".."})


@dataclass(slots=True)
class Action:
    tool: Tool | None = None
    values: Mapping[str, str] = field(default_factory=dict)
    ambiguity: str | None = None
    flaw: str | None = None  # why the call cannot be made, apart from an ambiguous path: a missing argument, say


@dataclass(slots=True)
class _Node:
    """A tree of segments, so that matching costs the path's length and not the number of routes."""

    literals: dict[str, "_Node"] = field(default_factory=dict)
    patterns: dict[Segment, "_Node"] = field(default_factory=dict)
    tools: list[Tool] = field(default_factory=list)
    # The routes whose `{name+}` starts here, each with its segments from that one on.
    spans: list[tuple[tuple[Segment, ...], Tool]] = field(default_factory=list)

    def add(self, segments: tuple[Segment, ...], tool: Tool) -> None:
        node = self
        for position, segment in enumerate(segments):
            if segment.spans:
                return node.spans.append((segments[position:], tool))
            if segment.rank is Rank.LITERAL:
                node = node.literals.setdefault(segment.texts[0], _Node())
            else:
                node = node.patterns.setdefault(segment, _Node())
        node.tools.append(tool)

    def match(self, segments: paths.Segments) -> list[Tool]:
        nodes = [self]
        spanning: list[Tool] = []
        for position, text in enumerate(segments):
            found = []
            for node in nodes:
                if literal := node.literals.get(text):
                    found.append(literal)
                for pattern, child in node.patterns.items():
                    if pattern.values(text):
                        found.append(child)
                if node.spans:
                    rest = segments[position:]
                    spanning += [tool for own, tool in node.spans if _spans(own, rest)]
            if not found:
                return spanning
            nodes = found
        return [tool for node in nodes for tool in node.tools] + spanning


class Router:
    def __init__(self, tools: Iterable[Tool], hooks: Iterable[Route] = ()) -> None:
        self.tools = tuple(tools)
        self._exact, self._lenient = _Node(), _Node()
        for tool in self.tools:
            self._exact.add(tool.route.segments, tool)
            self._lenient.add(_folded(tool.route), tool)
        self._hooks = [paths.lenient(hook.template) for hook in hooks]

    def resolve(self, method: str, path: str) -> Action:
        segments = paths.split(path)
        tool = self._winner(method, segments)
        values = tool.route.values(segments) if tool else {}
        spelling = path
        if tool and tool.encoding:
            spelling, values = _without_matrix(tool, path, values), tool.values(values)
        cause = _span_ambiguity(tool.route, spelling) if tool and tool.route.span_name else paths.ambiguity(spelling)
        if cause:
            return Action(tool, values, f"it has {cause}")
        if other := next(self._competitors(method, path, tool), None):
            slash = path.endswith("/") != other.route.template.endswith("/")
            reason = "a trailing slash is another route, though " if slash else ""
            return Action(tool, values, f"{reason}some servers would read it as {other.route}")
        return Action(tool, values)

    def reaches_hook(self, path: str, action: Action) -> bool:
        """Whether any server could route the path to a hook, under any method that is not plainly a tool's."""
        if not self._hooks:
            return False
        plain = action.tool and not action.ambiguity
        if plain and not action.values:
            return False
        names = paths.lenient(path)
        if not plain and (paths.ambiguity(path) or not _DOTS.isdisjoint(names)):
            # Servers normalise in too many ways to list, but each of them only drops names.
            stems = [_stem(name) for name in names]
            return any(_is_subsequence(map(_stem, hook), stems) for hook in self._hooks)
        return any(reading in self._hooks for reading in _with_and_without_format(names))

    def lookalikes(self, path: str) -> list[Tool]:
        """The tools, of any method, whose routes a lenient server could match the path to."""
        return [tool for reading in _readings(path) for tool in self._lenient.match(reading)]

    def _winner(self, method: str, segments: paths.Segments) -> Tool | None:
        tools = self._exact.match(segments)
        if len(tools) > 1:
            count = len(segments) - (not segments[-1])

            def precedence(tool: Tool) -> tuple[list[Rank], bool, tuple[Rank, ...]]:
                ranks = tool.route.ranks_over(count)
                return by_text(ranks), tool.route.method == method, ranks

            tools.sort(key=precedence, reverse=True)
        return tools[0] if tools and tools[0].route.method == method else None

    def _competitors(self, method: str, path: str, tool: Tool | None) -> Iterator[Tool]:
        if tool and "%" in path:
            readings = [paths.split_undecoded(path)]
            if tool.route.span_name:
                readings.append(paths.split(paths.ESCAPED_SLASH.sub("/", path)))
            for segments in readings:
                if (other := self._winner(method, segments)) and other is not tool:
                    yield other
        for names in _readings(path):
            for other in self._lenient.match(names):
                if other is tool or not _competes(other.route, method, tool, len(names)):
                    continue
                if not (tool and self._always_confusable(tool, other)):
                    yield other

    def _always_confusable(self, tool: Tool, other: Tool) -> bool:
        route = tool.route
        calls = [dict.fromkeys(route.names, _ANY_VALUE)]
        if route.span_name:
            calls.append(calls[0] | {route.span_name: f"{_ANY_VALUE}/{_ANY_VALUE}"})
        return all(other in self.lookalikes(tool.path(values)[0]) for values in calls)


def resembles(route: Route, path: str) -> bool:
    """Whether some lenient server could match the path to the route, if every variable could take several segments."""
    texts = [""]
    for segment in _folded(route):
        texts[-1:] = [f"{texts[-1]}/{segment.texts[0]}", *segment.texts[1:]]
    whole = Segment(tuple(texts))
    # A server applies `..` before it decodes and drops empty segments, or afterwards, or never.
    early = "/" + "/".join(paths.without_dots(re.sub("%2[eE]", ".", path).split("/")))
    readings = {paths.lenient(path), paths.lenient(early)}
    readings |= set(map(paths.without_dots, readings))
    readings |= {(*names[:-1], _stem(names[-1])) for names in readings if names} | {
        reading for names in readings for reading in _with_and_without_format(names)
    }
    return any(whole.values("".join(f"/{name}" for name in names)) is not None for names in readings)


def _spans(own: tuple[Segment, ...], segments: paths.Segments) -> bool:
    """Whether segments fit a `{name+}` and what follows it. That is counted from the end, so nothing is tried twice."""
    span, *after = own
    last = len(segments) - len(own)
    if last < 0 or not segments[last].endswith(span.texts[-1]):
        return False
    if any(segment.values(text) is None for segment, text in zip(after, segments[last + 1 :], strict=True)):
        return False
    return span.values("/".join(segments[: last + 1])) is not None


def _without_matrix(tool: Tool, path: str, texts: Mapping[str, str]) -> str:
    """The path with a harmless character for each `;`, if every one belongs to a variable in the `matrix` style."""
    declared = [texts[name] for name, how in tool.encoding.items() if how.is_matrix(name, texts.get(name, ""))]
    if path.count(";") != "".join(declared).count(";") or not _DOTS.isdisjoint(paths.lenient(path)):
        return path
    return path.replace(";", ",")


def _span_ambiguity(route: Route, path: str) -> str | None:
    """As `paths.ambiguity`, for a path that matches a route with a `{name+}`."""
    assert route.span is not None
    parts = list(route.join_span(tuple(path[1:].split("/"))))
    parts[route.span] = taken = paths.ESCAPED_SLASH.sub("/", parts[route.span])
    if cause := paths.ambiguity(path[:1] + "/".join(parts)):
        return cause
    names = paths.lenient(f"/{taken}")
    if len(names) != taken.count("/") + 1 or not all(name.strip(". ") for name in names):
        return "a segment that some servers read as empty, '.' or '..'"
    return None


def _competes(route: Route, method: str, winner: Tool | None, count: int) -> bool:
    # Most frameworks answer HEAD by running the GET handler.
    answers = route.method == method or (route.method, method) == ("GET", "HEAD")
    if winner is None:
        return answers
    own, theirs = winner.route.ranks_over(count), route.ranks_over(count)
    if answers:
        return not _narrower(own, theirs)
    return _narrower(by_text(theirs), by_text(own))


def _folded(route: Route) -> tuple[Segment, ...]:
    """The route's segments in folded case, without the empty one that a trailing slash leaves."""
    return tuple(Segment(tuple(map(paths.fold, s.texts)), s.spans) for s in route.segments if s.texts != ("",))


def _narrower(ranks: Iterable[Rank], others: Iterable[Rank]) -> bool:
    pairs = list(zip(ranks, others, strict=False))
    return all(own >= theirs for own, theirs in pairs) and any(own > theirs for own, theirs in pairs)


def _readings(path: str) -> list[paths.Segments]:
    """The names that lenient servers find in a path. Some split it at an escaped slash, and some do not."""
    readings = _with_and_without_format(paths.lenient(path))
    if "%" in path and (unsplit := paths.ESCAPED_SLASH.sub(_ANY_VALUE, path)) != path:
        readings += _with_and_without_format(paths.lenient(unsplit))
    return readings


def _with_and_without_format(names: paths.Segments) -> list[paths.Segments]:
    """Rails and Spring route `/orders/export.json` to `/orders/export`."""
    if names and "." in names[-1] and (stem := names[-1].rpartition(".")[0]):
        return [names, (*names[:-1], stem)]
    return [names]


def _stem(name: str) -> str:
    return name.partition(".")[0] or name


def _is_subsequence(wanted: Iterable[str], names: Iterable[str]) -> bool:
    rest = iter(names)
    return all(name in rest for name in wanted)
