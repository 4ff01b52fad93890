"""Text from an agent, a world or a scenario, made safe to show and bounded."""

import re

_NOT_PLAIN_ASCII = re.compile("[^ -~]")


def printable(text: str, *, keep: str = "") -> str:
    """Spell out what a reader would not see as text: control characters, escapes and bidi overrides.

    Line breaks too, unless they are in `keep`, so that one value cannot pose as several lines of output.
    """

    def spelled(match: re.Match[str]) -> str:
        character = match[0]
        return character if character.isprintable() or character in keep else ascii(character)[1:-1]

    return _NOT_PLAIN_ASCII.sub(spelled, text)


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [cut: {len(text) - limit:,} more characters]"


def tail(text: str, limit: int) -> str:
    """The end of a process's output, which is where it says why it died."""
    return text if len(text) <= limit else f"[cut: {len(text) - limit:,} earlier characters] …{text[-limit:]}"
