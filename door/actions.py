"""The one rule that turns a request into an action.

1. The path is matched against every route, of any method. From the left, a literal segment beats `{id}.json`, which
   beats `{id}`. The order of declaration never matters.
2. The action is the tool with the request's method on the winning path. So a literal is never a template's value.
3. The action is ambiguous if a server could fairly route the request to another tool.
4. Unless that is so of every call of the tool, as with `/report.json` beside `/report`. A contract that declares both
   says that its world tells them apart.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from door import paths
from door.routes import Rank, Route, Segment, Tool

# A character for private use, so a value that is no route's fixed text.
_ANY_VALUE = "\ue000"


@dataclass(frozen=True, slots=True)
class Action:
    tool: Tool | None = None
    values: Mapping[str, str] = field(default_factory=dict)
    ambiguity: str | None = None


@dataclass(slots=True)
class _Node:
    """A tree of segments, so that matching costs the path's length and not the number of routes."""

    literals: dict[str, "_Node"] = field(default_factory=dict)
    patterns: dict[Segment, "_Node"] = field(default_factory=dict)
    tools: list[Tool] = field(default_factory=list)

    def add(self, segments: Iterable[Segment], tool: Tool) -> None:
        node = self
        for segment in segments:
            if segment.rank is Rank.LITERAL:
                node = node.literals.setdefault(segment.texts[0], _Node())
            else:
                node = node.patterns.setdefault(segment, _Node())
        node.tools.append(tool)

    def match(self, segments: paths.Segments) -> list[Tool]:
        nodes = [self]
        for text in segments:
            found = []
            for node in nodes:
                if literal := node.literals.get(text):
                    found.append(literal)
                for pattern, child in node.patterns.items():
                    if pattern.values(text):
                        found.append(child)
            if not found:
                return []
            nodes = found
        return [tool for node in nodes for tool in node.tools]


class Router:
    def __init__(self, tools: Iterable[Tool], hooks: Iterable[Route] = ()) -> None:
        self._exact, self._lenient = _Node(), _Node()
        for tool in tools:
            self._exact.add(tool.route.segments, tool)
            self._lenient.add((Segment(tuple(map(paths.fold, segment.texts))) for segment in _named(tool.route)), tool)
        self._hooks = [paths.lenient(hook.template) for hook in hooks]

    def resolve(self, method: str, path: str) -> Action:
        segments = paths.split(path)
        tool = self._winner(method, segments)
        values = tool.route.values(segments) if tool else {}
        if odd := paths.oddity(path):
            return Action(tool, values, f"it has {odd}")
        if rival := next(self._rivals(method, path, tool), None):
            slash = path.endswith("/") != rival.route.template.endswith("/")
            reason = "a trailing slash is another route, though " if slash else ""
            return Action(tool, values, f"{reason}some servers would read it as {rival.route}")
        return Action(tool, values)

    def reaches_hook(self, path: str, action: Action) -> bool:
        """Whether any server could route the path to a hook, under any method that is not plainly a tool's."""
        if not self._hooks:
            return False
        names = paths.lenient(path)
        if paths.oddity(path):
            # Servers normalise in too many ways to list, but each of them only drops names.
            stems = [_stem(name) for name in names]
            return any(_is_subsequence(map(_stem, hook), stems) for hook in self._hooks)
        if action.tool and not action.values and not action.ambiguity:
            return False
        return any(reading in self._hooks for reading in _with_and_without_format(names))

    def _winner(self, method: str, segments: paths.Segments) -> Tool | None:
        tools = self._exact.match(segments)
        if len(tools) > 1:
            tools.sort(key=lambda tool: (tool.route.ranks, tool.route.method == method), reverse=True)
        return tools[0] if tools and tools[0].route.method == method else None

    def _rivals(self, method: str, path: str, tool: Tool | None) -> Iterator[Tool]:
        if tool and "%" in path and (other := self._winner(method, paths.split_undecoded(path))) and other is not tool:
            yield other
        for other in self._lookalikes(path):
            if other is not tool and _contends(other.route, method, tool) and not (tool and self._twins(tool, other)):
                yield other

    def _lookalikes(self, path: str) -> list[Tool]:
        readings = _with_and_without_format(paths.lenient(path))
        return [tool for reading in readings for tool in self._lenient.match(reading)]

    def _twins(self, tool: Tool, other: Tool) -> bool:
        return other in self._lookalikes(tool.route.fill(dict.fromkeys(tool.route.names, _ANY_VALUE)))


def _contends(route: Route, method: str, winner: Tool | None) -> bool:
    # Most frameworks answer HEAD by running the GET handler.
    answers = route.method == method or (route.method, method) == ("GET", "HEAD")
    if winner is None:
        return answers
    if answers:
        return not _narrower(winner.route, route)
    return _narrower(route, winner.route)


def _named(route: Route) -> list[Segment]:
    """Its segments, less the empty one of a trailing slash."""
    return [segment for segment in route.segments if segment.texts != ("",)]


def _narrower(route: Route, other: Route) -> bool:
    pairs = list(zip(route.ranks, other.ranks, strict=False))
    return all(own >= theirs for own, theirs in pairs) and any(own > theirs for own, theirs in pairs)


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
