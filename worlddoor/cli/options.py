"""Arguments that several commands take."""

from collections.abc import Callable
from pathlib import Path

import click

PATH = click.Path(path_type=Path)
PORT = click.IntRange(0, 65535)


def pairs(separator: str, form: str) -> Callable[[click.Context, click.Parameter, tuple[str, ...]], dict[str, str]]:
    """A callback that reads a repeated option, such as `--worker ID=CMD`, into a dict."""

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
    metavar="'NAME: VALUE'",
    multiple=True,
    callback=pairs(":", "'Name: value'"),
    help="A header, such as a credential, that the door adds to each call to your API. It is never logged.",
)
evaluation = click.option("--evaluation", type=PATH, metavar="MANIFEST", help="Use evaluation mode with this manifest.")
strict_workers = click.option(
    "--strict-workers/--no-strict-workers", default=False, help="Also fail if a worker crashes or fails a check."
)
config = click.option(
    "--config", type=PATH, metavar="FILE", help="Defaults for these options.  [default: worlddoor.toml]"
)
mcp_config = click.option(
    "--mcp-config", type=PATH, metavar="FILE", help="An mcpServers file that says where the MCP services are."
)
