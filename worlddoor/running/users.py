"""The user's side of a conversation: a script, or a command that plays the user."""

from contextlib import ExitStack
from typing import Protocol

from sealing.errors import WorlddoorError
from sealing.formats.results import ProcessFacts
from worlddoor.running.cases import Case
from worlddoor.running.json_lines import UNBUFFERED, JsonLines, StrayLineError
from worlddoor.running.plan import RunContext
from worlddoor.running.processes import ProcessGroup, last_lines
from worlddoor.running.services import Service
from worlddoor.running.waiting import Watch

OPENING_VARIABLE = "TRIAL_INPUT"


class User(Protocol):
    opening: str

    def respond(self, answer: str, watch: Watch) -> str | None:
        """The next message, or None to end the talk. A WorlddoorError is the harness's failure."""

    def stop(self) -> ProcessFacts | None:
        return None


class ScriptedUser(User):
    def __init__(self, turns: list[str]) -> None:
        self.opening, self._rest = turns[0], iter(turns[1:])

    def respond(self, answer: str, watch: Watch) -> str | None:
        return next(self._rest, None)


class SimulatedUser(User):
    """It is told its opening and the agent's answers, and nothing else of the trial."""

    def __init__(self, run: RunContext, case: Case, cleanup: ExitStack) -> None:
        self.opening, self._redactor = case.scenario.input, run.redactor
        argv = ["/bin/sh", "-c", case.scenario.user_command or ""]
        argv = run.sandbox.confine(argv, case.folder) if run.sandbox else argv
        env = run.env_of(Service()) | UNBUFFERED | {OPENING_VARIABLE: self.opening}
        self._lines = JsonLines(
            "user", lambda pipes: ProcessGroup(argv, env, cwd=case.folder, pipes=pipes), run.redactor, cleanup
        )
        cleanup.callback(self.stop)

    def respond(self, answer: str, watch: Watch) -> str | None:
        # An agent may repeat its channel, or a secret that the world told it.
        self._lines.send(self._redactor.text(answer))
        if not watch.until(self._lines.is_ready):
            raise WorlddoorError(
                "the time ran out while the simulated user was to speak. After each line that it reads, it must write"
                " and flush one, or exit. If it is only slow, raise `timeout_seconds`"
            )
        try:
            message = self._lines.receive()
        except StrayLineError as error:
            raise WorlddoorError(f"the simulated user {error}") from error
        if message is None and (facts := self.stop()).exit_code:
            raise WorlddoorError(f"the simulated user ended with status {facts.exit_code}{last_lines(facts.stderr)}")
        return message

    def stop(self) -> ProcessFacts:
        return self._lines.process.facts()


def user_of(run: RunContext, case: Case, cleanup: ExitStack) -> User:
    scenario = case.scenario
    return (
        SimulatedUser(run, case, cleanup) if scenario.user_command else ScriptedUser(scenario.turns or [scenario.input])
    )
