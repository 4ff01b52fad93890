"""What is sure about one call's arguments. A check may stay in doubt, but a rule has to say why it refuses."""

from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from door.matching import conditions, equality, matcher, spelling, tree
from door.matching.conditions import Condition
from door.matching.plain import PlainValues
from door.matching.tree import Node, Path, Tree
from door.matching.truth import Truth
from door.matching.unlisted import UnlistedSearch
from door.rules import wording


class UnsureError(Exception):
    """A value cannot be read for sure. The message says why."""


class AbsentError(UnsureError):
    pass


class Reading:
    def __init__(self, request: Tree, declared: Container[str] = ()) -> None:
        """`declared` has the arguments that the tool's schema names. What is inside those is no other argument."""
        self._request, self._declared = request, declared
        self._plain = PlainValues(request)
        self._rivals: dict[Path, tuple[list[Node], list[Node]]] = {}

    def is_about(self, where: Sequence[Condition]) -> Truth:
        """As the matcher has it, but an absent value is in doubt: a refund with no amount may be a full one."""
        if (plainly := self._plainly(where)) is not None:
            return plainly
        if truth := matcher.match(self._request, where).truth:
            return Truth.MAYBE if any(map(self._has_blank, where)) else truth
        return min(conditions.hold(where, self._loosely, items=max, absent=Truth.MAYBE), Truth.MAYBE)

    def meets(self, require: Sequence[Condition]) -> tuple[Truth, str]:
        """Whether every item meets the conditions, and if not, what was found."""
        if self._plainly(require) is Truth.YES:
            return Truth.YES, ""
        named, worst = [each.path for each in require], (Truth.YES, "")
        for each in require:
            truth = conditions.hold([each], self._request.root, items=min, absent=Truth.NO)
            if truth is Truth.YES and self._has_blank(each):
                worst = min(worst, (Truth.MAYBE, f"this call's {each.name} is blank, so the world may use a default"))
            try:
                for node in self._rivals_of(each.name, each.path, named):
                    if each.test(node.value) is not truth:
                        raise UnsureError(_rivalry(each.name, node))
            except UnsureError as error:
                worst = min(worst, (Truth.MAYBE, str(error)))
            else:
                worst = worst if truth is Truth.YES else min(worst, (truth, self._found(each, truth)))
        return worst

    def value(self, name: str, require: Sequence[Condition] = ()) -> Any:
        """An argument that the call surely gives once. Raises UnsureError."""
        path = tree.parse_name(name)
        if (plain := self._plain.get(path)) is not None:
            return plain
        found = [value for _, value in tree.find(self._request.root, path)]
        for node in self._rivals_of(name, path, [each.path for each in require]):
            # The same value in a list may be the same act again.
            if not found or equality.equal(node.value, found[0]) is not Truth.YES or _is_in_list(node):
                raise UnsureError(_rivalry(name, node))
        if found in ([], [None], [""]):
            raise AbsentError(f"this call has no {name}")
        if len(found) > 1:
            raise UnsureError(f"this call gives {name} twice")
        return found[0]

    def given(self, name: str) -> Any:
        """The argument's value if that is sure, or else None."""
        with suppress(UnsureError):
            return self.value(name)
        return None

    def _plainly(self, table: Sequence[Condition]) -> Truth | None:
        """Whether the conditions hold, or None if that takes a search."""
        truth = Truth.YES
        for each in table:
            if (value := self._plain.get(each.path)) is None:
                return None
            truth = min(truth, each.test(value))
        return truth

    def _rivals_of(self, name: str, path: Path, named: Sequence[Path]) -> list[Node]:
        """Other places where the world might find this argument, apart from those that the rule names too."""
        if path not in self._rivals:
            self._rivals[path] = self._search(name, path)
        similar, in_code = ([node for node in nodes if not _is_named(node, named)] for nodes in self._rivals[path])
        if in_code:
            raise UnsureError(_rivalry(name, in_code[0]))
        return similar

    def _search(self, name: str, path: Path) -> tuple[list[Node], list[Node]]:
        request = self._request
        if not request.readable:
            raise UnsureError("the door cannot read all of this call's arguments. Send JSON or a form, in UTF-8")
        if any(spelling.same_name(other, path[0]) for other in request.conflicts):
            raise UnsureError(f"this call gives {name} twice, with different values")
        search = UnlistedSearch(request, Condition(name, path, lambda _: Truth.YES))
        if request.has_unread_file and not search.placed:
            raise UnsureError(f"this call has no {name}, but a file that could hold it")
        elsewhere = [] if search.placed else search.occurrences()
        similar = [
            node
            for node in search.similarly_named
            # A declared list may still be a batch, and a declared sibling another spelling.
            if not self._is_declared(node) or len(node.place) == len(path) or (_is_in_list(node) and not node.packed)
            if not _holds(node, path)
        ]
        return similar, [node for node in elsewhere or search.in_code() if not self._is_declared(node)]

    def _has_blank(self, condition: Condition) -> bool:
        """A blank meets `not = "main"`, but a world may put its default in its place."""
        if condition.wanted or condition.is_pattern or condition.if_absent is not None:
            return False
        return any(value in (None, "") for _, value in tree.find(self._request.root, condition.path))

    def _is_declared(self, node: Node) -> bool:
        return bool(node.place) and node.place[0] in self._declared

    def _found(self, condition: Condition, truth: Truth) -> str:
        found = [value for _, value in tree.find(self._request.root, condition.path)]
        if not (wrong := [value for value in found if condition.test(value) is truth]):
            if found and tree.ANY_ITEM not in condition.path:
                return f"this call gives {condition.name} twice"
            return f"this call has no {condition.name}" + (" in some item" if found else "")
        unsure = ", which can be read in more than one way" if truth is Truth.MAYBE else ""
        return f"this call's {condition.name} is {wording.shown(wrong[0], 80)}{unsure}"

    @cached_property
    def _loosely(self) -> Any:
        return _loosened(self._request.root)


def _loosened(value: Any) -> Any:
    """With no blank value, and no line break, since `.*drop.*` would not match past one."""
    if isinstance(value, dict):
        return {key: _loosened(item) for key, item in value.items() if item not in (None, "")}
    if isinstance(value, list):
        return list(map(_loosened, value))
    return value.replace("\n", " ") if isinstance(value, str) else value


def _holds(node: Node, path: Path) -> bool:
    """Whether it is the very list or table that a name such as `to.*` leads into."""
    own = tree.parse_name(tree.show(node.place))
    return isinstance(node.value, dict | list) and not node.packed and own != path and own == path[: len(own)]


def _is_in_list(node: Node) -> bool:
    return isinstance(node.value, list) or any(isinstance(step, int) for step in node.place)


def _is_named(node: Node, named: Sequence[Path]) -> bool:
    return not node.packed and tree.parse_name(tree.show(node.place)) in named


def _rivalry(name: str, node: Node) -> str:
    return f"this call may have another {name} in {tree.show(node.place)[:100] or 'its body'}. Give {name} once only"
