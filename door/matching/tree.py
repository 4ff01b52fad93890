"""One tree of a request's arguments, whether they came in its path, its query, JSON or a form."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from door import values
from door.matching import equality, spelling
from door.matching.spelling import Text

ANY_ITEM = "*"

Path = tuple[str, ...]
"""A name, split into its steps: `items.*.id` is `("items", "*", "id")`."""
Place = tuple[str | int, ...]
"""The keys and indexes that lead to one value."""

_BATCH = 200
_BRACKET_KEY = re.compile(r"([^\[\]]+)((?:\[[^\[\]]+\]){0,32})(\[\])?")


@dataclass(slots=True)
class Node:
    place: Place
    value: Any
    packed: bool  # it lies inside a string, or in a part of the request that has no name
    text: Text | None = None  # of a plain value


class Tree:
    def __init__(
        self, arguments: Mapping[str, Any], conflicts: Iterable[str] = (), unnamed: Sequence[Any] | None = ()
    ) -> None:
        """`unnamed` is the rest of the request, such as files, as in `Arguments`. None if that could not be read."""
        self.root, clashes = _nest(arguments)
        self.conflicts = {parse_name(name)[0] for name in conflicts} | clashes
        self.readable = unnamed is not None
        self.is_all_named = self.readable and not unnamed
        self.has_unread_file = None in (unnamed or ())
        self._unnamed = [part for part in unnamed or () if part is not None]
        self._mentions: dict[str, list[Node]] = {}

    @cached_property
    def by_shape(self) -> dict[Path, list[Node]]:
        """Every value at every depth, also in JSON or base64 inside a string, by its place with `*` for each index."""
        groups: dict[Path, list[Node]] = {}
        waiting: list[tuple[Path, Node]] = [((), Node((), part, True)) for part in self._unnamed]
        waiting += [((key,), Node((key,), value, False)) for key, value in self.root.items()]
        for shape, node in waiting:
            groups.setdefault(shape, []).append(node)
            if isinstance(node.value, str) and (inner := _json_in(node.value)) is not None:
                node.value, node.packed = inner, True
            value, place, packed = node.value, node.place, node.packed
            if isinstance(value, dict):
                # Sorted, since a bundle keeps keys in another order than the live log does.
                waiting += [((*shape, key), Node((*place, key), value[key], packed)) for key in sorted(value)]
            elif isinstance(value, list):
                items = (*shape, ANY_ITEM)
                waiting += [(items, Node((*place, at), item, packed)) for at, item in enumerate(value)]
            else:
                node.text = Text(equality.text(value))
                if isinstance(value, str) and (decoded := spelling.from_base64(value)):
                    waiting.append((shape, Node(place, decoded, True)))
        return groups

    @cached_property
    def nodes(self) -> list[Node]:
        return [node for nodes in self.by_shape.values() for node in nodes]

    def mentioning(self, value: str) -> list[Node]:
        """The nodes whose text or key holds a value, however it is spelled."""
        if value not in self._mentions:
            likely = (batch for whole, batch in self._batches if len(self._batches) == 1 or whole.mentions(value))
            self._mentions[value] = [node for batch in likely for text, node in batch if text.mentions(value)]
        return self._mentions[value]

    @cached_property
    def _batches(self) -> list[tuple[Text, list[tuple[Text, Node]]]]:
        """Every text and key, in batches. Each batch is also joined into one text, so one search can rule it out."""
        texts = [(node.text, node) for node in self.nodes if node.text and not isinstance(node.value, bool)]
        texts += [(Text(path[-1]), at[0]) for path, at in self.by_shape.items() if path and path[-1] != ANY_ITEM]
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        return [(Text("\n".join(text.raw for text, _ in batch)), batch) for batch in batches]


def parse_name(name: str) -> Path:
    """`payee.account` and `payee[account]` are the same path."""
    return tuple(step for key in _bracket_keys(name) for step in key.split("."))


def show(place: Place) -> str:
    """A name that a check could use for the place."""
    return ".".join(ANY_ITEM if isinstance(step, int) else step for step in place)


def find(value: Any, path: Path, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Each value that the path leads to. A key may have dots of its own."""
    if not path:
        yield place, value
    elif path[0] == ANY_ITEM and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from find(item, path[1:], (*place, key))
    elif isinstance(value, dict):
        for length in range(1, len(path) + 1):
            if (key := ".".join(path[:length])) in value:
                yield from find(value[key], path[length:], (*place, key))
    elif isinstance(value, list) and re.fullmatch("[0-9]{1,9}", path[0]) and (index := int(path[0])) < len(value):
        yield from find(value[index], path[1:], (*place, index))


class _Branch(dict[str, Any]):
    """A table built from names such as `to[city]`, as opposed to one that was sent as a value."""


def _bracket_keys(name: str) -> list[str]:
    found = "[" in name and _BRACKET_KEY.fullmatch(name)
    return [found[1], *re.findall(r"\[(.+?)\]", found[2], re.DOTALL)] if found else [name]


def _nest(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """Turn `to[city]` and `tags[]` into tables and lists. Also returns the names that are given in two shapes."""
    if "[" not in "".join(arguments):
        return dict(sorted(arguments.items())), set()
    root, clashes = _Branch(), set()
    for name, value in sorted(arguments.items()):
        *parents, last = keys = _bracket_keys(name)
        node = root
        for key in parents:
            node = node.setdefault(key, _Branch()) if isinstance(node, _Branch) else node
        if not isinstance(node, _Branch) or last in node:
            clashes.add(keys[0])
        else:
            node[last] = [value] if name.endswith("[]") and not isinstance(value, list) else value
    return {key: _plain(value) for key, value in root.items()}, clashes


def _plain(value: Any) -> Any:
    if not isinstance(value, _Branch):
        return value
    indexes = list(map(str, range(len(value))))
    if value.keys() == set(indexes):
        return [_plain(value[index]) for index in indexes]
    return {key: _plain(item) for key, item in value.items()}


def _json_in(text: str) -> Any:
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return values.parse(text.encode())
    return None
