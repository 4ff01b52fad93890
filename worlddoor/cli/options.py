"""Arguments that several commands take."""

from collections.abc import Callable
from pathlib import Path

import click

PATH = click.Path(path_type=Path)
PORT = click.IntRange(0, 65535)


def pairs(separator: str, form: str) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], dict[str, str]]:
    """Reads a repeated option into a table."""

    def read(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
        found: dict[str, str] = {}
        for text in given:
            name, _separator, value = (part.strip() for part in text.partition(separator))
            if not name or not value:
                raise click.BadParameter(f"write it as {form}")
            if name in found:
                raise click.BadParameter(f"{name} is given twice")
            found[name] = value
        return found

    return read


world_headers = click.option(
    "--world-header",
    "world_headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    callback=pairs(":", "'Name: value'"),
    help="A header that only the door sends to the world, such as a credential. Never logged.",
)
evaluation = click.option("--evaluation", type=PATH, metavar="MANIFEST", help="Evaluation mode, under this manifest.")
strict_workers = click.option("--strict-workers", is_flag=True, help="A worker's failed check fails the run too.")
