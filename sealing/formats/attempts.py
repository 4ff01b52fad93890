"""Attempts: the evaluator's single-use, signed permission for one trial to open."""

import hmac
import secrets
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
from sealing.formats.evidence import Digest, Evaluation, Expectation, Timestamp
from sealing.formats.records import Trial, timestamp


def opaque_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(16)}"


class Attempt(Document):
    """Every id is generated, and has a shape that no email address, phone number or name has."""

    attempt_id: Annotated[str, Field(pattern=r"^attempt_[0-9a-f]{32}$")]
    room_id: Annotated[str, Field(pattern=r"^room_[0-9a-f]{32}$")]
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

        def valid(signature: bytes, message: bytes) -> bool:
            return hmac.compare_digest(signature, self._mac(message))

        return envelopes.unwrap(packet, PayloadType.ATTEMPT, BoundAttempt, self._key_id, valid)

    def facts(self, attempt: BoundAttempt, manifest: ManifestSummary) -> Evaluation:
        """What evidence holds of an attempt: the call and the participant only as pseudonyms."""
        return Evaluation(
            **attempt.model_dump(include={"attempt_id", "room_id", "dispatch_id", "fixture_id", "expires_at"}),
            **manifest.model_dump(),
            call=self._mac(f"call {attempt.attempt_id} {attempt.dispatch_id}".encode()).hex(),
            participant=self._mac(f"participant {attempt.attempt_id} {attempt.consumer_id}".encode()).hex(),
        )

    def _mac(self, message: bytes) -> bytes:
        return hmac.digest(self._secret, message, "sha256")


def _bind(attempt: Attempt, trial: Trial) -> BoundAttempt:
    if trial.dispatch_id is None:
        raise InputError(f"trial {trial.trial_id} has no dispatch id: its door is not in evaluation mode")
    pins = trial.model_dump(include={"dispatch_id", "seal_digest", "scenario_digest", "manifest_digest"})
    return documents.validate(BoundAttempt, attempt.model_dump() | pins, "attempt")
