"""An agent's command that stays up for a conversation, in JSON lines on its standard input and output."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from sealing.formats.records import Trial, World
from worlddoor.running.agents import AGENT, AgentFacts, CommandAgent
from worlddoor.running.cases import Case
from worlddoor.running.conversation import AgentError, Conversation
from worlddoor.running.json_lines import UNBUFFERED, JsonLines, StrayLineError
from worlddoor.running.plan import RunContext

_HOW = "In a conversation it must read one line at a time, write and flush one line for each, and exit when input ends"


class LineAgent(CommandAgent):
    _lines: JsonLines

    def __init__(self, run: RunContext, case: Case, cleanup: ExitStack) -> None:
        super().__init__(run, case.scenario, cleanup)
        self._talk = Conversation(run, case, cleanup)

    def prepare(self, world: World) -> None:
        super().prepare(world)
        self._talk.prepare()

    def start(self, world: World, trial: Trial) -> None:
        self._talk.start(trial, self._stop_late_workers)
        super().start(world, trial)

    def wait(self, trial: Trial) -> float | None:
        talk, process = self._talk, self._lines.process
        talk.play(self._ask, self._await_reading)
        if not (talk.awaits_answer or talk.failure):
            self._await_exit()
        process.stop(out_of_time=talk.watch.is_out_of_time)
        return talk.ended_at()

    def stop(self) -> AgentFacts:
        return self._talk.finish(super().stop())

    def _start_agent(self, argv: list[str], env: dict[str, str], file: Path | None) -> None:
        start = partial(self._spawn, AGENT, argv, env | UNBUFFERED, self._plan.agent_folder, file)
        self._lines = JsonLines("assistant", start, self._run.redactor, self._cleanup)

    def _ask(self, message: str) -> str | None:
        self._lines.send(message)
        if not self._talk.watch.until(self._lines.is_ready):
            self._talk.interrupt(_HOW)
            return None
        if (answer := self._receive()) is None:
            status, turn = self._lines.process.facts().exit_code, self._talk.turn
            if status:
                raise AgentError(f"the agent crashed (exit code {status}) in turn {turn}")
            raise AgentError(f"the agent exited before it answered turn {turn}. {_HOW}")
        return answer

    def _await_reading(self) -> None:
        """An agent may ask "Shall I?", and then act before it reads the answer. That call is of the earlier turn."""
        self._lines.begin_line()
        self._await_end_of_turn(self._lines.is_reading, "It did not read the next message")

    def _await_exit(self) -> None:
        self._lines.close_input()
        try:
            self._await_end_of_turn(self._lines.is_ready, "It did not exit after its last answer")
        except AgentError as error:
            self._talk.fail(str(error))

    def _await_end_of_turn(self, happens: Callable[[float], bool], if_never: str) -> None:
        if not self._talk.watch.until(happens):
            self._talk.interrupt(f"{if_never}. {_HOW}")
        elif self._lines.is_ready(0) and self._receive() is not None:
            raise AgentError(f"the agent wrote more messages than it was sent. {_HOW}")

    def _receive(self) -> str | None:
        try:
            return self._lines.receive()
        except StrayLineError as error:
            raise AgentError(f"in turn {self._talk.turn} the agent {error}") from error
