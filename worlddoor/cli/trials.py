"""`trial`: starts, ends, grades and lists the trials of a running sidecar."""

from pathlib import Path

import click

from sealing.errors import InputError
from sealing.formats.records import Trial
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, complain, say, warn
from worlddoor.client import Client
from worlddoor.report import saved_runs, saving, terminal
from worlddoor.report.summary import Summary
from worlddoor.running import by_hand
from worlddoor.running.suite import DEFAULT_OUT

_trial_id = click.argument("trial_id", metavar="[TRIAL]", required=False)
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
    if scenario and standing:
        raise InputError("--standing: a standing trial has no scenario")
    started = by_hand.start(client, world, scenario) if scenario else client.start_trial(world, standing=standing)
    _say_with_notices(started, started.trial_id)
    for check in client.scenario(started.trial_id).get("checks", ()) if scenario else ():
        if "state_like" in check:
            warn(f"the check {check['id']} cannot be graded by hand, since `state_like` needs `worlddoor run`")
    return Exit.NO_VERDICT if started.status == "held" else Exit.FINE


@trial.command()
@_trial_id
@_world
@click.option("--grade", is_flag=True, help="Also grade it by its scenario's checks, and save its bundle and reports.")
@click.option("--reply", metavar="TEXT", help="With --grade: what the agent answered.")
@click.option("--out", type=PATH, metavar="DIR", help=f"With --grade: where to save.  [default: {DEFAULT_OUT}]")
@click.pass_obj
def close(client: Client, trial_id: str | None, world: str, grade: bool, reply: str | None, out: Path | None) -> Exit:
    """End a trial normally. TRIAL is its id, by default that of the world's open trial."""
    if not grade and (reply is not None or out):
        raise InputError("--reply and --out go with --grade")
    trial_id = trial_id or _open_trial_id(client, world)
    if grade:
        return _grade(client, trial_id, reply, out or DEFAULT_OUT)
    ended = client.close_trial(trial_id)
    _say_with_notices(ended, f"{ended.trial_id} {ended.status}")
    if client.scenario(trial_id).get("checks"):
        warn(f"its scenario has checks, which were not graded. For that, run: worlddoor trial close {trial_id} --grade")
    return Exit.FINE


@trial.command()
@_trial_id
@_world
@click.pass_obj
def cancel(client: Client, trial_id: str | None, world: str) -> None:
    """End a trial as cancelled. TRIAL is its id, by default that of the world's open trial."""
    ended = client.cancel_trial(trial_id or _open_trial_id(client, world))
    _say_with_notices(ended, f"{ended.trial_id} {ended.status}")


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


def _grade(client: Client, trial_id: str, reply: str | None, out: Path) -> Exit:
    bundle, result = by_hand.grade(client, trial_id, reply, out)
    summary = Summary()
    summary.earlier_failures = saved_runs.failures(out)
    terminal.console().print(terminal.trial(summary.add(bundle, result).bundle, result))
    if problem := saving.save(summary, out):
        complain(problem.message)
    say()
    terminal.console().print(terminal.summary(summary))
    say(f"Bundle: {bundle.folder}")
    return summary.exit_status


def _open_trial_id(client: Client, world: str) -> str:
    trials = client.list_trials(world=world)
    for found in trials:
        if found.ended_at is None:
            return found.trial_id
    last = f". Its last was {trials[0].trial_id}, which is {trials[0].status}" if trials else ""
    raise InputError(f'the world "{world}" has no open trial{last}')


def _say_with_notices(about: Trial, line: str) -> None:
    say(line)
    for notice in about.notices:
        warn(f"{notice.code}: {notice.detail}")
