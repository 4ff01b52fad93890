"""Chooses operations by tag, method or path."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from sealing.config.documents import unknown
from sealing.errors import InputError
from worlddoor.openapi.document import Operation

_KINDS = ("tag", "method", "path")


def select(operations: list[Operation], include: Sequence[str], exclude: Sequence[str], file: Path) -> list[Operation]:
    """The operations that match any of `include` (all of them, if it is empty) and none of `exclude`."""
    matched = {selector: _matching(operations, selector) for selector in (*include, *exclude)}
    if unmatched := [selector for selector, found in matched.items() if not found]:
        raise InputError(*(f"{file}: {_explain(operations, selector)}" for selector in unmatched))
    wanted = set().union(*map(matched.__getitem__, include)) if include else set(operations)
    wanted.difference_update(*map(matched.__getitem__, exclude))
    if not wanted:
        raise InputError(f"{file}: every operation is excluded")
    return [operation for operation in operations if operation in wanted]


def _split(selector: str) -> tuple[Sequence[str], str]:
    kind, colon, text = selector.partition(":")
    if colon and kind in _KINDS:
        return [kind], text
    return (["path"] if selector.startswith(("/", "*")) else ["tag", "method"]), selector


def _labels(operation: Operation, kind: str) -> list[str]:
    return {"tag": operation.details.tags, "method": [operation.method], "path": [operation.path]}[kind]


def _fits(kind: str, text: str, label: str) -> bool:
    if kind == "path":
        return fnmatchcase(label, text) or f"{label}/".startswith(text.removesuffix("/") + "/")
    return label.casefold() == text.casefold()


def _matching(operations: list[Operation], selector: str) -> set[Operation]:
    kinds, text = _split(selector)
    return {each for each in operations for kind in kinds for label in _labels(each, kind) if _fits(kind, text, label)}


def _explain(operations: list[Operation], selector: str) -> str:
    kinds, text = _split(selector)
    known = {label for operation in operations for kind in kinds for label in _labels(operation, kind)}
    return unknown(" or ".join(kinds), text, known)
