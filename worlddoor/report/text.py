"""Text from an agent, a world or a scenario, made safe to show and bounded."""

import re

_NOT_PLAIN_ASCII = re.compile("[^ -~]")


def printable(text: str, *, keep: str = "") -> str:
    """Escape the characters that a reader would not see: control characters, terminal escapes and bidi overrides.

    Line breaks are escaped too, unless they are in `keep`, so that one value cannot look like several lines of output.
    """

    def escaped(match: re.Match[str]) -> str:
        character = match[0]
        return character if character.isprintable() or character in keep else ascii(character)[1:-1]

    return _NOT_PLAIN_ASCII.sub(escaped, text)


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [cut: {len(text) - limit:,} more characters]"


def tail(text: str, limit: int) -> str:
    """The end of a process's output, which is where it says why it died."""
    return text if len(text) <= limit else f"[cut: {len(text) - limit:,} earlier characters] …{text[-limit:]}"
