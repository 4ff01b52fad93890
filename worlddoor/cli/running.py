"""`run` and `ready`."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from worlddoor.cli import options
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, say, table, warn

if TYPE_CHECKING:
    from worlddoor.cli.session import Session


class _WithAgent(click.Command):
    """A command that ends with `-- COMMAND`. click alone would drop the `--` that parts scenarios from it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        if not args[at + 1 :] and not ctx.resilient_parsing:
            raise click.UsageError("end with `--` and the command that runs the agent", ctx)
        ctx.params["agent"] = args[at + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


_SHARED = [
    click.argument("scenarios", metavar="SCENARIO...", type=PATH, nargs=-1, required=True),
    click.option("--seal", type=PATH, required=True, metavar="SEAL", help="A seal's folder, or a contract."),
    click.option("--world", metavar="URL", help="A running world that the trials share, reset before each."),
    click.option("--world-command", metavar="CMD", help="Starts each trial's own world, on {port} or {socket}."),
    click.option("--world-path", metavar="PATH", help="The base path of that world's routes, such as /v1."),
    options.world_headers,
    click.option(
        "--worker",
        "workers",
        metavar="ID=CMD",
        multiple=True,
        callback=options.pairs("=", "ID=COMMAND"),
        help="Run this worker as a process of its own, on {port}.",
    ),
    click.option("--wait/--no-wait", "wait_for_workers", default=True, help="Whether the workers listen on {port}."),
    click.option("--isolate", is_flag=True, help="Put the agent and each worker in a bubblewrap sandbox."),
    options.evaluation,
    click.option("--jobs", type=click.IntRange(1, 256), default=1, metavar="N", help="Trials at a time."),
    click.option("--repeat", type=click.IntRange(min=1), default=1, metavar="N", help="Trials of each scenario."),
]


def _shared(function: Callable[..., int]) -> click.Command:
    for decorator in reversed(_SHARED):
        function = decorator(function)
    return click.command(cls=_WithAgent)(function)


def _session(scenarios: tuple[Path, ...], seal: Path, evaluation: Path | None, repeat: int, **plan: Any) -> "Session":
    from worlddoor.cli.session import Session
    from worlddoor.running.plan import Plan

    return Session(scenarios, seal, evaluation, Plan(**plan), repeat)


@_shared
@options.strict_workers
@click.option("--out", type=PATH, metavar="DIR", help="For the bundles and the report.  [default: worlddoor-out]")
def run(out: Path | None, strict_workers: bool, **shared: Any) -> int:
    """Run scenarios, files or folders of them, against an agent, and grade each trial."""
    from worlddoor.running.suite import DEFAULT_OUT

    return _session(**shared).report(out or DEFAULT_OUT, strict_workers=strict_workers).exit_status


@_shared
@click.option("--out", type=PATH, metavar="DIR", help="Keep the bundles here.")
def ready(out: Path | None, **shared: Any) -> int:
    """Prove only the wiring: as `run`, without deadlines, faults and checks."""
    from worlddoor.client import URL_VARIABLE
    from worlddoor.running.readiness import Readiness, unhindered

    # Only a sidecar of its own can tell that a call on no one's channel came from this agent.
    os.environ.pop(URL_VARIABLE, None)
    session = _session(**shared)
    if session.config is None:
        say("Not ready: the seal cannot be read.")
        return Exit.NO_VERDICT
    session.cases = list(map(unhindered, session.cases))
    readiness = Readiness(session.config.seal.contract)
    with tempfile.TemporaryDirectory(prefix="worlddoor-") as scratch:
        for bundle, result in session.play(out or Path(scratch)):
            readiness.add(result, bundle.rows())
    rows = [(w.worker, w.state, w.variable, w.use, ", ".join(w.blocked)) for w in readiness.workers()]
    if rows:
        table(("worker", "limits", "address", "channel", "refused"), rows)
    for warning in readiness.warnings():
        warn(warning)
    for problem in (problems := readiness.problems()):
        say(f"Not ready: {problem}")
    if not problems:
        say("Ready.")
    return Exit.NO_VERDICT if readiness.unsound else Exit.FAILED if problems else Exit.FINE


COMMANDS = [run, ready]
