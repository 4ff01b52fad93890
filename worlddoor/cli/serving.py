"""`serve`, and `trial`, which drives a sidecar that is being served."""

import logging
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sealing.errors import InputError
from worlddoor.cli import options
from worlddoor.cli.options import PATH, PORT
from worlddoor.cli.output import Exit, say, table, warn

if TYPE_CHECKING:
    from sealing.formats.records import Trial
    from worlddoor.client import Client

log = logging.getLogger(__name__)

_world = click.option("--world", default="default", show_default=True, metavar="NAME")


@click.command(context_settings={"show_default": True})
@click.argument("seal", type=PATH)
@click.option("--world", metavar="URL", help="The service behind the door, registered as the world `default`.")
@options.world_headers
@click.option("--host", default="127.0.0.1")
@click.option("--port", type=PORT, default=8080, metavar="PORT", help="For calls. 0 takes a free one.")
@click.option("--control-host", default="127.0.0.1")
@click.option("--control-port", type=PORT, default=8081, metavar="PORT", help="For the control API.")
@click.option("--public-url", metavar="URL", help="The door's address as agents reach it.")
@click.option("--processes", type=click.IntRange(1, 64), default=1, metavar="N")
@click.option("--env-file", type=PATH, metavar="FILE", help="Write the default world's addresses here.")
@options.evaluation
def serve(env_file: Path | None, **given: Any) -> None:
    """Run the sidecar. SEAL is a seal's folder or a contract."""
    from proxy.runtime import server
    from proxy.setup import Options
    from worlddoor.running import ports

    chosen = Options(**given)
    if env_file and not chosen.world and not chosen.evaluation:
        raise InputError("--env-file: it holds the addresses of the world `default`, so it needs --world")

    if env_file and chosen.evaluation:
        warn("--env-file: evaluation mode has no world `default`, so the file will be empty")

    def announce(ready: server.Ready) -> None:
        if env_file:
            _write_private(
                env_file, "".join(f"{k}={v}\n" for k, v in (ready.default.env if ready.default else {}).items())
            )
        say(f"The door is at {ready.data_url}, and its control API at {ready.control_url}.")
        if ready.default and len(ready.default.env) > 1:
            # A channel is a secret, so it is never printed.
            say(
                f"Each worker's address is in {env_file}."
                if env_file
                else "Give --env-file for the workers' addresses."
            )
        if chosen.world and not ports.listens(chosen.world):
            log.warning("nothing listens at %s yet. Calls get 502 until the world is up.", chosen.world)

    server.serve(chosen, announce)


def _write_private(path: Path, text: str) -> None:
    """Whole or not at all, since a script may be waiting for the file to appear."""
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            # Such as /dev/stdout or a pipe, which must not be replaced by a file.
            with open(path, "w", opener=partial(os.open, mode=0o600)) as file:
                file.write(text)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".env-") as folder:
                (draft := Path(folder, "draft")).touch(0o600)
                draft.write_text(text)
                draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


@click.group()
@click.pass_context
def trial(context: click.Context) -> None:
    """Start, end and list trials at WORLDDOOR_CONTROL_URL."""
    from worlddoor.client import Client

    context.obj = context.with_resource(Client())


@trial.command()
@click.argument("scenario", type=PATH, required=False)
@_world
@click.option("--standing", is_flag=True, help="Go back to a standing trial, with no limits in time.")
@click.pass_obj
def start(client: "Client", scenario: Path | None, world: str, standing: bool) -> Exit:
    """Start a trial, and print its id."""
    from sealing.config import scenario as scenarios

    try:
        started = client.start_trial(world, scenarios.read(scenario) if scenario else {}, standing=standing)
    except InputError as error:
        raise InputError(*(line.replace("scenario:", f"{scenario}:", 1) for line in error.problems)) from error
    _tell(started, started.trial_id)
    return Exit.NO_VERDICT if started.status == "held" else Exit.FINE


@trial.command()
@click.argument("trial_id", metavar="[TRIAL]", required=False)
@_world
@click.pass_obj
def close(client: "Client", trial_id: str | None, world: str) -> None:
    """End a trial, by default the world's open one."""
    ended = client.close_trial(trial_id or _open_in(client, world))
    _tell(ended, f"{ended.trial_id} {ended.status}")


@trial.command()
@click.argument("trial_id", metavar="[TRIAL]", required=False)
@_world
@click.pass_obj
def cancel(client: "Client", trial_id: str | None, world: str) -> None:
    """End a trial as cancelled, by default the world's open one."""
    ended = client.cancel_trial(trial_id or _open_in(client, world))
    _tell(ended, f"{ended.trial_id} {ended.status}")


@trial.command("list")
@click.option("--world", metavar="NAME", help="Only this world's.")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True, metavar="N")
@click.pass_obj
def list_trials(client: "Client", world: str | None, limit: int) -> None:
    """List the latest trials."""
    rows = (
        (
            t.trial_id,
            t.world,
            t.scenario,
            t.status,
            f"{t.created_at.astimezone():%F %T}",
            " ".join(n.code for n in t.notices),
        )
        for t in client.list_trials(world=world, limit=limit)
    )
    table(("trial", "world", "scenario", "status", "created", "notices"), rows)


def _open_in(client: "Client", world: str) -> str:
    for found in client.list_trials(world=world):
        if found.ended_at is None:
            return found.trial_id
    raise InputError(f'the world "{world}" has no open trial')


def _tell(about: "Trial", line: str) -> None:
    say(line)
    for notice in about.notices:
        warn(f"{notice.code}: {notice.detail}")


COMMANDS = [serve, trial]
