import sys
import unicodedata

import pytest

from worlddoor.report.text import printable

WALES = "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"


@pytest.mark.parametrize(
    "text",
    [
        "👩\u200d💻 🏳\ufe0f\u200d🌈 👩🏽\u200d🚀 1\ufe0f\u20e3 ©\ufe0f \U0001fa77",
        WALES,
        "می\u200cخواهم PDF\u200cها",  # noqa: RUF001
        "क्\u200dष അവന്\u200d",
        "1\u202f059,00\xa0€",
        "受付\u3000完了 葛\U000e0100",
        "สวัสดี\u200bครับ",
        "שלום C++\u200e עולם",
    ],
)
def test_ordinary_text_reads_as_it_was_written(text):
    assert printable(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ad\u200dmin ad\u200bmin ad\xadmin ad\ufe0fmin", r"ad\u200dmin ad\u200bmin ad\xadmin ad\ufe0fmin"),
        ("é\u200dé 受\u200b付", r"é\u200dé 受\u200b付"),
        ("pay 10\u200f 90", r"pay 10\u200f 90"),
        ("שלום \u202e01\u202c \u2067", r"שלום \u202e01\u202c \u2067"),
        ("a\u3164", r"a\u3164"),
        ("😀\ufe0f\ufe01\U000e0101", "😀\ufe0f" + r"\ufe01\U000e0101"),
        ("\U0001f3f4\U000e0070\U000e0061\U000e0079\U000e007f", r"🏴\U000e0070\U000e0061\U000e0079\U000e007f"),
        (WALES + "\U000e0041", WALES + r"\U000e0041"),
    ],
)
def test_what_could_hide_or_reorder_text_is_spelt_out(text, shown):
    assert printable(text) == shown


def test_no_control_passes_between_latin_letters():
    controls = [c for c in map(chr, range(sys.maxunicode)) if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp")]

    assert printable("a".join(controls)).isascii()
    assert printable("a".join(controls)).isprintable()
