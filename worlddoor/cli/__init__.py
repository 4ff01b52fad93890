"""The `worlddoor` command. Each command imports what it needs as it runs, so that `--help` is instant."""

import os
import sys
import traceback

import click

from door import __version__
from sealing.errors import EvidenceError, UnavailableError, WorlddoorError
from worlddoor.cli import bundles, contracts, database, demo, running, serving
from worlddoor.cli.output import Exit, complain


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="worlddoor")
def worlddoor() -> None:
    """A door between AI agents under test and the world they act on.

    Exit status: 0 fine or passed, 1 failed, 2 bad usage or input, 3 no trustworthy verdict.
    """


for module in (bundles, contracts, database, demo, running, serving):
    for command in module.COMMANDS:
        worlddoor.add_command(command)


def main() -> None:
    try:
        status = worlddoor.main(prog_name="worlddoor", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = Exit.BAD_INPUT
    except click.Abort:
        status = Exit.NO_VERDICT
    except WorlddoorError as error:
        complain(str(error))
        status = Exit.NO_VERDICT if isinstance(error, EvidenceError | UnavailableError) else Exit.BAD_INPUT
    except OSError as error:
        complain(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))
        status = Exit.BAD_INPUT
    except UnicodeEncodeError as error:
        complain(f"an argument, a setting or the output cannot be written as {error.encoding}")
        status = Exit.BAD_INPUT
    except Exception:  # noqa: BLE001
        # A bug of ours. Python would exit 1, which says that the agent failed.
        traceback.print_exc()
        status = Exit.NO_VERDICT
    sys.exit(int(status or Exit.FINE))
