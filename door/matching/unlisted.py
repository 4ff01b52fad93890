"""Finds a misplaced value for a condition that lists none, such as `not`, `min` or `glob`.

There is no wanted value to search for, and nearly any value meets `not`. So a value elsewhere counts only if something
ties it to the argument: a similar name, a place that has no name, or a pattern that few values match.
"""

import re
from functools import cached_property

from door.matching import spelling
from door.matching.misplaced import CODE, Search
from door.matching.tree import ANY_ITEM, Node
from door.matching.truth import Truth
from door.redaction import MARK

# Keys under which arguments go by position, or as a program's text.
_POSITIONAL = re.compile("param(eter)?s|arg(ument)?s|argv|values|command|cmd|script|sql", re.IGNORECASE)
_CALL = re.compile(r"""\w\(\s*+["'\d$-]""")
_WORD = re.compile(r"""[^\s"'`,;()\[\]{}<>=&$]+""")
_SHORTEST_STEM = 4  # so that `repo` is tied to `repository`, but `to` not to `total`


class UnlistedSearch(Search):
    def stand_ins(self) -> list[Node]:
        found = {id(node): node for node in self.similarly_named_matches}
        found |= {id(n): n for n in self._others if self._is_nested_match(n) or self._assigns_a_match(n)}
        return list(found.values())

    def occurrences(self) -> list[Node]:
        return [node for node in self._others if self._has_related_name(node) or self._holds_a_match(node)]

    def in_code(self) -> list[Node]:
        """Texts that look like code, and that give the argument a value which meets the condition."""
        texts = (node for node in self.request.nodes if isinstance(node.value, str) and CODE.search(node.value))
        return [node for node in self._elsewhere(list(texts)) if self._assigns_a_match(node)]

    @cached_property
    def _others(self) -> list[Node]:
        """The plain values elsewhere. One with a similar name is left out, since it is tested as the argument is."""
        tested = set(map(id, self.similarly_named))
        return self._elsewhere([node for node in self.request.nodes if node.text and id(node) not in tested])

    @cached_property
    def _words(self) -> tuple[str, ...]:
        names = [step for step in self.condition.path if step != ANY_ITEM and not step.isdecimal()]
        return spelling.words(names[-1] if names else ANY_ITEM)

    @cached_property
    def _name_pattern(self) -> str:
        return rf"(?i)(?<![^\W_]){'[_.-]?'.join(map(re.escape, self._words))}s?(?![^\W_])"

    @cached_property
    def _assignment(self) -> re.Pattern[str]:
        """As in `amount: 5`, `repo IN ('a', 'b')` or `/repos/web/issues`."""
        value = r"(?:[=:>]|in(?=\s*+\())\s*+([(\[][^)\]]{0,200}|[^\s,&<]{1,200})|/([^\s/?]{1,200})"
        return re.compile(rf"""{self._name_pattern}[\\"']*+\s*+(?:{value})""")

    def _is_nested_match(self, node: Node) -> bool:
        if len(node.place) < 2 or not (key := _key(node)):
            return False
        if isinstance(node.place[-1], int) and _POSITIONAL.fullmatch(key):
            return self._meets(node.value)
        if key.lower() == "value":  # as in {"name": "amount", "value": 500}
            return node.place[:-1] in self._tables_that_name_it and bool(self.condition.test(node.value))
        # As `id` is for `order_id`.
        is_part = len(self.condition.path) == 1 and set(spelling.words(key)) <= set(self._words)
        return is_part and self._meets(node.value)

    @cached_property
    def _tables_that_name_it(self) -> set[object]:
        return {node.place[:-1] for node in self.request.mentioning(" ".join(self._words))}

    def _assigns_a_match(self, node: Node) -> bool:
        assigned = self._assignment.findall(node.value) if isinstance(node.value, str) else ()
        return any(self.condition.test(word) for groups in assigned for word in _split("".join(groups)))

    def _has_related_name(self, node: Node) -> bool:
        """As `amount_cents` has for `amount`. The value is not tested, since it may be in another unit."""
        if re.search(self._name_pattern, " ".join(words := spelling.words(_key(node)))):
            return True
        stem = "".join(self._words)
        return len(stem) >= _SHORTEST_STEM and any("".join(words[at:]).startswith(stem) for at in range(len(words)))

    def _holds_a_match(self, node: Node) -> bool:
        key, text = _key(node), node.value if isinstance(node.value, str) else ""
        if (not node.place or CODE.search(text)) and re.search(self._name_pattern, text):
            return True
        if self.condition.is_pattern and MARK in text:
            return True
        by_position = (node.place and not key) or _POSITIONAL.fullmatch(key) or _CALL.search(text)
        return bool(self.condition.is_pattern or by_position) and any(map(self._meets, [node.value, *_split(text)]))

    def _meets(self, value: object) -> bool:
        return self.condition.test(value) is Truth.YES


def _key(node: Node) -> str:
    """The last name on the way to it, if there is one."""
    return next((step for step in reversed(node.place) if isinstance(step, str)), "")


def _split(text: str) -> set[str]:
    return {word.rstrip(".:\\") for word in _WORD.findall(text)} - {""}
