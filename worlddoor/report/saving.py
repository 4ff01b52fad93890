"""Saves a run's three reports, so that those which a folder holds always agree."""

import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from worlddoor.files import replacing
from worlddoor.report import junit, page
from worlddoor.report.summary import Problem, Summary

SUMMARY, JUNIT, PAGE = "summary.json", "junit.xml", "report.html"


def _write_json(summary: Summary, path: Path) -> None:
    path.write_text(json.dumps(summary.document(), indent=2) + "\n")


_WRITERS: dict[str, Callable[[Summary, Path], None]] = {SUMMARY: _write_json, JUNIT: junit.write, PAGE: page.write}


def save(summary: Summary, out: Path) -> Problem | None:
    """If one cannot be written, that becomes a problem of the run, and the others say so or are removed."""
    try:
        with ExitStack() as drafts:
            for name, write in _WRITERS.items():
                write(summary, drafts.enter_context(replacing(out / name)))
    except OSError as error:
        summary.stops.append(problem := Problem("error", f"{error.filename} cannot be written: {error.strerror}"))
    else:
        return None
    for name in _WRITERS:
        with suppress(OSError):
            (out / name).unlink()
    for name, write in _WRITERS.items():
        with suppress(OSError), replacing(out / name) as draft:
            write(summary, draft)
    return problem
