"""Which tools a selector names. A large contract has many selectors, so none is tried on every tool."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase

_WILDCARD = re.compile(r"[*?\[\]]")


def selects(selector: str, name: str, effect: str, service: str | None) -> bool:
    return selector in _groups(effect, service) or fnmatchcase(name, selector)


class ToolIndex:
    def __init__(self, tools: Mapping[str, tuple[str, str | None]]) -> None:
        """`tools` has each one's effect and service."""
        self._order = {name: position for position, name in enumerate(tools)}
        self._forwards, self._backwards = sorted(tools), sorted(name[::-1] for name in tools)
        self._found: dict[str, list[str]] = defaultdict(list)
        for name, traits in tools.items():
            for group in _groups(*traits):
                self._found[group].append(name)
        self._found |= {name: [name] for name in tools}

    def selected(self, selector: str) -> list[str]:
        """In the contract's order."""
        if selector not in self._found:
            fixed = _WILDCARD.split(selector)
            starting, ending = _span(self._forwards, fixed[0]), _span(self._backwards, fixed[-1][::-1])
            if len(starting) <= len(ending):
                names = [self._forwards[at] for at in starting]
            else:
                names = [self._backwards[at][::-1] for at in ending]
            matching = (name for name in names if fnmatchcase(name, selector))
            self._found[selector] = sorted(matching, key=self._order.__getitem__)
        return self._found[selector]


def _groups(effect: str, service: str | None) -> list[str]:
    return [f"effect:{effect}", f"service:{service}"] if service else [f"effect:{effect}"]


def _span(names: list[str], start: str) -> range:
    """Where those of the sorted names are that begin so."""
    return range(bisect_left(names, start), bisect_left(names, start + "\U0010ffff"))
