"""`explore`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from door import values
from worlddoor.cli import running
from worlddoor.cli.output import Exit, explain, say
from worlddoor.cli.session import Session
from worlddoor.exploring import account, playing, saving
from worlddoor.exploring.search import Limits, Search, Suspect
from worlddoor.files import replacing
from worlddoor.report import page, terminal
from worlddoor.report.saving import PAGE
from worlddoor.report.summary import Summary
from worlddoor.report.text import printable
from worlddoor.running import interruption
from worlddoor.running.door import Door

_LOGGED_EVERY = 25


def _limit(name: str, least: int, text: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    kind, default = click.IntRange(least, 100_000), getattr(Limits, name)
    return click.option(f"--{name}", type=kind, default=default, show_default=True, metavar="N", help=text)


@running.with_run_arguments
@_limit("depth", 1, "Put up to N faults in one trial.")
@_limit("budget", 1, "Play at most N trials in all.")
@_limit("confirm", 0, "Play each finding N more times, beside N unharmed runs.")
@running.out_option
def explore(**flags: Any) -> int:
    """Break the calls of scenarios that pass, and save each bug that this shows as a scenario that fails."""
    session, chosen = running.open_session(flags)
    limits = Limits(chosen["depth"], chosen["budget"], chosen["confirm"], max(chosen["repeat"], Limits.unharmed))
    return int(Exploration(session, limits, chosen["out"]).report()["exit_status"])


def report_refusal(arguments: list[str], status: Exit, message: str) -> None:
    running.report_refusal(arguments, status, message, lambda out, *_: saving.forget_account(out))


class Exploration:
    """Runs a search, prints each finding as it is confirmed, and saves the outcome whatever ends it."""

    def __init__(self, session: Session, limits: Limits, out: Path) -> None:
        self._session, self._limits, self._out = session, limits, out
        self._files: dict[str, str] = {}
        self._trials = Summary()

    def report(self, at: Door | None = None) -> dict[str, Any]:
        session, out = self._session, self._out
        out.mkdir(parents=True, exist_ok=True)
        saving.forget_account(out)
        if session.config is None:
            say("No verdict: the seal cannot be read.")
            return {"exit_status": Exit.NO_VERDICT}
        scenarios = [case.scenario for case in session.cases]
        search = Search(scenarios, session.config.seal.contract, self._limits, self._found)
        stops = self._play(search, at)
        search.schedule.close()
        document: dict[str, Any] = session.redactor.value(values.clean(account.document(search, self._files, stops)))
        saving.save_account(document, out)
        with replacing(out / PAGE) as draft:
            page.write(self._trials, draft, document)
        _print_ending(document)
        say(f"Report: {out / PAGE}")
        return document

    def _play(self, search: Search, at: Door | None) -> list[str]:
        """Returns what ended it early."""
        screen, schedule = terminal.console(stderr=True), search.schedule
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
        progress = Progress(
            *columns,
            console=screen,
            transient=True,
            disable=not screen.is_terminal,
            redirect_stdout=sys.stdout.isatty(),
        )
        try:
            with self._session.opened(self._out, at) as runner, progress:
                bar = progress.add_task("Trials", total=None)
                for done, played in enumerate(playing.play(search, runner, self._session.cases), 1):
                    self._trials.add(played.bundle, played.result, earlier=played.earlier)
                    planned = min(schedule.begun + schedule.waiting, self._limits.budget)
                    progress.update(bar, completed=done, total=planned)
                    if progress.disable and done % _LOGGED_EVERY == 0:
                        screen.print(f"Played {done:,} of the {planned:,} trials planned so far.")
        except Exception as error:
            status, message = explain(error)
            if status is Exit.BAD_INPUT and not schedule.begun:
                raise click.exceptions.Exit(status) from error
            return [message]
        return ["the search was interrupted"] if interruption.cancelled.is_set() else []

    def _found(self, finding: Suspect) -> None:
        assert finding.scenario
        redactor = self._session.redactor
        [origin] = (case.folder for case in self._session.cases if case.scenario.name == finding.origin)
        file = self._files[finding.scenario.name] = saving.save_finding(finding, origin, self._out, redactor)
        lines = [account.told(finding), *filter(None, [finding.symptom.note]), str(self._out / file)]
        text = "\n  ".join(printable(redactor.text(line)) for line in lines)
        terminal.console().print(Text.assemble((finding.symptom.kind, "bold red"), "\n  ", text, "\n"), soft_wrap=True)


def _print_ending(document: dict[str, Any]) -> None:
    lines = [
        *((line, "") for line in document["coverage"]["summary"]),
        *((each["sentence"], "yellow") for each in document["unconfirmed"]),
        *((f"Not judged: {problem}", "yellow") for problem in document["problems"]),
        (document["headline"], f"bold {('green', 'red', '', 'yellow')[document['exit_status']]}"),
    ]
    for line, style in lines:
        terminal.console().print(Text(printable(line), style), soft_wrap=True)
