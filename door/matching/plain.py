"""Spares the search for a misplaced value where there can be none, as in most calls.

A request is plain if it has only named, top-level values, whose texts are neither code, JSON nor base64. There, nothing
can stand in for an argument unless another name is like its own, or a text mentions it.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from door.matching import spelling
from door.matching.conditions import Condition
from door.matching.misplaced import Search
from door.matching.tree import Path, Tree
from door.matching.truth import Truth

_PROSE = re.compile(r"[\w .,@#!?+-]{0,1000}", re.ASCII)
_NAME = re.compile(r"[A-Za-z][\w-]*", re.ASCII)
_MOST_NAMES, _LONGEST_NAME = 64, 100  # since they are kept in a cache


class PlainValues:
    def __init__(self, request: Tree) -> None:
        self._values: Mapping[str, Any] = request.root if _is_plain(request) else {}
        self._texts = " ".join([value for value in self._values.values() if isinstance(value, str)]).lower()
        self._names = tuple(self._values)

    def get(self, path: Path) -> Any:
        """The argument's value, if it is given and nothing else could be taken for it. Otherwise None."""
        if len(path) > 1 or (value := self._values.get(path[0])) in (None, ""):
            return None
        word = _first_word_if_unrivalled(path[0], self._names)
        return value if word and word not in self._texts else None


def _is_plain(request: Tree) -> bool:
    if not request.is_all_named or request.conflicts or len(request.root) > _MOST_NAMES:
        return False
    for name, value in request.root.items():
        if len(name) > _LONGEST_NAME or isinstance(value, dict | list):
            return False
        if isinstance(value, str) and (not _PROSE.fullmatch(value) or spelling.from_base64(value)):
            return False
    return True


@lru_cache(maxsize=1024)
def _first_word_if_unrivalled(name: str, names: tuple[str, ...]) -> str | None:
    search = Search(Tree(dict.fromkeys(names)), Condition(name, (name,), lambda _: Truth.YES))
    return spelling.words(name)[0] if _NAME.fullmatch(name) and not search.similarly_named else None
