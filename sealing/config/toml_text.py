"""Writes TOML for people to read and edit. tomli-w alone gives each nested table a heading, and each item a line."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import tomli_w


def document(table: Mapping[str, Any]) -> str:
    """Each list of tables as `[[blocks]]`, and all else inline. Raises TypeError for a null, which TOML lacks."""
    lists = {key: value for key, value in table.items() if isinstance(value, list) and set(map(type, value)) == {dict}}
    blocks = [pairs({key: value for key, value in table.items() if key not in lists})]
    blocks += [[f"[[{_key(key)}]]", *pairs(item)] for key, items in lists.items() for item in items]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def pairs(table: Mapping[str, Any], prefix: str = "") -> list[str]:
    return [f"{prefix}{_key(key)} = {_inline(value)}" for key, value in table.items()]


def comments(lines: Iterable[str]) -> list[str]:
    return [f"# {one_line(line)}" for line in lines]


def one_line(text: str) -> str:
    """Replace unprintable characters, so that a document's text cannot end a comment or control a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(pairs(value))} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return _scalar(value)


@lru_cache(maxsize=4096)
def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: str | float) -> str:
    return tomli_w.dumps({"key": value}).removeprefix("key = ").removesuffix("\n")
