"""The report as one HTML file that needs no network.

Each trial is a block of JSON lines that the script parses only when the trial is opened: its calls, and then the rest.
The run's summary comes last. So one call at a time is in memory.
"""

import base64
import hashlib
import html
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, TextIO

from door import __version__
from worlddoor.report import excerpt
from worlddoor.report.summary import Summary
from worlddoor.report.text import printable

_STYLES = ("page.css", "run.css", "calls.css", "explore.css")
_SCRIPTS = (
    "elements.js",
    "timeline.js",
    "filter.js",
    "list.js",
    "details.js",
    "calls.js",
    "trial.js",
    "overview.js",
    "explore.js",
    "run.js",
)


def write(summary: Summary, path: Path, exploration: Mapping[str, Any] | None = None) -> None:
    """`exploration` is what `explore.json` holds, if these are the trials of a search."""
    style, script = ("\n".join(map(_asset, names)) for names in (_STYLES, _SCRIPTS))
    opening, closing = (
        Template(part).substitute(style=style, script=script, style_hash=_hash(style), script_hash=_hash(script))
        for part in _asset("page.html").split("$data\n")
    )
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(opening)
        for name, bundle in sorted(summary.bundles.items()):
            with _block(file, f"trial/{_printable(name)}") as add:
                _, trial = excerpt.read(bundle, add)
                add(trial)
        if exploration:
            with _block(file, "explore") as add:
                add(exploration)
        with _block(file, "run") as add:
            add(summary.document() | {"ks": summary.shown_ks(), "version": __version__})
        file.write(closing)


@contextmanager
def _block(file: TextIO, id: str) -> Iterator[Callable[[Any], None]]:
    def add(value: Any) -> None:
        # With no "<" in it, nothing can end the element or open a comment.
        line = json.dumps(_printable(value), ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
        print(line, file=file)

    file.write(f'<script type="application/jsonl" id="{html.escape(id)}">')
    yield add
    file.write("</script>\n")


def _printable(value: Any) -> Any:
    """A browser obeys bidi overrides and hides control characters, even in text."""
    if isinstance(value, dict):
        return {_printable(key): _printable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return printable(value, keep="\n\t") if isinstance(value, str) else value


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """How a content security policy names the one inline script or style that it allows."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
