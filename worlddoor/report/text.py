"""Text from an agent, a world or a scenario, made safe to show and bounded."""

import re

# Controls, surrogates, private use, line separators, and Unicode's default ignorable code points.
_UNSEEN = (
    r"\x00-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028-\u202e\u2060-\u206f"
    r"\u3164\ud800-\uf8ff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\ufffe\uffff"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U0010ffff"
)
_SHAPED = rf"[^\x00-\u058f{_UNSEEN}]"  # an emoji, or a character of a script later in Unicode than Latin and Cyrillic
_UNSPACED = r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"  # Thai, Lao, Burmese and Khmer
_VARIANT = r"[\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
_SPELLING = "|".join(
    (
        rf"(?<={_SHAPED}|\ufe0f)[\u200c\u200d]|[\u200c\u200d](?={_SHAPED})",  # joiners
        rf"(?<={_SHAPED}|[©®]){_VARIANT}|\ufe0f(?=\u20e3)",
        rf"(?<={_UNSPACED})\u200b",  # the end of a word
        r"(?<=\U0001f3f4)\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f",  # a flag, such as that of Wales
    )
)
_UNSEEN_CHARACTER = re.compile(f"(?=[{_UNSEEN}])(?:(?P<spelling>{_SPELLING})|.)", re.DOTALL)
_RIGHT_TO_LEFT = re.compile(r"[\u05d0-\u05f2\u0620-\u08ff]")
_DIRECTION_MARKS = "\u061c\u200e\u200f"


def printable(text: str, *, keep: str = "") -> str:
    """Escape the characters that a reader would not see, unless a script or an emoji is spelt with them there.

    Line breaks are escaped too, unless they are in `keep`, so that one value cannot look like several lines of output.
    """
    if text.isascii() and text.isprintable():
        return text
    if _RIGHT_TO_LEFT.search(text):
        keep += _DIRECTION_MARKS
    return _UNSEEN_CHARACTER.sub(lambda m: m[0] if m["spelling"] or m[0] in keep else ascii(m[0])[1:-1], text)


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [cut: {len(text) - limit:,} more characters]"


def tail(text: str, limit: int) -> str:
    """The end of a process's output, which is where it says why it died."""
    return text if len(text) <= limit else f"[cut: {len(text) - limit:,} earlier characters] …{text[-limit:]}"
