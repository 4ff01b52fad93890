"""`log` and `db`: the commands that go to the database itself, and need no sidecar."""

import re
import signal
from contextlib import suppress
from datetime import timedelta

import click

from door.outcomes import Outcome
from worlddoor.cli import rows
from worlddoor.cli.output import say

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "": "days"}


@click.command()
@click.argument("trial_id", metavar="[TRIAL]", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on printing calls as they settle.")
@click.option("--caller", metavar="CALLER", help="Only those of agent, harness, worker:ID or actor:ID.")
@click.option("--outcome", type=click.Choice([outcome.value for outcome in Outcome]))
@click.option("--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True)
def log(trial_id: str | None, follow: bool, caller: str | None, outcome: str | None, form: str) -> None:
    """Print the action log, or one trial's rows."""
    from door.callers import Caller
    from proxy.store import actions, database

    try:
        selection = actions.Selection(trial_id, caller and str(Caller.parse(caller)), outcome)
    except ValueError as error:
        raise click.BadParameter("write it as agent, harness, worker:ID or actor:ID", param_hint="--caller") from error
    # So that the embedded database is left in good order.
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
    """Reach, upgrade and trim the database."""


@db.command()
def url() -> None:
    """Print the database's URL, for psql. The embedded one then runs until `db stop`."""
    from proxy.store import database

    with database.opened(pin=True) as opened:
        click.echo(opened.url)


@db.command()
def stop() -> None:
    """Stop the embedded database, once no command is using it."""
    from proxy.store.embedded import Embedded

    say(
        "The embedded database is stopped." if Embedded().release() else "It stops when the last command using it ends."
    )


@db.command()
def migrate() -> None:
    """Bring the schema up to date, as every command that uses it does."""
    from proxy.store import database, schema

    with database.opened():
        say(f"The database is at revision {schema.REVISION}.")


def _age(_: click.Context, __: click.Parameter, text: str) -> timedelta:
    if not (found := re.fullmatch(r"([0-9]{1,5})\s*([smhd]?)", text.strip().lower())):
        raise click.BadParameter("write it as 30d, 12h, 15m or 0s")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


@db.command()
@click.option("--older-than", "age", default="30d", show_default=True, metavar="AGE", callback=_age)
def prune(age: timedelta) -> None:
    """Delete trials that ended long ago, with their rows. Used attempts are kept."""
    from proxy.store import database, retention

    with database.opened() as opened:
        trials, calls = retention.prune(opened, age)
    say(f"Deleted trials: {trials}. Deleted rows: {calls}.")


COMMANDS = [log, db]
