"""Runs scenarios for a command: prints warnings, progress and each trial's result, and writes the reports."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress

from door.outcomes import NoticeCode
from sealing.errors import BrokenSealError
from sealing.formats.results import Verdict
from worlddoor.cli.output import complain, say, warn
from worlddoor.report import junit, page, terminal
from worlddoor.report.summary import Summary
from worlddoor.running import cases, door, preflight, suite
from worlddoor.running.door import Door, DoorConfig
from worlddoor.running.plan import Plan
from worlddoor.running.recording import unplayed
from worlddoor.running.suite import Played


class Session:
    def __init__(
        self, scenarios: Sequence[Path], seal: Path, evaluation: Path | None, plan: Plan, repeat: int = 1
    ) -> None:
        """Reads and checks everything. `config` is None if the seal is broken, which is the harness's failure."""
        self._plan, self._repeat, self._broken = plan, repeat, ""
        self._files = cases.files(scenarios, [seal, *filter(None, [evaluation]), *plan.private_files])
        self.config: DoorConfig | None = None
        self.cases: list[cases.Case] = []
        try:
            self.config = config = DoorConfig.read(seal, evaluation)
        except BrokenSealError as error:
            self._broken = str(error)
            complain(self._broken)
            return
        self._plan, self.cases = preflight.check(plan, config, self._files)
        contract = config.seal.contract
        for warning in () if seal.is_dir() else contract.warnings():
            warn(f"{seal}: {warning}")
        for case in self.cases:
            for _, warning in case.scenario.warnings(contract):
                warn(f"{case.files[0]}: {warning}")
        for warning in preflight.warnings(self._plan, config, len(self.cases) * repeat):
            warn(warning)

    def play(self, out: Path, at: Door | None = None) -> Iterator[Played]:
        if self.config is None:
            yield from (unplayed(out, file.stem, NoticeCode.SEAL_UNREADABLE, self._broken) for file in self._files)
            return
        screen = terminal.console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with ExitStack() as stack:
            at = at or stack.enter_context(door.opened(self.config))
            if at.has_bare_address and not self._plan.isolate:
                warn(suite.BARE_ADDRESS)
            progress = stack.enter_context(
                Progress(
                    *columns,
                    console=screen,
                    transient=True,
                    disable=not screen.is_terminal,
                    redirect_stdout=sys.stdout.isatty(),
                )
            )
            bar = progress.add_task("Trials", total=len(self.cases) * self._repeat)
            for played in suite.run(at, self._plan, self.cases, out, self._repeat):
                progress.advance(bar)
                yield played

    def report(
        self, out: Path, *, strict_workers: bool = False, at: Door | None = None, brief: bool = False
    ) -> Summary:
        summary, bundles = Summary(strict_workers=strict_workers), []
        for bundle, result in self.play(out, at):
            summary.add(bundle.folder.name, result)
            bundles.append(bundle)
            # With many repeats, print only the trials that did not pass.
            if (self._repeat == 1 and not brief) or result.verdict is not Verdict.PASSED:
                terminal.console().print(terminal.trial(bundle.folder.name, result))
        summary.unplayed = max(len(self.cases) * self._repeat - len(bundles), 0)
        if not brief:
            say()
        terminal.console().print(terminal.summary(summary))
        (out / "summary.json").write_text(json.dumps(summary.document(), indent=2) + "\n")
        junit.write(summary, out / "junit.xml")
        page.write(sorted(bundles, key=lambda bundle: bundle.folder), out / "report.html")
        if summary.unplayed:
            say(f"\nInterrupted. Trials not begun: {summary.unplayed}.")
        say(f"\nReport: {out / 'report.html'}")
        return summary
