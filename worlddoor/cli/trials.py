"""`trial`: starts, ends and lists the trials of a running sidecar."""

from collections.abc import Callable
from pathlib import Path

import click

from sealing.config import scenario as scenarios
from sealing.errors import InputError
from sealing.formats.records import Trial
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, say, warn
from worlddoor.client import Client
from worlddoor.report import terminal

_world = click.option("--world", default="default", show_default=True, metavar="NAME", help="The trial's world.")


@click.group()
@click.pass_context
def trial(context: click.Context) -> None:
    """Start, end and list the trials of the running sidecar that WORLDDOOR_CONTROL_URL names."""
    context.obj = context.with_resource(Client())


@trial.command()
@click.argument("scenario", type=PATH, required=False)
@_world
@click.option("--standing", is_flag=True, help="Start a standing trial: no scenario and no time limit.")
@click.pass_obj
def start(client: Client, scenario: Path | None, world: str, standing: bool) -> Exit:
    """Start a trial, and print its id. SCENARIO is a scenario file."""
    try:
        started = client.start_trial(world, scenarios.read(scenario) if scenario else {}, standing=standing)
    except InputError as error:
        raise InputError(*(line.replace("scenario:", f"{scenario}:", 1) for line in error.problems)) from error
    _say_with_notices(started, started.trial_id)
    return Exit.NO_VERDICT if started.status == "held" else Exit.FINE


def _add_end_command(name: str, end: Callable[[Client, str], Trial], summary: str) -> None:
    @trial.command(name, help=f"{summary} TRIAL is its id, by default that of the world's open trial.")
    @click.argument("trial_id", metavar="[TRIAL]", required=False)
    @_world
    @click.pass_obj
    def command(client: Client, trial_id: str | None, world: str) -> None:
        ended = end(client, trial_id or _open_trial_id(client, world))
        _say_with_notices(ended, f"{ended.trial_id} {ended.status}")


_add_end_command("close", Client.close_trial, "End a trial normally.")
_add_end_command("cancel", Client.cancel_trial, "End a trial as cancelled.")


@trial.command("list")
@click.option("--world", metavar="NAME", help="List only this world's trials.")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True, metavar="N")
@click.pass_obj
def list_trials(client: Client, world: str | None, limit: int) -> None:
    """List the latest trials."""
    rows = []
    for each in client.list_trials(world=world, limit=limit):
        created, notices = f"{each.created_at.astimezone():%F %T}", " ".join(notice.code for notice in each.notices)
        rows.append((each.trial_id, each.world, each.scenario, each.status, created, notices))
    terminal.print_table(("trial", "world", "scenario", "status", "created", "notices"), rows)


def _open_trial_id(client: Client, world: str) -> str:
    for found in client.list_trials(world=world):
        if found.ended_at is None:
            return found.trial_id
    raise InputError(f'the world "{world}" has no open trial')


def _say_with_notices(about: Trial, line: str) -> None:
    say(line)
    for notice in about.notices:
        warn(f"{notice.code}: {notice.detail}")
