"""Keeps channel tokens, credentials and protected text out of whatever is stored or printed."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

MARK = "[redacted]"
# Tokens have a shape of their own, so that they are found wherever a caller quotes one, whoever's it is.
TOKEN_PREFIX = "wdt1"
TOKEN = re.compile(TOKEN_PREFIX + "[a-z2-7]{16,}")
# A shorter header value is no credential, and would blank out ordinary words.
SHORTEST_CREDENTIAL = 8

_TOKEN_BYTES = re.compile(TOKEN.pattern.encode())


class Redactor:
    def __init__(self, literals: Iterable[str] = ()) -> None:
        self.literals = tuple(literal for literal in literals if literal)
        spellings = {spelling for literal in self.literals for spelling in _spellings(literal)}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def plus(self, credentials: Iterable[str]) -> "Redactor":
        """Also hide these header values, and what follows their scheme, as in `Bearer <secret>`."""
        parts = [part for value in credentials for part in (value, value.rpartition(" ")[2])]
        secrets = [part for part in parts if len(part) >= SHORTEST_CREDENTIAL]
        return Redactor([*self.literals, *secrets]) if secrets else self

    def text(self, text: str) -> str:
        text = TOKEN.sub(MARK, text)
        for spelling in self._spellings:
            text = text.replace(spelling, MARK)
        return text

    def data(self, data: bytes) -> bytes:
        data = _TOKEN_BYTES.sub(MARK.encode(), data)
        for spelling in self._spellings:
            data = data.replace(spelling.encode(), MARK.encode())
        return data

    def value(self, value: Any) -> Any:
        """Redact every key and scalar of a JSON value."""
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return MARK if type(value) in (int, float) and self.text(str(value)) != str(value) else value


def _spellings(literal: str) -> set[str]:
    escaped = json.dumps(literal)[1:-1]
    return {literal, escaped, escaped.replace("/", r"\/"), quote(literal), quote(literal, safe=""), quote_plus(literal)}
