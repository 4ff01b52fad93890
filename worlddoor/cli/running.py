"""`run` and `ready`."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from worlddoor.cli import options, settings
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, say, warn
from worlddoor.cli.session import Session
from worlddoor.client import URL_VARIABLE
from worlddoor.report import terminal
from worlddoor.running.plan import Plan
from worlddoor.running.readiness import Readiness, unhindered
from worlddoor.running.suite import DEFAULT_OUT


class _WithAgent(click.Command):
    """A command that ends with `-- COMMAND`. click alone would drop the `--` that separates it from the scenarios."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["agent"] = args[at + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


_SHARED = [
    click.argument("scenarios", metavar="[SCENARIO]...", type=PATH, nargs=-1),
    options.config,
    click.option("--seal", type=PATH, metavar="SEAL", help="A contract file, or a seal's folder."),
    click.option("--world", metavar="URL", help="A running API that all trials share. It is reset before each."),
    click.option("--world-command", metavar="CMD", help="Start a new API for each trial, on {port} or {socket}."),
    click.option("--world-path", metavar="PATH", help="The base path of that API's routes, such as /v1."),
    options.world_headers,
    options.mcp_config,
    click.option(
        "--worker",
        metavar="ID=CMD",
        multiple=True,
        callback=options.pairs("=", "ID=COMMAND"),
        help="Run this worker (sub-agent) as its own process, listening on {port}.",
    ),
    click.option("--wait/--no-wait", default=True, help="Wait until the workers listen (default)."),
    click.option(
        "--isolate/--no-isolate", default=False, help="Put the agent and each worker in a bubblewrap sandbox."
    ),
    options.evaluation,
    click.option("--jobs", type=click.IntRange(1, 256), default=1, metavar="N", help="Run N trials at once."),
    click.option("--repeat", type=click.IntRange(min=1), default=1, metavar="N", help="Run each scenario N times."),
]


def _shared(function: Callable[..., int]) -> click.Command:
    for decorator in reversed(_SHARED):
        function = decorator(function)
    return click.command(cls=_WithAgent)(function)


def _session(flags: dict[str, Any]) -> tuple[Session, dict[str, Any]]:
    with settings.chosen(flags) as chosen:
        values = chosen.values
        plan = Plan(
            agent=values["agent"],
            services=chosen.services(),
            mcp_config=values["mcp_config"],
            workers=values["worker"],
            wait_for_workers=values["wait"],
            isolate=values["isolate"],
            jobs=values["jobs"],
            agent_folder=chosen.folder_of("agent"),
            worker_folder=chosen.folder_of("worker"),
            agent_variables=chosen.agent_variables.read,
            settings_file=chosen.file,
        )
        return Session(values["scenarios"], values["seal"], values["evaluation"], plan, values["repeat"]), values


@_shared
@options.strict_workers
@click.option("--out", type=PATH, default=DEFAULT_OUT, show_default=True, metavar="DIR", help="Where to save results.")
def run(**flags: Any) -> int:
    """Run scenarios against the agent that COMMAND starts, and grade each trial. SCENARIO is a file or a folder."""
    session, values = _session(flags)
    return session.report(values["out"], strict_workers=values["strict_workers"]).exit_status


@_shared
@click.option("--out", type=PATH, metavar="DIR", help="Save the results here. By default they are discarded.")
def ready(**flags: Any) -> int:
    """Check that the agent's calls go through the door. This is `run` without deadlines, faults or checks."""
    # Use a private sidecar: only there must a call that has no channel token have come from this agent.
    os.environ.pop(URL_VARIABLE, None)
    session, values = _session(flags)
    if session.config is None:
        say("Not ready: the seal cannot be read.")
        return Exit.NO_VERDICT
    session.cases = list(map(unhindered, session.cases))
    readiness = Readiness(session.config.seal.contract)
    with tempfile.TemporaryDirectory(prefix="worlddoor-") as scratch:
        for bundle, result in session.play(values["out"] or Path(scratch)):
            readiness.add(result, bundle.rows())
    rows = [(w.worker, w.state, w.variable, w.use, ", ".join(w.blocked)) for w in readiness.workers()]
    if rows:
        terminal.print_table(("worker", "limits", "address", "channel", "refused"), rows)
    for warning in readiness.warnings():
        warn(warning)
    for problem in (problems := readiness.problems()):
        say(f"Not ready: {problem}")
    if not problems:
        say("Ready.")
    return Exit.NO_VERDICT if readiness.unsound else Exit.FAILED if problems else Exit.FINE
