"""`log` and `db`: the commands that go to the database itself, and need no sidecar."""

import re
import signal
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import click

from door.callers import Caller
from door.outcomes import Outcome
from proxy.store import actions, database, retention
from proxy.store.embedded import Embedded
from worlddoor.cli import rows
from worlddoor.cli.output import say

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "": "days"}


@click.command()
@click.argument("trial_id", metavar="[TRIAL]", required=False)
@click.option("-f", "--follow", is_flag=True, help="Keep printing calls as they finish.")
@click.option("--caller", metavar="CALLER", help="Only the calls of agent, harness, worker:ID or actor:ID.")
@click.option("--outcome", type=click.Choice([each.value for each in Outcome]), help="Only calls with this outcome.")
@click.option("--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True)
def log(trial_id: str | None, follow: bool, caller: str | None, outcome: str | None, form: str) -> None:
    """Print the recorded calls (the action log). Give a trial's id to see only that trial's."""
    try:
        selection = actions.Selection(trial_id, caller and str(Caller.parse(caller)), outcome)
    except ValueError as error:
        raise click.BadParameter("write it as agent, harness, worker:ID or actor:ID", param_hint="--caller") from error
    # Treat SIGTERM like Ctrl-C, so that the embedded database is shut down cleanly.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with database.opened() as opened, suppress(KeyboardInterrupt):
        actions.check_trial(opened, trial_id)
        found = (actions.follow if follow else actions.read)(opened, selection)
        if form == "table":
            rows.as_table(found, live=follow)
        else:
            (rows.as_csv if form == "csv" else rows.as_jsonl)(found)


@click.group()
def db() -> None:
    """Connect to, upgrade, prune or stop the database."""


@db.command()
def url() -> None:
    """Print the database's URL, for psql. The embedded database then keeps running until `db stop`."""
    with database.opened(pin=True) as opened:
        click.echo(opened.url)


@db.command()
def stop() -> None:
    """Stop the embedded database, once no command is using it."""
    stopped = Embedded().release()
    say("The embedded database is stopped." if stopped else "It stops when the last command using it ends.")


@db.command()
def migrate() -> None:
    """Upgrade the database's schema. Every command that uses the database also does this."""
    with database.opened():
        say(f"The database is at revision {database.REVISION}.")


@db.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def carry_over(folder: Path) -> None:
    """Copy embedded data from another major version of PostgreSQL. FOLDER holds that version's pg_ctl."""
    kept = Embedded().carry_over(folder)
    say(f"The data is carried over. The old copy is in {kept}, until you delete it.")


def _age(_: click.Context, __: click.Parameter, text: str) -> timedelta:
    if not (found := re.fullmatch(r"([0-9]{1,5})\s*([smhd]?)", text.strip().lower())):
        raise click.BadParameter("write it as 30d, 12h, 15m or 0s")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


@db.command()
@click.option("--older-than", "age", default="30d", show_default=True, metavar="AGE", callback=_age)
def prune(age: timedelta) -> None:
    """Delete old trials and their calls. AGE is written like 30d or 12h. Used attempts (evaluation mode) are kept."""
    with database.opened() as opened:
        trials, calls = retention.prune(opened, age)
    say(f"Deleted trials: {trials}. Deleted rows: {calls}.")
