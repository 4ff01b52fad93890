"""`serve`: runs the sidecar until it is stopped."""

import logging
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click

from door.redaction import Redactor
from proxy.runtime import server
from proxy.setup import Options, Setup
from sealing.config.seal import Seal
from sealing.errors import InputError
from worlddoor.cli import options, settings
from worlddoor.cli.options import PATH, PORT
from worlddoor.cli.output import say, warn
from worlddoor.running import ports, preflight
from worlddoor.running.services import Service, bind_mcp_file, label

log = logging.getLogger(__name__)


@click.command(context_settings={"show_default": True})
@click.argument("seal", type=PATH, required=False)
@options.config
@click.option("--world", metavar="URL", help="Your API's base URL. It becomes the world named `default`.")
@options.world_headers
@options.mcp_config
@click.option("--host", default="127.0.0.1", help="Where to listen for the agent's calls.")
@click.option("--port", type=PORT, default=8080, metavar="PORT", help="The port for calls. 0 picks a free one.")
@click.option("--control-host", default="127.0.0.1", help="Where to serve the control API, which manages trials.")
@click.option("--control-port", type=PORT, default=8081, metavar="PORT", help="The port for the control API.")
@click.option("--public-url", metavar="URL", help="The door's address as agents reach it.")
@click.option("--processes", type=click.IntRange(1, 64), default=1, metavar="N", help="Server processes to run.")
@click.option("--env-file", type=PATH, metavar="FILE", help="Write the agent's and the workers' base URLs here.")
@options.evaluation
def serve(**flags: Any) -> None:
    """Run the sidecar: the proxy in front of your API. SEAL is a contract file or a seal's folder."""
    with settings.chosen(flags) as given:
        env_file, chosen = given.values["env_file"], _options(given)
        if env_file and not (chosen.world or chosen.services or chosen.evaluation):
            raise InputError("--env-file: needs --world, because the file lists the base URLs for that world")
        if given.file:
            Setup(chosen)  # so that its problems are named with the file's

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
        for url in filter(None, [chosen.world, *(service["url"] for service in chosen.services.values())]):
            if not ports.listens(address := url.partition("?")[0]):
                shown = Redactor().plus(chosen.secrets).text(address)
                log.warning("nothing listens at %s yet. Calls get 502 until the world is up.", shown)

    server.serve(chosen, announce)


def _options(given: settings.Chosen) -> Options:
    values, services = dict(given.values), given.services(runs_commands=False)
    del values["env_file"]
    contract = Seal.open(values["seal"]).contract
    if mcp_config := values.pop("mcp_config"):
        services = bind_mcp_file(services, mcp_config, contract)
    given.secrets += [secret for service in services.values() for secret in service.secrets]
    problems = list(preflight.service_problems(services, contract))
    for name, service in services.items():
        if values["evaluation"] and name and service.url is not None:  # `Setup` refuses the world's own
            problems.append(f"{service.place('url')}: {preflight.NO_PRODUCTION}")
        elif service.is_given and service.url is None and not values["evaluation"]:
            unstarted = (
                f"{service.place('command')}: only `run` starts commands, and `serve` takes a service by its `url`"
            )
            if name in contract.services and contract.is_mcp(name):
                problems.append(f"{unstarted}. Start the server over Streamable HTTP, and give its URL.")
            else:
                warn(f"{unstarted}, so {label(name)} is left out")
    if problems:
        raise InputError(*problems)
    withheld = [secret for service in services.values() for secret in service.withheld]
    world = services.pop(None, Service())
    by_url: dict[str, dict[str, Any]]
    by_url = {name: {"url": s.url, "headers": s.headers} for name, s in services.items() if name and s.url}
    if not values["evaluation"] and all(map(contract.is_python, contract.services)):
        by_url = {name: {"url": None} for name in contract.services}  # functions need none to be the world `default`
    return Options(**values, world=world.url, world_headers=world.headers, services=by_url, secrets=withheld)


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
