"""How an argument is written into a path, a query or a form: OpenAPI's `style`, `explode` and `allowReserved`.

The rules are those of RFC 6570, to which OpenAPI refers. A delimiter that the style puts in is never escaped like the
same character within a value, except the space, the pipe and the tab, which a URL cannot hold as they are.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

from door.values import as_text

Style = Literal[
    "simple", "label", "matrix", "form", "deepObject", "spaceDelimited", "pipeDelimited", "tabDelimited", "json"
]
PATH_STYLES = ("simple", "label", "matrix")
FIELD_STYLES = ("form", "deepObject")

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
# RFC 3986's reserved characters, less those that a query cannot hold or that would split a field.
_RESERVED = ":/?@!$'()*,="
_ESCAPED_ESCAPE = re.compile("%25(?=[0-9A-Fa-f]{2})")


@dataclass(frozen=True, slots=True)
class Encoding:
    style: Style
    explode: bool = False
    allow_reserved: bool = False

    def in_path(self, name: str, value: Any) -> str:
        """The escaped text for a variable's place. Empty if there is nothing to write."""
        if self.style == "matrix":
            return "".join(f";{field}" for field in self.fields(name, value))
        if self.style != "label":
            return self._joined(value, ",")
        text = self._joined(value, ".")
        return text and f".{text}"

    def fields(self, name: str, value: Any) -> list[str]:
        """The escaped `name=value` fields for a query or a form."""
        if self.style == "deepObject":
            return [f"{_escape(key)}={self._escape(leaf)}" for key, leaf in _bracketed(name, value)]
        if isinstance(value, list | dict) and self.style != "json":
            members = _members(value)
            if self.explode or not members:
                return [f"{_escape(name if key is None else key)}={self._escape(item)}" for key, item in members]
        return [f"{_escape(name)}={self._joined(value, ',')}"]

    def without_prefix(self, name: str, text: str) -> str:
        """The value that a variable's decoded text stands for, so that `.5` and `;id=5` are logged as `5`."""
        if self.style == "label":
            return text.removeprefix(".")
        if self.is_matrix(name, text):
            return ",".join(field.removeprefix(f"{name}=") for field in text[1:].split(";"))
        return text

    def is_matrix(self, name: str, text: str) -> bool:
        """Whether every `;` in a variable's decoded text is one that this style would write."""
        if self.style != "matrix":
            return False
        return text.startswith(";") if self.explode else text.startswith(f";{name}=") and text.count(";") == 1

    def _joined(self, value: Any, exploded_by: str) -> str:
        if self.style == "json":
            return _escape(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
        if not isinstance(value, list | dict):
            # Text given for a list has been joined already.
            return self._escape(value) if self.explode else self._escape(value).replace("%2C", ",")
        members = [[self._escape(part) for part in member if part is not None] for member in _members(value)]
        if self.explode:
            return exploded_by.join(map("=".join, members))
        return _DELIMITERS.get(self.style, ",").join(part for member in members for part in member)

    def _escape(self, value: Any) -> str:
        return _ESCAPED_ESCAPE.sub("%", _escape(value, _RESERVED)) if self.allow_reserved else _escape(value)


def _escape(value: Any, safe: str = "") -> str:
    return quote(as_text(value), safe=safe, errors="surrogatepass")


def _members(value: list[Any] | dict[str, Any]) -> list[tuple[str | None, Any]]:
    """An object's keys and values, or a list's items with no keys. A null is no member (RFC 6570, section 2.3)."""
    pairs = value.items() if isinstance(value, dict) else ((None, item) for item in value)
    return [(key, item) for key, item in pairs if item is not None]


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """OpenAPI defines one level. Deeper ones are written as Rack, PHP and qs read them."""
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value
