"""An agent that a LiveKit worker runs. The runner is its evaluator, and the one other participant in its room."""

import json
import os
import time
from collections import deque
from contextlib import ExitStack, suppress
from queue import Empty

from pydantic import ValidationError

from door.outcomes import Status
from sealing.config.contract import AGENT_ENV
from sealing.errors import UnavailableError, WorlddoorError
from sealing.formats.attempts import Attempt, bind_dispatch
from sealing.formats.evidence import Evaluation
from sealing.formats.records import Trial, World
from sealing.formats.results import ProcessFacts
from sealing.formats.rooms import Answer, Topic
from worlddoor.running.agents import AGENT, AgentDriver, AgentFacts, Claimant
from worlddoor.running.cases import Case
from worlddoor.running.conversation import AgentError, Conversation
from worlddoor.running.livekit_room import Event, Kind, Room
from worlddoor.running.plan import RunContext
from worlddoor.running.waiting import POLL_SECONDS

READY_SECONDS = 60
"""How long a worker has to take the job and consume its attempt."""


class LiveKitAgent(AgentDriver, Claimant):
    _room: Room

    def __init__(self, run: RunContext, case: Case, cleanup: ExitStack) -> None:
        self._run, self._cleanup, self._talk = run, cleanup, Conversation(run, case, cleanup)
        self._name = run.plan.livekit or ""
        self._door_url = self._dispatch_id = self._agent_identity = self._evidence = ""
        self._answers: deque[str] = deque()
        self._has_started = False

    def prepare(self, world: World) -> None:
        self._talk.prepare()
        self._door_url = world.env[AGENT_ENV].rpartition("/w/")[0]
        self._room = Room(world.name, self._cleanup)
        self._room.create()

    def offer(self, attempt: Attempt, trial: Trial) -> Evaluation:
        authority, manifest, room = self._run.door.authority, self._run.door.config.manifest, self._room
        assert authority
        assert manifest
        # First, since a data packet reaches only those who are there.
        participant_sid = room.join(os.environ["LIVEKIT_URL"], attempt.consumer_id)
        self._cleanup.callback(self._publish_final_evidence, trial.trial_id)
        self._dispatch_id = room.dispatch(self._name)
        bound = bind_dispatch(attempt, trial, self._dispatch_id, self._door_url)
        room.set_metadata(json.dumps(authority.sign_dispatch(bound)))
        return authority.claim(bound, room.sid, participant_sid, attempt.consumer_id).facts(manifest.summary())

    def ready_evidence(self) -> bytes | None:
        limit = time.monotonic() + READY_SECONDS
        while not (self._evidence and self._agent_identity):
            if self._run.cancelled.is_set():
                return None
            if time.monotonic() > limit:
                raise UnavailableError(
                    f"no worker sent ready evidence in {READY_SECONDS} s."
                    f' Is one running with agent_name="{self._name}", and does it call worlddoor.livekit.start?'
                )
            self._listen(POLL_SECONDS)
        return self._evidence.encode()

    def start(self, world: World, trial: Trial) -> None:
        # The clock has run since the claim, and the agent has had no part in that time.
        if self._run.door.client.get_trial(trial.trial_id).status is Status.EXPIRED:
            raise UnavailableError("the trial's time ran out while the worker joined the room. Raise `timeout_seconds`")
        self._talk.start(trial)
        self._has_started = True

    def wait(self, trial: Trial) -> float | None:
        self._talk.play(self._ask)
        return self._talk.ended_at()

    def stop(self) -> AgentFacts:
        if self._dispatch_id:
            with suppress(UnavailableError):  # the job's channels end with the trial in any case
                self._room.end_dispatch(self._dispatch_id)
        return self._talk.finish(AgentFacts(processes={AGENT: ProcessFacts(exit_code=0)} if self._has_started else {}))

    def _ask(self, message: str) -> str | None:
        self._room.say(message, self._agent_identity)
        if not self._talk.watch.until(lambda seconds: self._answers or self._listen(seconds)):
            return None
        try:
            answer = Answer.model_validate_json(self._answers.popleft())
        except ValidationError as error:
            raise WorlddoorError(f"what the worker sent on {Topic.ANSWER} is no answer") from error
        if answer.error is not None:
            raise AgentError(f"in turn {self._talk.turn} the agent failed: {answer.error}")
        return answer.content

    def _listen(self, seconds: float) -> bool:
        """Take in one event, if any comes so soon. True if an answer is waiting."""
        with suppress(Empty):
            self._take(self._room.events.get(timeout=seconds))
        return bool(self._answers)

    def _take(self, event: Event) -> None:
        match event.kind:
            case Kind.EVIDENCE:
                self._evidence = self._evidence or event.text
            case Kind.ANSWER if not self._agent_identity:  # the job that was admitted says that it has joined
                self._agent_identity = event.identity
            case Kind.ANSWER if event.identity == self._agent_identity:
                self._answers.append(event.text)
            case Kind.DEPARTURE if event.identity == self._agent_identity and self._has_started:
                if event.text == "CLIENT_INITIATED":
                    raise AgentError(f"in turn {self._talk.turn} the agent left the room")
                # A job that was killed looks like one whose network failed.
                raise UnavailableError(f"the agent lost its LiveKit room: {event.text}. See the worker's log.")
            case Kind.REFUSAL:
                raise WorlddoorError(f"the worker refused the trial: {event.text}")
            case Kind.DISCONNECTION:
                raise UnavailableError(f"the evaluator lost its LiveKit room: {event.text}")

    def _publish_final_evidence(self, trial_id: str) -> None:
        """For whatever else follows the room. The runner has verified its own copy, and the bundle holds that."""
        with suppress(WorlddoorError):
            self._room.publish(Topic.EVIDENCE, json.dumps(self._run.door.client.evidence(trial_id)))
