"""`grade`, `report`, `verify` and `key`: offline, with no database."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sealing.errors import EvidenceError, InputError
from worlddoor.cli import options
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, console, say, warn

if TYPE_CHECKING:
    from worlddoor.bundle import Bundle
    from worlddoor.verification import Trust

_folders = click.argument("folders", metavar="BUNDLE...", type=PATH, nargs=-1, required=True)
_key = click.option("--key", type=PATH, metavar="PUBLIC_KEY", help="A PEM file to trust, in place of this home's key.")
_seal = click.option("--seal", type=PATH, metavar="SEAL", help="The seal or contract that the trials must have had.")
_manifest = click.option("--evaluation", type=PATH, metavar="MANIFEST", help="The manifest that they must have had.")


@click.command()
@_folders
@_key
@_seal
@_manifest
def verify(folders: tuple[Path, ...], **trusted: Path | None) -> Exit:
    """Check a bundle, or a run's, against its signed evidence. Runs no code from it."""
    from worlddoor import verification

    bundles, trust, status = _find(folders), _trust(**trusted), Exit.FINE
    for bundle in bundles:
        try:
            evidence = verification.verify(bundle, trust)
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
@_seal
@_manifest
@options.strict_workers
def grade(folders: tuple[Path, ...], strict_workers: bool, **trusted: Path | None) -> int:
    """Verify a bundle, or a run's, and grade it again. Runs its Python checks."""
    from worlddoor import verification
    from worlddoor.report import terminal
    from worlddoor.report.summary import Summary

    bundles, trust, summary = _find(folders), _trust(**trusted), Summary(strict_workers=strict_workers)
    for bundle in bundles:
        result = verification.regrade(bundle, trust)
        summary.add(bundle.folder.name, result)
        console().print(terminal.trial(bundle.folder.name, result))
        if difference := verification.difference(bundle, result):
            say(f"  {difference}")
    console().print(terminal.summary(summary))
    return summary.exit_status


@click.command()
@_folders
@click.option("-o", "--output", type=PATH, metavar="FILE", help="By default report.html in the first folder.")
@_key
def report(folders: tuple[Path, ...], output: Path | None, key: Path | None) -> None:
    """Write one self-contained HTML page of a bundle, or of a run's. Warns of any that does not verify."""
    from worlddoor import verification
    from worlddoor.report import page

    bundles, path = _find(folders), output or folders[0] / "report.html"
    for bundle in bundles:
        try:
            verification.verify(bundle, _trust(key))
        except EvidenceError as error:
            warn(f"{bundle.folder} is not verified, so the page shows only what it claims: {error}")
    path.parent.mkdir(parents=True, exist_ok=True)
    page.write(bundles, path)
    say(f"Wrote {path}.")


@click.command()
def key() -> None:
    """Print the public key that verifies this home's evidence."""
    from worlddoor import verification

    click.echo(verification.home_key(create=True), nl=False)


def _find(folders: tuple[Path, ...]) -> "list[Bundle]":
    from worlddoor import bundle

    return [found for folder in folders for found in bundle.find(folder)]


def _trust(key: Path | None, seal: Path | None = None, evaluation: Path | None = None) -> "Trust":
    from sealing.config import documents
    from sealing.config.manifest import ManifestSummary
    from sealing.config.seal import Seal
    from sealing.formats.evidence import Verifier
    from worlddoor.verification import Trust

    return Trust(
        Verifier(documents.read_text(key) if key else _home_key()),
        Seal.open(seal).digest if seal else None,
        ManifestSummary.read(evaluation) if evaluation else None,
    )


def _home_key() -> str:
    from worlddoor import verification

    try:
        return verification.home_key(create=False)
    except InputError as error:
        raise EvidenceError(f"there is no key to trust: {error}. Give the door's public key with --key.") from error


COMMANDS = [verify, grade, report, key]
