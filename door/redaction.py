"""Keeps channel tokens, credentials and protected text out of whatever is stored or printed."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import orjson

from door.tokens import TOKEN, TOKEN_PREFIX

MARK = "[redacted]"
# A shorter header value is no credential, and would blank out ordinary words.
SHORTEST_CREDENTIAL = 8

_NEVER_ESCAPED = re.compile("[A-Za-z0-9]+")


def is_redacted(value: object) -> bool:
    """Whether text was hidden anywhere in a value."""
    return MARK in _shown(value)


class Redactor:
    def __init__(self, literals: Iterable[str] = ()) -> None:
        self.literals = tuple(literal for literal in literals if literal)
        # Each literal is paired with a part that no encoder escapes. Its pattern is compiled only if that is found.
        self._hidden = [
            (literal, max(_NEVER_ESCAPED.findall(literal), key=len, default=""))
            for literal in sorted(set(self.literals), key=len, reverse=True)
        ]

    def plus(self, credentials: Iterable[str]) -> "Redactor":
        """Also hide these header values, and what follows their scheme, as in `Bearer <secret>`."""
        parts = [part for value in credentials for part in (value, value.rpartition(" ")[2])]
        secrets = [part for part in parts if len(part) >= SHORTEST_CREDENTIAL]
        return Redactor([*self.literals, *secrets]) if secrets else self

    def text(self, text: str) -> str:
        if TOKEN_PREFIX in text:
            text = TOKEN.sub(MARK, text)
        return self._without_literals(text) if self._hidden else text

    def literals_in(self, data: bytes) -> bytes:
        """Hide the literals, and leave channel tokens as they are."""
        return self._without_literals(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _without_literals(self, text: str) -> str:
        for literal, part in self._hidden:
            if part in text:
                text = _spellings(literal).sub(MARK, text)
        return text

    def data(self, data: bytes) -> bytes:
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def value(self, value: Any) -> Any:
        """Redact every key and scalar of a JSON value."""
        shown = _shown(value)
        suspect = TOKEN_PREFIX in shown or (self._hidden and any(part in shown for _, part in self._hidden))
        return self._walk(value) if suspect else value

    def _walk(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._walk(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._walk(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return MARK if type(value) in (int, float) and self.text(str(value)) != str(value) else value


def _shown(value: object) -> str:
    """All of a value's text, to search for what needs no escape. JSON is much quicker to write than `repr`."""
    try:
        return orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_DATACLASS).decode()
    except TypeError:
        return repr(value)


@lru_cache(maxsize=1024)
def _spellings(literal: str) -> re.Pattern[str]:
    """The literal as it is, or escaped for a URL or JSON. Encoders differ in which characters they escape."""
    escaped = "".join(each if _NEVER_ESCAPED.match(each) else f"(?>{'|'.join(_escapes(each))})" for each in literal)
    return re.compile(f"{escaped}|{re.escape(literal)}")


def _escapes(character: str) -> list[str]:
    in_url = "%" + character.encode(errors="surrogatepass").hex("%")
    in_json = r"\\u" + character.encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", r"\\u")
    short = {" ": "+", "/": r"\/"}.get(character) or json.dumps(character)[1:-1]
    return [f"(?i:{in_url}|{in_json})", re.escape(short), re.escape(character)]
