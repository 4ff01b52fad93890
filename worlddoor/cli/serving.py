"""`serve`: runs the sidecar until it is stopped."""

import logging
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click

from proxy.runtime import server
from proxy.setup import Options
from sealing.errors import InputError
from worlddoor.cli import options
from worlddoor.cli.options import PATH, PORT
from worlddoor.cli.output import say, warn
from worlddoor.running import ports

log = logging.getLogger(__name__)


@click.command(context_settings={"show_default": True})
@click.argument("seal", type=PATH)
@click.option("--world", metavar="URL", help="Your API's base URL. It becomes the world named `default`.")
@options.world_headers
@click.option("--host", default="127.0.0.1", help="Where to listen for the agent's calls.")
@click.option("--port", type=PORT, default=8080, metavar="PORT", help="The port for calls. 0 picks a free one.")
@click.option("--control-host", default="127.0.0.1", help="Where to serve the control API, which manages trials.")
@click.option("--control-port", type=PORT, default=8081, metavar="PORT", help="The port for the control API.")
@click.option("--public-url", metavar="URL", help="The door's address as agents reach it.")
@click.option("--processes", type=click.IntRange(1, 64), default=1, metavar="N", help="Server processes to run.")
@click.option("--env-file", type=PATH, metavar="FILE", help="Write the agent's and the workers' base URLs here.")
@options.evaluation
def serve(env_file: Path | None, **given: Any) -> None:
    """Run the sidecar: the proxy in front of your API. SEAL is a contract file or a seal's folder."""
    chosen = Options(**given)
    if env_file and not chosen.world and not chosen.evaluation:
        raise InputError("--env-file: needs --world, because the file lists the base URLs for that world")

    if env_file and chosen.evaluation:
        warn("--env-file: evaluation mode has no world `default`, so the file will be empty")

    def announce(ready: server.Ready) -> None:
        env = ready.default.env if ready.default else {}
        if env_file:
            _write_private(env_file, "".join(f"{name}={url}\n" for name, url in env.items()))
        say(f"The door is at {ready.data_url}, and its control API at {ready.control_url}.")
        if len(env) > 1:
            # A channel is a secret, so it is never printed.
            hint = "Give --env-file for the workers' addresses."
            say(f"Each worker's address is in {env_file}." if env_file else hint)
        if chosen.world and not ports.listens(chosen.world):
            log.warning("nothing listens at %s yet. Calls get 502 until the world is up.", chosen.world)

    server.serve(chosen, announce)


def _write_private(path: Path, text: str) -> None:
    """Write atomically, with mode 0600. A script may be waiting for the file to appear."""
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
