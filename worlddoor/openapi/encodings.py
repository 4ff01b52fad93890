"""What a document says about writing a value, as an entry of a tool's `encoding`.

There is an entry only where it changes the request. With none, the door repeats the name for each item of a list, and
writes an object as JSON text.
"""

import re
from collections.abc import Set
from typing import Any

from pydantic import Field

from door.routing.styles import PATH_STYLES
from worlddoor.openapi.document import Part

Entry = dict[str, Any]

_JSON = re.compile(r"[\w.-]+/(?:[\w.*+-]+\+)?json *(?:[;,].*)?", re.IGNORECASE)
_DELIMITED = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_FIELD_STYLES = ("form", "deepObject", "spaceDelimited", "pipeDelimited")


class Styled(Part):
    """The keys that a parameter and a form's Encoding Object have in common."""

    style: str | None = None
    explode: bool | None = None
    allow_reserved: bool | None = Field(default=None, alias="allowReserved")


class FieldEncoding(Styled):
    media_type: str = Field(default="", alias="contentType")


def of_media_type(media_type: str) -> Entry:
    return {"style": "json"} if _JSON.fullmatch(media_type) else {}


def of_collection_format(name: str, *, in_path: bool) -> Entry:
    """For an array of Swagger 2.0."""
    if name in _DELIMITED:
        return {"style": _DELIMITED[name]}
    if in_path:
        return {"style": "simple"}
    return {} if name == "multi" else {"style": "form", "explode": False}


def of_form_field(encoding: FieldEncoding, types: Set[str]) -> Entry:
    """Any of the style's keys overrides `contentType`. Raises ValueError as `of_style` does."""
    if (encoding.style, encoding.explode, encoding.allow_reserved) == (None, None, None):
        return of_media_type(encoding.media_type)
    return of_style(encoding, types, in_path=False)


def of_style(styled: Styled, types: Set[str], *, in_path: bool) -> Entry:
    """`types` are those that the schema allows, or none if it does not say. Raises ValueError for an unknown style."""
    known = PATH_STYLES if in_path else _FIELD_STYLES
    style = styled.style or known[0]
    if style not in known:
        raise ValueError(f'its style "{style}" is not one of {", ".join(known)}')
    stated = styled.style is not None or styled.explode is not None
    has_keys = "object" in types or (stated and not types)
    has_members = has_keys or "array" in types
    explode = style == "form" if styled.explode is None or not has_members else styled.explode

    entry: Entry = {"style": style}
    if explode != (style == "form") and style != "deepObject":
        entry["explode"] = explode
    if styled.allow_reserved and not in_path:
        return entry | {"allow_reserved": True}
    if style in ("label", "matrix", "deepObject"):
        return entry
    return entry if (has_keys if explode and not in_path else has_members) else {}
