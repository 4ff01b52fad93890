"""The subcommands. Each one's module is imported only when it is used, so that `--help` is instant."""

from importlib import import_module

import click

from door import __version__
from worlddoor.cli import options, output
from worlddoor.cli.output import Exit

# Each subcommand's module in this package, and its line in `worlddoor --help`.
_COMMANDS = {
    "compare": ("comparing", "Say whether the agent got worse between two runs."),
    "db": ("database", "Connect to, upgrade, prune or stop the database."),
    "demo": ("demo", "Test an example refund agent, with no set-up."),
    "explain": ("explaining", "Say whether a call would be allowed, and why."),
    "explore": ("exploring", "Find an agent's bugs by breaking its calls."),
    "grade": ("bundles", "Verify saved trials, and grade them again."),
    "init": ("starting", "Write a first contract: your tools and who may use them."),
    "key": ("bundles", "Print the public key that verifies your results."),
    "log": ("database", "Print the recorded calls."),
    "ready": ("running", "Check that the agent's calls go through the proxy."),
    "report": ("bundles", "Report on saved trials, or merge the shards of a run."),
    "run": ("running", "Run scenarios against an agent, and grade each trial."),
    "scenario": ("bundles", "Write a first scenario from what a trial did."),
    "seal": ("contracts", "Validate a contract, and save a fixed copy of it."),
    "serve": ("serving", "Run the proxy in front of your API."),
    "trial": ("trials", "Start, grade and list the trials of a running proxy."),
    "verify": ("bundles", "Check that saved trials have not been changed."),
}
_PRINT_DATA = {"db", "key", "log"}
"""What these print is their whole work, so they must fail if it is lost."""


class _LazyGroup(click.Group):
    """Lists placeholders, and imports the real command once one is chosen."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        if not name:
            return None, None, rest
        command = getattr(import_module(f"{__package__}.{_COMMANDS[name][0]}"), name)
        options.check_repeats(command, rest)
        return name, command, rest


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name, help=summary) for name, (_, summary) in _COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="worlddoor")
def worlddoor() -> None:
    """Test what an AI agent does, through a proxy (the door) between it and your API (the world).

    Exit status: 0 success, 1 a test failed, 2 bad usage or input, 3 no verdict that can be trusted.
    """


def run(name: str, arguments: list[str]) -> int:
    """Carry out the command line, and return its exit status."""
    output.never_fail("stderr")
    if name not in _PRINT_DATA:
        output.never_fail("stdout")
    try:
        status = worlddoor.main(prog_name="worlddoor", standalone_mode=False)
    except Exception as error:  # noqa: BLE001 - each has its status
        status, message = output.explain(error)
        if name in ("explore", "run"):
            import_module(f"{__package__}.{_COMMANDS[name][0]}").report_refusal(arguments, status, message)
    return int(status or Exit.FINE)
