"""Attempts: the evaluator's single-use, signed permission for one trial to open."""

import hmac
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import Field

from door import __version__
from sealing.config import documents, home
from sealing.config.documents import Document
from sealing.config.manifest import ManifestSummary
from sealing.errors import InputError
from sealing.formats import envelopes
from sealing.formats.envelopes import Packet, PayloadType
from sealing.formats.evidence import Digest, Evaluation, Expectation, LiveKitDispatchId, Timestamp
from sealing.formats.records import Record, Trial, timestamp

ROOM_ID = r"^room_[0-9a-f]{32}$"
CLAIM_PATH = "/livekit/claim"
"""Where a LiveKit worker posts its claim, on the door's data port."""


def opaque_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(16)}"


class Attempt(Document):
    """Every id is generated, and has a shape that no email address, phone number or name has."""

    attempt_id: Annotated[str, Field(pattern=r"^attempt_[0-9a-f]{32}$")]
    room_id: Annotated[str, Field(pattern=ROOM_ID)]
    """The world's name."""
    consumer_id: Annotated[str, Field(pattern=r"^consumer_[0-9a-f]{32}$")]
    fixture_id: Annotated[str, Field(pattern=r"^fixture_[0-9a-f]{32}$")]
    expires_at: Timestamp


class BoundAttempt(Attempt):
    """An attempt, tied to the one waiting trial that it may open."""

    dispatch_id: Annotated[str, Field(pattern=r"^dispatch_[0-9a-f]{32}$")]
    seal_digest: Digest
    scenario_digest: Digest
    manifest_digest: Digest


class LiveKitAttempt(Attempt):
    """An attempt, tied to one waiting trial and one agent dispatch. Its consumer is the evaluator's participant."""

    dispatch_id: LiveKitDispatchId
    """As the LiveKit server issued it."""
    trial_id: str
    door_url: str
    """The door's data port. It has no channel, since anyone in the room can read an attempt."""
    seal_digest: Digest
    scenario_digest: Digest
    manifest_digest: Digest


class Claim(Document):
    """A LiveKit worker's request to consume an attempt."""

    attempt: LiveKitAttempt
    call: Digest
    """A pseudonym of the room."""
    participant: Digest
    """A pseudonym of the participant that the worker found there."""
    tools: list[str]
    """The names of the worker's tools."""

    def facts(self, manifest: ManifestSummary) -> Evaluation:
        return _facts(self.attempt, manifest, self.call, self.participant)


class Admission(Record):
    """The door's answer to the one claim that it accepts."""

    evidence: dict[str, Any]
    """The ready evidence."""
    agent: str
    """The agent's channel."""
    workers: dict[str, str]
    """The channel of each separate worker, by its id."""


class Authority:
    """Prepares and signs attempts, with the secret that the evaluator shares with the door."""

    def __init__(self, secret: str | None = None) -> None:
        """`secret` defaults to `WORLDDOOR_EVALUATION_SECRET`."""
        self._secret = home.evaluation_secret(secret).encode()
        self._key_id = self._mac(b"key id").hex()[:16]

    @staticmethod
    def new_room() -> str:
        """A name for a world in evaluation mode."""
        return opaque_id("room")

    def prepare(self, room_id: str, *, lifetime_seconds: float = 600) -> Attempt:
        """A new attempt for a world that has just been reset. It must outlast the scenario's timeout."""
        ids = {f"{kind}_id": opaque_id(kind) for kind in ("attempt", "consumer", "fixture")}
        expires_at = timestamp(datetime.now(UTC) + timedelta(seconds=lifetime_seconds))
        return documents.validate(Attempt, {**ids, "room_id": room_id, "expires_at": expires_at}, "attempt")

    def sign(self, attempt: Attempt, trial: Trial) -> dict[str, Any]:
        """Bind the attempt to the dispatch id that the door issued for a waiting trial, and sign the whole."""
        return envelopes.wrap(PayloadType.ATTEMPT, _bind(attempt, trial), self._key_id, self._mac)

    def expect(self, attempt: Attempt, trial: Trial, manifest: ManifestSummary) -> Expectation:
        """What the trial's ready evidence must say."""
        return Expectation(
            stage="ready",
            trial_id=trial.trial_id,
            version=__version__,
            seal_digest=trial.seal_digest,
            scenario_digest=trial.scenario_digest,
            evaluation=self.facts(_bind(attempt, trial), manifest),
        )

    def read(self, packet: Packet) -> BoundAttempt:
        """The attempt in a packet that this secret signed."""
        return envelopes.unwrap(packet, PayloadType.ATTEMPT, BoundAttempt, self._key_id, self._valid)

    def facts(self, attempt: BoundAttempt, manifest: ManifestSummary) -> Evaluation:
        """What evidence holds of an attempt: the call and the participant only as pseudonyms."""
        call = self._pseudonym("call", attempt.attempt_id, attempt.dispatch_id)
        return _facts(attempt, manifest, call, self._pseudonym("participant", attempt.attempt_id, attempt.consumer_id))

    def sign_dispatch(self, attempt: LiveKitAttempt) -> dict[str, Any]:
        return envelopes.wrap(PayloadType.LIVEKIT_ATTEMPT, attempt, self._key_id, self._mac)

    def read_dispatch(self, packet: Packet) -> LiveKitAttempt:
        return envelopes.unwrap(packet, PayloadType.LIVEKIT_ATTEMPT, LiveKitAttempt, self._key_id, self._valid)

    def claim(
        self, attempt: LiveKitAttempt, room_sid: str, participant_sid: str, identity: str, tools: Iterable[str] = ()
    ) -> Claim:
        """The evaluator and the worker each make this from what they see, and the pseudonyms must agree."""
        return Claim(
            attempt=attempt,
            call=self._pseudonym("call", attempt.attempt_id, attempt.dispatch_id, room_sid),
            participant=self._pseudonym("participant", attempt.attempt_id, participant_sid, identity),
            tools=sorted(tools),
        )

    def sign_claim(self, claim: Claim) -> dict[str, Any]:
        return envelopes.wrap(PayloadType.LIVEKIT_CLAIM, claim, self._key_id, self._mac)

    def read_claim(self, packet: Packet) -> Claim:
        return envelopes.unwrap(packet, PayloadType.LIVEKIT_CLAIM, Claim, self._key_id, self._valid)

    def _pseudonym(self, *words: str) -> str:
        return self._mac(" ".join(words).encode()).hex()

    def _valid(self, signature: bytes, message: bytes) -> bool:
        return hmac.compare_digest(signature, self._mac(message))

    def _mac(self, message: bytes) -> bytes:
        return hmac.digest(self._secret, message, "sha256")


def _bind(attempt: Attempt, trial: Trial) -> BoundAttempt:
    if trial.dispatch_id is None:
        raise InputError(f"trial {trial.trial_id} has no dispatch id: its door is not in evaluation mode")
    pins = trial.model_dump(include={"dispatch_id", "seal_digest", "scenario_digest", "manifest_digest"})
    return documents.validate(BoundAttempt, attempt.model_dump() | pins, "attempt")


def bind_dispatch(attempt: Attempt, trial: Trial, dispatch_id: str, door_url: str) -> LiveKitAttempt:
    """Raises InputError unless `dispatch_id` has the shape of those that a LiveKit server issues."""
    pins = trial.model_dump(include={"trial_id", "seal_digest", "scenario_digest", "manifest_digest"})
    pins |= {"dispatch_id": dispatch_id, "door_url": door_url}
    return documents.validate(LiveKitAttempt, attempt.model_dump() | pins, "attempt")


def _facts(attempt: Attempt, manifest: ManifestSummary, call: str, participant: str) -> Evaluation:
    ids = attempt.model_dump(include={"attempt_id", "room_id", "dispatch_id", "fixture_id", "expires_at"})
    return Evaluation(**ids, **manifest.model_dump(), call=call, participant=participant)
