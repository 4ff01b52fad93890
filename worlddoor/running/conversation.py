"""The turns of a conversation, whatever its agent and its user: who speaks, what is kept, and who is at fault."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Literal

from door import values
from door.outcomes import NoticeCode
from sealing.errors import WorlddoorError
from sealing.formats.records import Trial
from sealing.formats.results import CUT_MARK, Message
from worlddoor.running.agents import AGENT, AgentFacts
from worlddoor.running.cases import Case
from worlddoor.running.plan import RunContext
from worlddoor.running.processes import STDOUT_BYTES
from worlddoor.running.users import User, user_of
from worlddoor.running.waiting import Watch

USER = "user"
TRANSCRIPT_BYTES = 4 * STDOUT_BYTES


class AgentError(Exception):
    """The agent did not keep up its side. The text becomes the reason of the verdict `failed`."""


class Conversation:
    """A driver calls `prepare` and `start`, then `play` (or `next_message` and `answer` in turn), then `finish`."""

    watch: Watch

    def __init__(self, run: RunContext, case: Case, cleanup: ExitStack) -> None:
        self._run, self._case, self._cleanup = run, case, cleanup
        self._user: User | None = None
        self._transcript: list[Message] = []
        self._cut: list[int] = []
        self._room = TRANSCRIPT_BYTES
        self._last_answer: str | None = None
        self._user_seconds = 0.0
        self.failure = ""
        self._notices: list[tuple[NoticeCode, str]] = []
        self._harness_failures: list[str] = []
        self._is_over = self._was_interrupted = False
        self.turn = 0

    def prepare(self) -> None:
        self._user = user_of(self._run, self._case, self._cleanup)

    def start(self, trial: Trial, on_news: Callable[[Trial], None] = lambda _: None) -> None:
        self.watch = Watch(self._run, trial, self._case.scenario.timeout_seconds, on_news)
        if self._case.scenario.is_conversation:
            self._label_rows(1)  # what the agent does as it starts is of the first turn

    def play(self, ask: Callable[[str], str | None], await_agent: Callable[[], None] = lambda: None) -> None:
        """`ask` gives the agent's answer, or None if the trial was over first.

        It raises AgentError, or else a WorlddoorError for what is not the agent's fault. So may `await_agent`, which
        returns when the agent has ended the work of one turn, and the next may begin.
        """
        try:
            while (message := self.next_message(await_agent)) is not None:
                if (answer := ask(message)) is None:
                    self.interrupt()
                else:
                    self.answer(answer)
        except AgentError as error:
            self.fail(str(error))
        except WorlddoorError as error:
            self._blame_harness(str(error))

    def next_message(self, await_agent: Callable[[], None] = lambda: None) -> str | None:
        """Begin the next turn. None if there is none, for whatever reason."""
        try:
            if self._is_over or (message := self._from_user()) is None:
                self._is_over = True
                return None
            if self.turn:
                await_agent()
            if not self.watch.is_over() and self._label_rows(self.turn + 1):
                self.turn += 1
                self._keep("user", message)
                return message
            self.interrupt()
        except WorlddoorError as error:
            if self.watch.is_cancelled:
                self.interrupt()
            else:
                self._blame_harness(str(error))
        return None

    def answer(self, text: str) -> None:
        self._last_answer = text
        self._keep("assistant", text)

    def fail(self, reason: str) -> None:
        self.failure, self._is_over = self.failure or reason, True

    def interrupt(self, advice: str = "") -> None:
        """The trial was over before the talk was. `advice` is for an agent that ran out of time."""
        if self._was_interrupted or self._harness_failures:
            return
        self._was_interrupted = self._is_over = True
        timeout = self._case.scenario.timeout_seconds
        if self.watch.is_cancelled:
            return
        if not self.watch.is_out_of_time:
            self._blame_harness("someone else ended the trial during the conversation")
        elif self._user_seconds > timeout / 2:
            used = f"the simulated user took {self._user_seconds:.1f} s of the trial's {timeout:g} s"
            self._blame_harness(f"{used}, and the time ran out. Raise `timeout_seconds`")
        else:
            self.fail(f"the agent ran out of time in turn {max(self.turn, 1)}" + (advice and f". {advice}"))

    @property
    def awaits_answer(self) -> bool:
        return len(self._transcript) % 2 == 1

    def ended_at(self) -> float | None:
        """For `AgentDriver.wait`."""
        return None if self._was_interrupted else time.monotonic()

    def finish(self, agent: AgentFacts) -> AgentFacts:
        """Stop the user, and add the talk to what the driver knows."""
        processes, last = dict(agent.processes), len(self._transcript) - 1 - self.awaits_answer
        if self._user and (facts := self._user.stop()):
            processes[USER] = facts
        if own := processes.get(AGENT):
            processes[AGENT] = own.model_copy(update={"failure": self.failure, "stdout_cut": last in self._cut})
        return replace(
            agent,
            reply=self._transcript[last].content if last > 0 else "",
            processes=processes,
            harness_failures=[*agent.harness_failures, *self._harness_failures],
            transcript=self._transcript,
            cut_messages=self._cut,
            notices=self._notices,
        )

    def _blame_harness(self, failure: str) -> None:
        self._harness_failures.append(failure)
        self._is_over = True

    def _from_user(self) -> str | None:
        assert self._user
        if self._last_answer is None:
            return self._user.opening
        began = time.monotonic()
        message = self._user.respond(self._last_answer, self.watch)
        self._user_seconds += time.monotonic() - began
        if message is not None and self.turn == self._case.scenario.most_turns:
            detail = f"the simulated user had more to say after turn {self.turn}. `max_turns` sets that limit"
            self._notices.append((NoticeCode.MAX_TURNS_REACHED, detail))
            return None
        return message

    def _label_rows(self, turn: int) -> bool:
        """False if the trial is over."""
        try:
            self._run.door.client.begin_turn(self.watch.trial.trial_id, turn)
        except WorlddoorError:
            if self.watch.is_over(afresh=True):
                return False
            raise
        return True

    def _keep(self, role: Literal["user", "assistant"], text: str) -> None:
        text, room = values.clean_text(text), min(self._room, STDOUT_BYTES)
        self._room -= min(size := len(text.encode()), room)
        if size > room:
            self._cut.append(len(self._transcript))
            # Redacted first, since the cut could fall inside a secret.
            text = self._run.redactor.text(text).encode()[:room].decode(errors="ignore") + CUT_MARK
        self._transcript.append(Message(role=role, content=text))
