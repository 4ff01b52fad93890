"""Runs scenarios for a command: prints warnings, progress and each trial's result, and writes the reports."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress

from door import values
from door.outcomes import NoticeCode
from door.redaction import Redactor
from sealing.config import home
from sealing.errors import BrokenSealError, InputError
from worlddoor.cli.output import Exit, complain, explain, say, warn
from worlddoor.report import saved_runs, saving, terminal
from worlddoor.report.summary import UNFINISHED, Gate, Problem, Summary
from worlddoor.running import cases, door, interruption, preflight, suite
from worlddoor.running.door import Door, DoorConfig
from worlddoor.running.plan import Plan
from worlddoor.running.recording import new_bundle, ungraded
from worlddoor.running.selection import Selection
from worlddoor.running.suite import Played, Runner

_STUCK = Problem("unfinished", "Interrupted, and the trials could not be closed in time.")


class Session:
    def __init__(
        self,
        scenarios: Sequence[Path],
        seal: Path,
        evaluation: Path | None,
        plan: Plan,
        repeat: int = 1,
        selection: Selection | None = None,
    ) -> None:
        """Reads and checks everything. `config` is None if the seal is broken, which is the harness's failure."""
        self._plan, self._repeat, self._selection, self._broken = plan, repeat, selection or Selection(), ""
        self.redactor = Redactor(home.protected_literals()).plus(plan.secrets)
        self._files = cases.files(scenarios, [seal, *filter(None, [evaluation]), *plan.private_files])
        self.config: DoorConfig | None = None
        self.cases: list[cases.Case] = []
        """Those that were selected."""
        try:
            self.config = config = DoorConfig.read(seal, evaluation)
        except BrokenSealError as error:
            self._broken = str(error)
            complain(self._broken)
            return
        self._plan, self._every_case = preflight.check(plan, config, cases.sources(self._files))
        self.redactor = self.redactor.plus(self._plan.secrets)
        self.cases = self._select()
        contract = config.seal.contract
        for warning in () if seal.is_dir() else contract.warnings():
            warn(f"{seal}: {warning}")
        for case in self.cases:
            for _, warning in case.scenario.warnings(contract):
                warn(f"{case.place}: {warning}")
        for warning in preflight.warnings(self._plan, config, len(self.cases) * repeat):
            warn(warning)

    @contextmanager
    def opened(self, out: Path, at: Door | None = None) -> Iterator[Runner]:
        """Start the door, unless one is given, and get ready to play trials into `out`."""
        assert self.config
        with ExitStack() as stack:
            at = at or stack.enter_context(door.opened(self.config, self._plan.in_world, self._plan.quiet_seconds))
            if at.has_bare_address and not self._plan.isolate:
                warn(suite.BARE_ADDRESS)
            yield stack.enter_context(suite.opened(at, self._plan, self._every_case, out))

    def play(self, out: Path, at: Door | None = None) -> Iterator[Played]:
        """Every repeat of every selected case, with a progress bar."""
        if interruption.cancelled.is_set():
            return
        screen = terminal.console(stderr=True)
        progress = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=screen,
            transient=True,
            disable=not screen.is_terminal,
            redirect_stdout=sys.stdout.isatty(),
        )
        with self.opened(out, at) as runner, progress:
            bar = progress.add_task("Trials", total=len(self.cases) * self._repeat)
            for played in runner.play_all((case, n) for case in self.cases for n in range(1, self._repeat + 1)):
                progress.advance(bar)
                yield played

    def report(self, out: Path, gate: Gate | None = None, *, at: Door | None = None, brief: bool = False) -> Summary:
        """Play the run, and write its reports whatever ends it."""
        out.mkdir(parents=True, exist_ok=True)
        summary = Summary(gate)
        summary.shard = str(self._selection.shard) if self._selection.shard else None
        summary.earlier_failures = saved_runs.failures(out)
        for case in self.cases:
            summary.planned[self._safe(case.scenario.name)] += self._repeat
        # From now on the folder says that this run has no verdict, even if it is killed.
        if _save(summary, out, UNFINISHED):
            summary.stops.remove(UNFINISHED)
            with interruption.before_giving_up(lambda: _save(summary, out, _STUCK)):
                self._play_into(summary, out, at, brief=brief)
            _save(summary, out)
        if summary.entries or not summary.stops:
            if not brief:
                say()
            terminal.console().print(terminal.summary(summary))
            if (out / saving.PAGE).is_file():
                say(f"Report: {out / saving.PAGE}")
        return summary

    def _play_into(self, summary: Summary, out: Path, at: Door | None, *, brief: bool) -> None:
        try:
            for file in () if self.config else self._files:
                bundle = new_bundle(out, file.stem)
                result = ungraded(bundle, file.stem, NoticeCode.SEAL_UNREADABLE, self._broken)
                terminal.console().print(terminal.trial(summary.add(bundle, result).bundle, result))
            for played in self.play(out, at) if self.config else ():
                entry = summary.add(played.bundle, played.result, played.number, played.earlier)
                for attempt in entry.earlier:
                    warn(f"{attempt.bundle} was tried again, as the harness failed: {attempt.reason}")
                # With many repeats, print only the trials that did not pass.
                if (self._repeat == 1 and not brief) or entry.status:
                    terminal.console().print(terminal.trial(entry.bundle, played.result))
        except Exception as error:  # noqa: BLE001 - the reports must tell of it
            status, message = explain(error)
            is_usage = status is Exit.BAD_INPUT and not isinstance(error, OSError)
            summary.stops.append(Problem("error", self._safe(message), status if is_usage else Exit.NO_VERDICT))

    def _select(self) -> list[cases.Case]:
        selection = self._selection
        if (failed := selection.failed) is not None:
            # A summary has each name as it is once redacted.
            names = (case.scenario.name for case in self._every_case)
            selection = replace(selection, failed={name for name in names if self._safe(name) in failed})
        return selection.of(self._every_case)

    def _safe(self, text: str) -> str:
        return self.redactor.text(values.clean_text(text))


def report_error(out: Path, status: Exit, message: str) -> None:
    """A run could not start, so its folder must not go on showing the one before."""
    if any((out / name).is_file() for name in (saving.SUMMARY, saving.JUNIT, saving.PAGE)):
        summary = Summary()
        summary.earlier_failures = saved_runs.failures(out)
        with suppress(InputError):
            message = Redactor(home.protected_literals()).text(message)
        summary.stops.append(Problem("error", message, status))
        saving.save(summary, out)


def _save(summary: Summary, out: Path, *stops: Problem) -> bool:
    summary.stops += stops
    if problem := saving.save(summary, out):
        complain(problem.message)
    return not problem
