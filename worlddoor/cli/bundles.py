"""`grade`, `report`, `verify` and `key`: offline, with no database."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sealing.errors import EvidenceError, InputError
from worlddoor.cli import options
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, console, say

if TYPE_CHECKING:
    from sealing.evidence import Verifier
    from worlddoor.bundle import Bundle

_folders = click.argument("folders", metavar="BUNDLE...", type=PATH, nargs=-1, required=True)
_key = click.option("--key", type=PATH, metavar="PUBLIC_KEY", help="A PEM file to trust, in place of this home's key.")


@click.command()
@_folders
@_key
def verify(folders: tuple[Path, ...], key: Path | None) -> Exit:
    """Check a bundle, or a run's, against its signed evidence. Runs no code from it."""
    from worlddoor import verification

    bundles, verifier, status = _find(folders), _verifier(key), Exit.FINE
    for bundle in bundles:
        try:
            evidence = verification.verify(bundle, verifier)
        except EvidenceError as error:
            say(f"NOT VERIFIED {bundle.folder}: {error}")
            status = Exit.NO_VERDICT
        else:
            rows = evidence.contents.rows if evidence.contents else 0
            say(f"verified {bundle.folder}: {evidence.verdict}, {evidence.enforcement}, rows: {rows}")
    return status


@click.command()
@_folders
@_key
@options.strict_workers
def grade(folders: tuple[Path, ...], key: Path | None, strict_workers: bool) -> int:
    """Verify a bundle, or a run's, and grade it again. Runs its Python checks."""
    from worlddoor import verification
    from worlddoor.report import terminal
    from worlddoor.report.summary import Summary

    bundles, verifier, summary = _find(folders), _verifier(key), Summary(strict_workers=strict_workers)
    for bundle in bundles:
        result = verification.regrade(bundle, verifier)
        summary.add(bundle.folder.name, result)
        console().print(terminal.trial(bundle.folder.name, result), "")
    console().print(terminal.summary(summary))
    return summary.exit_status


@click.command()
@_folders
@click.option("-o", "--output", type=PATH, metavar="FILE", help="By default report.html in the first folder.")
def report(folders: tuple[Path, ...], output: Path | None) -> None:
    """Write one self-contained HTML page of a bundle, or of a run's."""
    from worlddoor.report import page

    path = output or folders[0] / "report.html"
    page.write(_find(folders), path)
    say(f"Wrote {path}.")


@click.command()
def key() -> None:
    """Print the public key that verifies this home's evidence."""
    from worlddoor import verification

    click.echo(verification.home_key(create=True), nl=False)


def _find(folders: tuple[Path, ...]) -> "list[Bundle]":
    from worlddoor import bundle

    return [found for folder in folders for found in bundle.find(folder)]


def _verifier(key: Path | None) -> "Verifier":
    from sealing import documents
    from sealing.evidence import Verifier
    from worlddoor import verification

    if key:
        return Verifier(documents.read_text(key))
    try:
        return Verifier(verification.home_key(create=False))
    except InputError as error:
        raise EvidenceError(f"there is no key to trust: {error}. Give the door's public key with --key.") from error


COMMANDS = [verify, grade, report, key]
