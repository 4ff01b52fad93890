"""`grade`, `report`, `scenario`, `verify` and `key`: offline, with no database."""

import json
import shutil
from pathlib import Path

import click

from sealing.config import documents, toml_text
from sealing.config.manifest import ManifestSummary
from sealing.config.seal import Seal
from sealing.errors import EvidenceError, InputError, UnavailableError
from sealing.formats.evidence import Verifier
from sealing.formats.results import Verdict
from worlddoor import drafting, verification
from worlddoor.bundle import RESULT, Bundle, find
from worlddoor.cli import options
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, say, warn
from worlddoor.files import writing
from worlddoor.report import page, saved_runs, saving, terminal
from worlddoor.report.summary import Gate, Summary

_DRAFT_NOTE = [
    "Written from one trial. These checks ask for what the agent did there, right or wrong.",
    "Delete those that do not matter, and add what its reply and the world's state must show.",
]

_folders = click.argument("folders", metavar="BUNDLE...", type=PATH, nargs=-1, required=True)
_key = click.option("--key", type=PATH, metavar="PUBLIC_KEY", help="Verify with this PEM file instead of your own key.")
_seal = click.option("--seal", type=PATH, metavar="SEAL", help="Require that the trials used this seal or contract.")
_manifest = click.option("--evaluation", type=PATH, metavar="MANIFEST", help="Require that they used this manifest.")


@click.command()
@_folders
@_key
@_seal
@_manifest
def verify(folders: tuple[Path, ...], **trusted: Path | None) -> Exit:
    """Check trials against their signed evidence, running none of their code. BUNDLE is a trial's or a run's folder."""
    bundles, trust, status = _find_bundles(folders), _trust(**trusted), Exit.FINE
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
@options.min_pass_rate
def grade(folders: tuple[Path, ...], strict_workers: bool, min_pass_rate: float | None, **trusted: Path | None) -> int:
    """Verify trials and grade them again, which runs their Python checks. BUNDLE is a trial's or a run's folder."""
    bundles, trust, summary = _find_bundles(folders), _trust(**trusted), Summary(Gate(strict_workers, min_pass_rate))
    retried = {folder / name for folder in folders for name in saved_runs.retried(folder)}
    for bundle in bundles:
        result = verification.regrade(bundle, trust)
        terminal.console().print(terminal.trial(bundle.folder.name, result))
        if difference := verification.difference(bundle, result):
            say(f"  {difference}")
        # `summary.json` is not signed, so it can excuse only what is signed as a failure of the harness.
        if bundle.folder in retried and result.trial_id and result.verdict is Verdict.INFRASTRUCTURE_FAILURE:
            say("  It was tried again, so it does not count.")
        else:
            summary.add(bundle, result)
    terminal.console().print(terminal.summary(summary))
    return summary.exit_status


@click.command()
@_folders
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Where to write.  [default: BUNDLE/report.html]")
@click.option("--out", type=PATH, metavar="DIR", help="Merge into a new run's folder, and exit as that run would.")
@_key
def report(folders: tuple[Path, ...], output: Path | None, out: Path | None, key: Path | None) -> Exit:
    """Report on trials as one run, and warn of any that do not verify. BUNDLE is a trial's, run's or shard's folder."""
    summary = saved_runs.read(folders, whole=out is not None)
    for bundle in summary.bundles.values():
        try:
            verification.verify(bundle, _trust(key))
        except EvidenceError as error:
            warn(f"{bundle.folder} is not verified, so the page shows only what it claims: {error}")
    shown = {bundle.folder.resolve() for bundle in summary.bundles.values()}
    for folder in folders:
        if left_out := {file.parent.resolve() for file in folder.glob(f"*/{RESULT}")} - shown:
            warn(f"{folder}: trials of earlier runs are left out: {len(left_out):,}. To see all, give {folder}/*/")
    if out:
        _merge(summary, out)
    path = output or (out or folders[0]) / saving.PAGE
    if output or not out:
        with writing(path) as draft:
            page.write(summary, draft)
    if not (output or out) and len(folders) > 1 and (folders[0] / saving.SUMMARY).exists():
        warn(f"{path} now shows all these folders, and the reports beside it only their own. To merge, give --out.")
    terminal.console().print(terminal.summary(summary))
    say(f"Wrote {path}.")
    return summary.exit_status if out else Exit.FINE


@click.command()
@click.argument("folder", metavar="BUNDLE", type=PATH)
@click.option("-o", "--output", type=PATH, metavar="FILE", required=True, help="Where to write: .toml or .json.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def scenario(folder: Path, output: Path, force: bool) -> None:
    """Write a first scenario, which asks for what one trial did. BUNDLE is that trial's folder."""
    bundle, *others = find(folder)
    if others:
        raise InputError(f"{folder}: holds {len(others) + 1:,} trials. Name one, such as {bundle.folder}.")
    if output.exists() and not force:
        raise InputError(f"{output}: exists already. Give --force to replace it.")
    document = drafting.scenario(bundle, output.stem)
    if output.suffix.lower() in (".json", ".jsonl"):
        text = json.dumps(document, indent=2 if output.suffix.lower() == ".json" else None, ensure_ascii=False) + "\n"
    else:
        try:
            text = "\n".join([*toml_text.comments(_DRAFT_NOTE), "", toml_text.document(document)])
        except TypeError as error:
            raise InputError(f"{output}: the scenario holds a null, which TOML lacks. Write a .json file.") from error
    with writing(output) as draft:
        draft.write_text(text, encoding="utf-8")
    if document.get("input") == "":
        warn("the trial had no input. Write the user's request as `input`.")
    say(f"Wrote {output}. The trial passes its checks, which may ask for more or less than you mean: read them.")


@click.command()
def key() -> None:
    """Print the public key that verifies the evidence that you sign. Others give it to `verify --key`."""
    click.echo(verification.home_key(create=True), nl=False)


def _merge(summary: Summary, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise InputError(f"--out: {out} is not empty. Give a new folder.")
    try:
        for name, bundle in summary.bundles.items():
            if bundle.folder.is_dir():
                shutil.copytree(bundle.folder, out / name, symlinks=True)
    except OSError as error:
        # With no summary beside them, the bundles that were copied would read as a whole run.
        for name in summary.bundles:
            shutil.rmtree(out / name, ignore_errors=True)
        cause = error.args[0][0][-1] if isinstance(error, shutil.Error) else error
        raise UnavailableError(f"the bundles cannot be copied into {out}: {cause}") from error
    if problem := saving.save(summary, out):
        raise UnavailableError(problem.message)


def _find_bundles(folders: tuple[Path, ...]) -> list[Bundle]:
    return [bundle for folder in folders for bundle in find(folder)]


def _trust(key: Path | None, seal: Path | None = None, evaluation: Path | None = None) -> verification.Trust:
    return verification.Trust(
        Verifier(documents.read_text(key) if key else _home_key()),
        Seal.open(seal).digest if seal else None,
        ManifestSummary.read(evaluation) if evaluation else None,
    )


def _home_key() -> str:
    try:
        return verification.home_key(create=False)
    except InputError as error:
        raise EvidenceError(f"there is no key to trust: {error}. Give the door's public key with --key.") from error
