"""Finds the routes that tie, without comparing every pair.

Routes can tie only if their literal segments are equal, and if each fixed start or end of another segment, such as
`:cancel` in `{id}:cancel`, is the beginning or the continuation of the other route's. A route is compared only with
those that pass this test for its rarest start or end.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from door.routing.routes import Rank, Route, by_text

# A longer text is filed under this much of it, which can only add candidates.
_FILED_CHARACTERS = 256


class Ties:
    def __init__(self) -> None:
        self._routes: dict[str, Route] = {}
        self._shapes: dict[object, int] = {}
        self._equal_to: dict[tuple[int, int, str], list[str]] = defaultdict(list)
        self._longer_than: dict[tuple[int, int, str], list[str]] = defaultdict(list)

    def of(self, route: Route) -> Iterator[tuple[str, Route]]:
        """The routes added so far that tie with it, each with its name."""
        choices = [
            [self._longer_than.get(keys[-1], []), *(self._equal_to.get(key, []) for key in keys)]
            for keys in self._keys(route)
        ]
        fewest = min(choices, key=lambda lists: sum(map(len, lists)))
        return ((name, self._routes[name]) for name in chain(*fewest) if route.ties(self._routes[name]))

    def add(self, name: str, route: Route) -> None:
        self._routes[name] = route
        for *beginnings, whole in self._keys(route):
            self._equal_to[whole].append(name)
            for key in beginnings:
                self._longer_than[key].append(name)

    def _keys(self, route: Route) -> Iterator[list[tuple[int, int, str]]]:
        """For each fixed start, and each fixed end read backwards: a key for each beginning, and the whole."""
        alike = (route.method, route.span is None, route.literals, *by_text(route.ranks))
        shape = self._shapes.setdefault(alike, len(self._shapes))
        mixed = [segment.texts for segment in route.segments if segment.rank in (Rank.MIXED, Rank.MIXED_SPAN)]
        for place, text in enumerate([text for texts in mixed for text in (texts[0], texts[-1][::-1])] or [""]):
            yield [(shape, place, text[:length]) for length in range(min(len(text), _FILED_CHARACTERS) + 1)]
