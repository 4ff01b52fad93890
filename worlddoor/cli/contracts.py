"""`seal`."""

from pathlib import Path

import click

from sealing.config import contract as contracts
from sealing.config import seal as seals
from sealing.config.documents import unknown
from sealing.errors import InputError
from worlddoor.cli.options import PATH
from worlddoor.cli.output import say, warn
from worlddoor.openapi import audit


@click.command()
@click.argument("contract", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="The folder to write the seal to.")
@click.option("--openapi", type=PATH, metavar="FILE", help="Warn of this API's routes that get past an allow-list.")
@click.option("--service", metavar="NAME", help="The service that --openapi describes, if the contract has several.")
def seal(contract: Path, output: Path, openapi: Path | None, service: str | None) -> None:
    """Validate a contract, and save it as a seal: a fixed copy with a digest that evidence can refer to."""
    checked = contracts.load(contract)
    warnings = checked.warnings()
    if openapi:
        if service not in (checked.services or [None]):
            raise InputError(f"--service: {unknown('service', service or '', checked.services)}")
        warnings += audit(checked.only(service) if service else checked, openapi)
    for warning in warnings:
        warn(f"{contract}: {warning}")
    digest = seals.write(checked, output)
    counts = f"tools: {len(checked.tools)}, workers: {len(checked.workers)}, actors: {len(checked.actors)}"
    say(f"Sealed {checked.name} into {output} ({counts}).\nDigest: {digest}")
