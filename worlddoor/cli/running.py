"""`run` and `ready`."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from sealing.config.settings import MOST_QUIET_SECONDS, QUIET_SECONDS
from sealing.errors import InputError
from worlddoor.cli import options, settings
from worlddoor.cli.options import PATH
from worlddoor.cli.output import Exit, say, warn
from worlddoor.cli.session import Session, report_error
from worlddoor.client import URL_VARIABLE
from worlddoor.report import saved_runs, terminal
from worlddoor.report.summary import Gate
from worlddoor.running import interruption
from worlddoor.running.plan import Plan
from worlddoor.running.readiness import Readiness, unhindered
from worlddoor.running.selection import Selection, Shard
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


out_option = click.option(
    "--out", type=PATH, default=DEFAULT_OUT, show_default=True, metavar="DIR", help="Where to save results."
)
_SHARED = [
    click.argument("scenarios", metavar="[SCENARIO]...", type=PATH, nargs=-1),
    options.config,
    click.option("--seal", type=PATH, metavar="SEAL", help="A contract file, or a seal's folder."),
    click.option("--world", metavar="URL", help="A running API that all trials share. It is reset before each."),
    click.option("--world-command", metavar="CMD", help="Start a new API for each trial, on {port} or {socket}."),
    click.option("--world-path", metavar="PATH", help="The base path of that API's routes, such as /v1."),
    options.world_headers,
    options.mcp_config,
    click.option("--agent-url", metavar="URL", help="In place of COMMAND: a running agent's chat completions URL."),
    click.option(
        "--agent-header",
        metavar="'NAME: VALUE'",
        multiple=True,
        callback=options.pairs(":", "'Name: value'"),
        help="A header, such as a credential, for that URL. It is never logged.",
    ),
    click.option("--agent-model", metavar="NAME", help="The `model` to ask that URL for.  [default: agent]"),
    click.option("--livekit", metavar="NAME", help="In place of COMMAND: the agent name of a running LiveKit worker."),
    click.option("--in-world", metavar="NAME", help="Run trials one at a time in this world of the running sidecar."),
    click.option(
        "--quiet-seconds",
        type=click.FloatRange(0, MOST_QUIET_SECONDS),
        default=QUIET_SECONDS,
        metavar="N",
        help="With --in-world: keep each trial open until no call has come for N seconds.  [default: 3]",
    ),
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
    click.option(
        "--retries",
        type=click.IntRange(0, 100),
        default=0,
        metavar="N",
        help="Retry harness failures N times.",
    ),
    click.option("-k", metavar="TEXT", multiple=True, help="Run only the scenarios with TEXT in their names."),
    click.option("--tag", metavar="TAG", multiple=True, help="Run only the scenarios with this tag."),
    click.option("--shard", metavar="I/N", help="Run only the I-th of N equal parts of the scenarios."),
    click.option("--failed/--no-failed", default=False, help="Run only the scenarios that did not pass last time."),
]


def with_run_arguments(function: Callable[..., int]) -> click.Command:
    """Makes a command whose flags `open_session` takes."""
    for decorator in reversed(_SHARED):
        function = decorator(function)
    return click.command(cls=_WithAgent)(function)


def open_session(flags: dict[str, Any]) -> tuple[Session, dict[str, Any]]:
    """Also returns the flags, joined with `worlddoor.toml`."""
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
            retries=values["retries"],
            agent_folder=chosen.folder_of("agent"),
            worker_folder=chosen.folder_of("worker"),
            agent_variables=chosen.agent_variables.read,
            settings_file=chosen.file,
            agent_url=values["agent_url"],
            agent_headers=values["agent_header"],
            agent_model=values["agent_model"],
            livekit=values["livekit"],
            in_world=values["in_world"],
            quiet_seconds=values["quiet_seconds"],
        )
        files = values["scenarios"], values["seal"], values["evaluation"]
        return Session(*files, plan, values["repeat"], _selection(values)), values


def _selection(values: dict[str, Any]) -> Selection:
    texts, tags = ([given] if isinstance(given, str) else given for given in (values["k"], values["tag"]))
    shard, failed = None if values["shard"] is None else Shard.parse(values["shard"]), None
    if values["failed"]:
        if not (last := saved_runs.index(out := values["out"] or DEFAULT_OUT)):
            raise InputError(f"--failed: {out} holds no earlier run. Give --out the folder of one.")
        failed = last.failures()
    return Selection(texts, tags, shard, failed)


def report_refusal(
    arguments: list[str], status: Exit, message: str, report: Callable[[Path, Exit, str], None] = report_error
) -> None:
    """A command did not start. Its arguments may be what is wrong, so only those that name its folder are read."""

    @click.command(add_help_option=False, context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
    @options.config
    @out_option
    def folder(**flags: Any) -> None:
        out = flags["out"]
        with suppress(InputError):
            out = settings.Chosen(flags).values["out"]
        report(out, status, message)

    with suppress(click.UsageError, OSError):
        folder.main(arguments, standalone_mode=False)


@with_run_arguments
@options.strict_workers
@options.min_pass_rate
@out_option
def run(**flags: Any) -> int:
    """Run scenarios against the agent that COMMAND starts, and grade each trial. SCENARIO is a file or a folder."""
    session, values = open_session(flags)
    return session.report(values["out"], Gate(values["strict_workers"], values["min_pass_rate"])).exit_status


@with_run_arguments
@click.option("--out", type=PATH, metavar="DIR", help="Save the results here. By default they are discarded.")
def ready(**flags: Any) -> int:
    """Check that the agent's calls go through the door. This is `run` without deadlines, faults or checks."""
    session, values = open_session(flags)
    if not (values["in_world"] or values["agent_url"] or values["livekit"]):  # a deployed agent may reach no other
        # Use a private sidecar: only there must a call that has no channel token have come from this agent.
        os.environ.pop(URL_VARIABLE, None)
    if session.config is None:
        say("Not ready: the seal cannot be read.")
        return Exit.NO_VERDICT
    session.cases = list(map(unhindered, session.cases))
    readiness = Readiness(session.config.seal.contract)
    with tempfile.TemporaryDirectory(prefix="worlddoor-") as scratch:
        for played in session.play(values["out"] or Path(scratch)):
            readiness.add(played.result, played.bundle.rows())
    if interruption.cancelled.is_set():
        say("Not ready: it was interrupted.")
        return Exit.NO_VERDICT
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
