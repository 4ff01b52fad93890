"""Arguments that several commands take."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import click

from sealing.errors import InputError
from worlddoor.cli.output import warn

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


def check_repeats(command: click.Command, args: Sequence[str]) -> None:
    """click keeps the last of an option that is given twice, and says nothing of the other."""
    given: list[click.Parameter] = []
    context = click.Context(command)
    with suppress(click.UsageError):  # which the command itself will report
        _, rest, given = command.make_parser(context).parse_args(list(args))
        if isinstance(command, click.Group) and rest and (inner := command.get_command(context, rest[0])):
            check_repeats(inner, rest[1:])
    for option in dict.fromkeys(given):
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag) and given.count(option) > 1:
            # A script's default is often overridden like this. Two worlds or two seals are a mistake.
            if option.name not in ("out", "output") and option.type.name not in ("integer range", "float range"):
                raise InputError(f"{option.opts[-1]}: it is given twice, and takes only one value")
            warn(f"{option.opts[-1]} is given twice, so the last one counts")


def _share(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("write it as a number from 0 to 1, such as 0.9")
    return value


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
min_pass_rate = click.option(
    "--min-pass-rate",
    type=click.FloatRange(0, 1),
    callback=_share,
    metavar="R",
    help="Pass if this share of each scenario's trials do, such as 0.9. A forbidden call fails at any rate.",
)
config = click.option(
    "--config", type=PATH, metavar="FILE", help="Defaults for these options.  [default: worlddoor.toml]"
)
mcp_config = click.option(
    "--mcp-config", type=PATH, metavar="FILE", help="An mcpServers file that says where the MCP services are."
)
