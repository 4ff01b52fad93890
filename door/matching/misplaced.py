"""Finds a wanted value outside the place that a condition names, where the world might act on it all the same."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from door.matching import equality, spelling, tree
from door.matching.conditions import Condition
from door.matching.spelling import Text
from door.matching.tree import ANY_ITEM, Node, Path, Place, Tree
from door.redaction import MARK

CODE = re.compile(r"""[={<]|\w\(|\b(?:in|values)\s*\(|["']\s*:|(?:^|\s)/\w""", re.IGNORECASE)
# Long enough, with a digit in it, that another field is unlikely to have the same value by chance.
_ID = re.compile(r"(?=.*\d)(?!-?\d+\.\d+$).{4,}")
_LONGEST_KEY = 200


def is_id(value: Any) -> bool:
    return not isinstance(value, dict | list) and bool(_ID.match(equality.text(value)))


class Search:
    """One condition's search of one request."""

    def __init__(self, request: Tree, condition: Condition) -> None:
        self.request, self.condition, self._name = request, condition, condition.path[-1]
        self._numbered = any(step.isdecimal() for step in condition.path)
        self._stems = _stems(condition.path, self._numbered)
        self.placed = dict(tree.find(request.root, condition.path))
        self.wants_container = any(isinstance(needle, dict | list) for needle in condition.wanted)

    @cached_property
    def similarly_named(self) -> list[Node]:
        """For `order_id`, whatever is at `orderId`, `order_ids`, `order.id` or `items.*.order_id`."""
        if self._numbered:
            return self._elsewhere([node for node in self.request.nodes if self._has_similar_name(node.place)])
        groups = self.request.by_shape.items()
        return self._elsewhere([node for shape, nodes in groups if self._has_similar_name(shape) for node in nodes])

    @cached_property
    def similarly_named_matches(self) -> list[Node]:
        # A list's items are nodes of their own.
        nodes = (node for node in self.similarly_named if self.wants_container or not isinstance(node.value, list))
        return [node for node in nodes if self.condition.test(node.value)]

    def stand_ins(self) -> list[Node]:
        """Values elsewhere that the world might use, even if the named argument is present and clearly different."""
        found = {id(node): node for node in self.similarly_named_matches}
        for needle in self.condition.wanted:
            parts = self._parts(needle)
            for node in self._elsewhere(self.request.mentioning(parts[0])):
                if self._is_in_code(node, needle) or (not self.wants_container and self._may_stand_in(node, needle)):
                    found[id(node)] = node
        return list(found.values())

    def occurrences(self) -> list[Node]:
        """The wanted value anywhere in the request. This matters only if the named argument is absent."""
        for needle in self.condition.wanted:
            found = [self.request.mentioning(part) for part in self._parts(needle)]
            if all(found):
                return found[0]
        return []

    def _parts(self, needle: Any) -> list[str]:
        """The texts to search for. A true or false could belong to any argument, so the name is searched for."""
        return [self._name] if isinstance(needle, bool) else list(map(equality.text, equality.scalars(needle)))

    def _elsewhere(self, nodes: list[Node]) -> list[Node]:
        depths = set(map(len, self.placed))
        return [node for node in nodes if all(node.place[:depth] not in self.placed for depth in depths)]

    def _has_similar_name(self, place: Place) -> bool:
        wanted, ending = self._stems, ""
        for step in reversed(place):
            if MARK in str(step):
                return True
            for key in reversed(re.split(r"[.\[]", str(step)[-_LONGEST_KEY:])):
                ending = _stems((key,), self._numbered) + ending
                if len(ending) >= len(wanted):
                    return ending == wanted
        # The name's last step alone, at the top: `order_id` for `items.*.order_id`.
        return len(place) == 1 and ending == _stems((self._name,), self._numbered)

    def _may_stand_in(self, node: Node, needle: Any) -> bool:
        """Whether it is nested, with nothing to show that it is another argument."""
        place = node.place
        if isinstance(needle, bool) or not place or (len(place) == 1 and not node.packed):
            return False
        if (key := place[-1]) == equality.text(needle):
            return True
        if len(self.condition.path) > 1 or not node.text or not self.condition.test(node.value):
            return False
        if isinstance(key, int) or is_id(needle) or set(spelling.words(key)) <= set(spelling.words(self._name)):
            return True
        # As in {"name": "order_id", "value": 2}.
        return any(other.place[:-1] == place[:-1] for other in self.request.mentioning(self._name))

    def _is_in_code(self, node: Node, needle: Any) -> bool:
        """Whether it is in text that the world may run or parse, and not in a note or a file's prose."""
        if not node.text or not isinstance(node.value, str):
            return False
        text, words = node.text, spelling.words(self._name)
        if isinstance(needle, bool) or (is_id(needle) and CODE.search(text.raw)):
            return bool(CODE.search(text.raw))
        return any(all(map(part.mentions, self._parts(needle))) for part in _named_parts(text, words, not node.place))


def _named_parts(text: Text, words: tuple[str, ...], unnamed: bool) -> Iterator[Text]:
    """What follows a word of the name, as in `id = 2` or `/orders/2`. Or all of a text that has the whole name."""
    names = list(map(re.escape, words))
    if (unnamed or len(words) > 1) and re.search(rf"(?<![^\W_]){'[_.-]?'.join(names)}s?(?![^\W_])", text.folded):
        yield text
    else:
        assignment = rf"""(?<![^\W_])(?:{"|".join(names)})s?["']?\s*(?:[=:/>(\[]|in\s*\()([^\n]{{0,200}})"""
        yield Text("\n".join(re.findall(assignment, text.folded)))


def _stems(path: Path, numbered: bool) -> str:
    """The path's words, run together and with no plural."""
    steps = (step for step in path if step not in (ANY_ITEM, "]") and (numbered or not step.strip("]").isdecimal()))
    return "".join(word.rstrip("s") for step in steps for word in spelling.words(step))
