"""Whether a request meets some conditions.

1. It surely does if each named value is there and meets its condition, and nothing contradicts it.
2. It surely does not if a named value is there and plainly different, and no *stray* could stand in for it. A stray is
   the wanted value where the world might act on it too: under a like name, bare in a list, or in code such as SQL.
3. It surely does not if a named value is absent, and the wanted value is nowhere in the request.
4. All else is a maybe, with its cause.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from door.matching import conditions, equality, spelling, tree
from door.matching.conditions import Condition
from door.matching.spelling import Text
from door.matching.tree import ANY_ITEM, Node, Path, Place, Tree
from door.matching.truth import CHECK_STATE, NO, YES, Doubt, Match, Truth
from door.redaction import MARK

_CODE = re.compile(r"""[={<]|\w\(|\b(?:in|values)\s*\(|["']\s*:""", re.IGNORECASE)
_SHORT_CODE = 200  # may be one statement with no names in it, as in `CALL refund(1043)`


def match(request: Tree, wanted: Sequence[Condition]) -> Match:
    """With `*`, some item must meet the conditions."""
    if not wanted:
        return YES
    if not request.readable:
        return Match.maybe("the door could not read all of its arguments", CHECK_STATE, math.inf)
    found = YES
    for condition in wanted:
        if not (found := found & _Search(request, condition).match()):
            return NO
    if sum(ANY_ITEM in condition.path for condition in wanted) < 2:
        return found
    # Each may hold of some item, and yet all of none.
    together = conditions.hold(wanted, request.root, items=max, absent=Truth.NO)
    if together is Truth.NO and found.truth is Truth.YES and not any(_Search(request, c).strays() for c in wanted):
        return NO
    return found if together is Truth.YES else found & Match.maybe("its items may be read together", CHECK_STATE)


class _Search:
    """One condition, held against one request."""

    def __init__(self, request: Tree, condition: Condition) -> None:
        self._request, self._condition, self._name = request, condition, condition.name
        self._placed = dict(tree.find(request.root, condition.path))
        self._needles = condition.wanted or condition.path[-1:]
        self._wants_container = any(isinstance(needle, dict | list) for needle in self._needles)

    def match(self) -> Match:
        condition = self._condition
        if any(MARK in name or spelling.same_name(name, condition.path[0]) for name in self._request.conflicts):
            cure = "give the route's variable another name in the contract, or " + CHECK_STATE
            return Match.maybe(f"it gives {self._name} twice, with different values", cure, math.inf)
        truth = conditions.hold([condition], self._request.root, items=max, absent=Truth.NO)
        hits = [value for value in self._placed.values() if condition.test(value)]
        strays = self.strays()
        most = sum(map(self._acts, hits)) + sum(math.inf if self._is_prose(node) else 1 for node in strays)
        if truth is Truth.YES:
            return self._sure(len(hits), strays)
        if truth is Truth.MAYBE:
            return Match(truth, self._unlike(hits), max(most, 1))
        if strays:
            return Match(Truth.MAYBE, self._misplaced(strays[0]), most)
        return self._absent() if all(value in (None, "") for value in self._placed.values()) else NO

    def strays(self) -> list[Node]:
        depths = set(map(len, self._placed))
        others = (node for node in self._request.nodes if all(node.place[:n] not in self._placed for n in depths))
        return [node for node in others if self._is_stray(node)]

    def _sure(self, hits: int, strays: list[Node]) -> Match:
        path = self._condition.path
        for node in self._request.nodes:
            # Go, .NET and Rails middleware read `orderId` as `order_id`.
            rival = node.place not in self._placed and len(node.place) == len(path) and not node.packed
            if rival and all(map(_same_step, node.place, path)) and self._condition.test(node.value) is not Truth.YES:
                return Match.maybe(f"it also has {tree.show(node.place)}, with another value", CHECK_STATE)
        most = hits + sum(_in_list(node.place) and self._has_like_name(node.place) for node in strays)
        if most <= 1:
            return YES
        return Match(Truth.YES, Doubt(f"it has that {self._name} {most} times, as a batch would", CHECK_STATE), most)

    def _absent(self) -> Match:
        if any(map(equality.is_default, self._condition.wanted)):
            cure = "leave it out of the check's `arguments`, or " + CHECK_STATE
            return Match.maybe(f"it has no {self._name}, and the wanted value may be the default", cure)
        if self._request.has_unread_file:
            return Match.maybe(f"it has no {self._name}, but a file that could hold it", CHECK_STATE, math.inf)
        for needle in self._needles:
            # A true is no sign of this argument, and any other value may go by any name.
            parts = [self._condition.path[-1]] if needle is True else list(equality.scalars(needle))
            sightings = [list(self._sightings(part)) for part in parts]
            if all(sightings):
                most = sum(math.inf if self._is_prose(node) else 1 for node in sightings[0])
                return Match(Truth.MAYBE, self._misplaced(sightings[0][0]), most)
        return NO

    def _sightings(self, part: Any) -> Iterator[Node]:
        for node in self._request.nodes:
            key = node.place[-1] if node.place else None
            in_key = isinstance(key, str) and key != self._condition.path[-1] and equality.mentions(Text(key), part)
            if in_key or (node.text and not isinstance(node.value, bool) and equality.mentions(node.text, part)):
                yield node

    def _is_stray(self, node: Node) -> bool:
        place, value = node.place, node.value
        if self._has_like_name(place):
            # A list's items are nodes of their own.
            return (self._wants_container or not isinstance(value, list)) and bool(self._condition.test(value))
        needles = [needle for needle in self._needles if not isinstance(needle, bool)]
        if not self._wants_container:
            if node.text and self._is_bare(place) and any(equality.mentions(node.text, each) for each in needles):
                return not isinstance(value, bool) and bool(self._condition.test(value))
            key = place[-1] if place and (node.packed or len(place) > 1) else None
            if isinstance(key, str) and key in map(equality.text, needles):
                return True
        return isinstance(value, str) and node.text is not None and self._is_in_code(node.text, unnamed=not place)

    def _is_in_code(self, text: Text, *, unnamed: bool) -> bool:
        """Whether the wanted value is in text that the world may run or parse, and not in a note or a file's prose."""
        name = self._condition.path[-1]
        words = spelling.words(name)
        related = len(text.raw) <= _SHORT_CODE or any(text.mentions(word) for word in words)
        if not (related and _CODE.search(text.raw)) and not ((unnamed or len(words) > 1) and text.names(name)):
            return False
        return any(
            text.names(name)
            if isinstance(needle, bool)
            else all(text.mentions(equality.text(part)) for part in equality.scalars(needle))
            for needle in self._needles
        )

    def _has_like_name(self, place: Place) -> bool:
        """For `order_id`: `orderId`, `order_ids`, `order.id` and `items.*.order_id`, but not `customer.id`."""
        path = self._condition.path
        numbered = any(step.isdecimal() for step in path)
        wanted, ending = _stems(path, numbered), ""
        for step in reversed(place):
            if isinstance(step, str) and MARK in step:
                return True
            for key in reversed(re.split(r"[.\[]", str(step))):
                ending = _stems((key,), numbered) + ending
                if len(ending) >= len(wanted):
                    return ending == wanted
        return False

    def _is_bare(self, place: Place) -> bool:
        """Whether it is a list's item, or a part of one with a word of the name, as in `refunds.*.id`."""
        if not _in_list(place) or any(step == ANY_ITEM or step.isdecimal() for step in self._condition.path):
            return False
        last = place[-1]
        return isinstance(last, int) or set(spelling.words(last)) <= set(spelling.words(self._name))

    def _is_prose(self, node: Node) -> bool:
        """Whether the value is only a part of the node's text, which could then act on it any number of times."""
        return isinstance(node.value, str) and self._condition.test(node.value) is not Truth.YES

    def _acts(self, value: Any) -> int:
        if isinstance(value, list) and not self._wants_container:
            return sum(bool(self._condition.test(item)) for item in value)
        return 1

    def _unlike(self, hits: list[Any]) -> Doubt:
        sent = hits[0] if hits else None
        if MARK in equality.text(sent):
            return Doubt(f"its {self._name} was redacted", "check an argument that is no credential or protected text")
        if isinstance(sent, dict):
            inner = f'"{self._name}.{min(sent, default="key")}"'
            return Doubt(f"its {self._name} is another table", f"name each key that matters by its path, as {inner}")
        if isinstance(sent, list):
            return Doubt(f"its {self._name} is another list", f'name the items by their path, "{self._name}.*"')
        shown = equality.text(sent)[:60]
        cause = f'its {self._name} is "{shown}", which the world may read as the wanted value'
        return Doubt(cause, "spell the value in `arguments` as the agent does, or " + CHECK_STATE)

    def _misplaced(self, node: Node) -> Doubt:
        where = tree.show(node.place)[:100] or "the body or path"
        if node.packed or self._is_prose(node) or not self._condition.test(node.value):
            return Doubt(f"the wanted {self._name} may be inside {where}", CHECK_STATE)
        return Doubt(f"the wanted {self._name} is at {where}", f'name "{where}" in the check\'s `arguments`')


def _same_step(step: str | int, wanted: str) -> bool:
    return wanted != ANY_ITEM and spelling.same_name(str(step), wanted)


def _in_list(place: Place) -> bool:
    return any(isinstance(step, int) for step in place)


def _stems(path: Path, numbered: bool) -> str:
    """The path's words, run together and with no plural."""
    steps = (step for step in path if step not in (ANY_ITEM, "]") and (numbered or not step.strip("]").isdecimal()))
    return "".join(word.rstrip("s") for step in steps for word in spelling.words(step))
