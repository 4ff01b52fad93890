"""Known shapes of credentials and personal data. A heuristic: it catches mistakes, but can miss a secret."""

import re
from collections.abc import Iterable

from door.tokens import TOKEN

_SHAPES = {
    "a channel token": TOKEN.pattern,
    "an email address": r"[\w.+-]@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}",
    "a phone number": r"\+\d[\d ().-]{7,}\d|(?<![\w.-])\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}(?![\w.-])",
    "a card number": r"(?<![\w-])[3-6]\d{3}([ -]?\d{4}){2}[ -]?\d{3,4}(?![\w-])",
    "a social security number": r"(?<![\w-])\d{3}-\d{2}-\d{4}(?![\w-])",
    # Twelve digits in a row can also be a build's date and time, as in 202601021530.
    "an Aadhaar number": r"(?<![^\W_])(?!20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d)[2-9]\d{3}([ -]?\d{4}){2}(?![^\W_])",
    "an Indian tax number (PAN)": r"(?<![^\W_])[A-Z]{5}\d{4}[A-Z](?![^\W_])",
    "an API key": r"\b([sr]k[-_][\w-]{16,}|AKIA[0-9A-Z]{16}|gh[pousr]_\w{20,}|xox[abprs]-[\w-]{10,}|AIza[\w-]{30,})",
    "a bearer token": r"(?i:\bbearer )\S{8,}|\beyJ[\w-]{8,}\.[\w-]{8,}\.",
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY",
    "a URL with a password": r"://[^/\s:]+:[^/\s]+@",
}


def sensitive(text: str, protected: Iterable[str] = ()) -> str | None:
    """Name what the text seems to hold, without repeating it."""
    if any(literal in text for literal in protected):
        return "a protected literal"
    return next((name for name, shape in _SHAPES.items() if re.search(shape, text)), None)
