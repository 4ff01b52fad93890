"""Evidence: the door's signed statement of what a trial was, and the check of one against what a caller expects."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field

from door.outcomes import Impact, NoticeCode
from sealing.config import privacy
from sealing.config.documents import Document
from sealing.crypto.canonical import Canonical, canonical, joined, sha256
from sealing.errors import EvidenceError, InputError
from sealing.formats import envelopes
from sealing.formats.envelopes import Packet, PayloadType
from sealing.formats.records import PublicKey, timestamp

# The keys of a result that have a digest of their own, so that a verifier can say which one was changed.
RESULT_PARTS = ("verdict", "reply", "checks", "state_before", "state_after", "workers", "changes", "notices")

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Timestamp = Annotated[str, Field(pattern=r"^[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(:[0-9]{2}){2}\.[0-9]{6}Z$")]
EvidenceStage = Literal["ready", "final"]

LIVEKIT_DISPATCH = "AD_"
"""What a LiveKit server begins an agent dispatch's id with. A job's begins with `AJ_`."""
LiveKitDispatchId = Annotated[str, Field(pattern=rf"^{LIVEKIT_DISPATCH}[A-Za-z0-9]{{1,64}}$")]

_TYPES = {
    (1, "ready"): PayloadType.READY,
    (1, "final"): PayloadType.FINAL,
    (2, "ready"): PayloadType.LIVEKIT_READY,
    (2, "final"): PayloadType.LIVEKIT_FINAL,
}


class Evaluation(Document):
    """The attempt and the manifest under which a trial was admitted."""

    attempt_id: str
    room_id: str
    dispatch_id: str
    fixture_id: str
    expires_at: Timestamp
    call: Digest
    """A pseudonym."""
    participant: Digest
    """A pseudonym."""
    profile: str
    revision: str
    manifest_digest: Digest


class Contents(Document):
    """What a trial left: its rows and, once the runner has posted it, its result."""

    rows: int
    counts: dict[str, dict[str, int]]
    """Rows by caller and outcome."""
    rows_digest: Digest
    """Of every row in order, each as canonical JSON and a line feed."""
    parts: dict[str, Digest]
    result_digest: Digest
    """Of the canonical `{"result": <result or null>, "rows_digest": <rows_digest>}`."""


class Expectation(Document):
    """What evidence must say. It comes from the verifier's caller, never from the packet."""

    stage: EvidenceStage
    trial_id: str
    version: str
    seal_digest: Digest
    scenario_digest: Digest
    evaluation: Evaluation | None = None
    contents: Contents | None = None

    def final(self, rows: Iterable[Mapping[str, Any]], result: Mapping[str, Any] | None) -> "Expectation":
        """What the same trial's final evidence must say, given these rows and this result."""
        return self.model_copy(update={"stage": "final", "contents": summarise(rows, result)})


class Evidence(Expectation):
    """The payload of ready and final evidence."""

    format: Literal[1]
    evaluation: Evaluation | None = Field(...)
    contents: Contents | None = Field(...)
    """Null in ready evidence."""
    issued_at: Timestamp
    status: Literal["open", "closed", "cancelled", "expired", "held"]
    notices: list[str]
    """Their codes."""
    enforcement: Literal["cooperative", "isolated"]
    verdict: Literal["passed", "failed", "inconclusive", "held", "cancelled", "infrastructure_failure"] | None


class LiveKitEvaluation(Evaluation):
    """The attempt that a LiveKit worker claimed, and the manifest. Its pseudonyms are of the room and who was in it."""

    dispatch_id: LiveKitDispatchId


class LiveKitEvidence(Evidence):
    """The payload of ready and final evidence, for a trial in a LiveKit room."""

    format: Literal[2]  # type: ignore[assignment]
    evaluation: LiveKitEvaluation = Field(...)


def format_of(evaluation: Evaluation | None) -> tuple[int, type[Evidence]]:
    """The format of a trial's evidence, and its model. They depend on who issued the dispatch id."""
    if evaluation and evaluation.dispatch_id.startswith(LIVEKIT_DISPATCH):
        return 2, LiveKitEvidence
    return 1, Evidence


def summarise(rows: Iterable[Mapping[str, Any]], result: Mapping[str, Any] | None) -> Contents:
    """Reads the rows once and keeps none. Raises EvidenceError if anything is malformed or out of order."""
    hasher, last_id = hashlib.sha256(), 0
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for number, row in enumerate(rows, 1):
        match row:
            case {"id": int(id), "caller": str() | None as caller, "outcome": str(outcome)} if type(id) is int:
                with _signing(f"row {number} of the log"):
                    hasher.update(canonical(row) + b"\n")
            case _:
                raise EvidenceError(f"row {number} of the log lacks a valid id, caller or outcome")
        if id <= last_id:
            raise EvidenceError(f"the rows were reordered or repeated: id {id} follows id {last_id}")
        last_id = id
        counts[caller or "unknown"][outcome] += 1
    rows_digest = hasher.hexdigest()
    # A snapshot may be large, so each part is made canonical once, for its own digest and for the whole's.
    parts = canonical_parts(result or {})
    with _signing("the result"):
        whole = canonical(None) if result is None else joined(parts)
    return Contents(
        rows=sum(outcomes.total() for outcomes in counts.values()),
        counts={caller: dict(outcomes) for caller, outcomes in counts.items()},
        rows_digest=rows_digest,
        parts={key: sha256(parts[key]) for key in RESULT_PARTS if key in parts},
        result_digest=sha256(joined({"result": whole, "rows_digest": canonical(rows_digest)})),
    )


def canonical_parts(result: Mapping[str, Any]) -> dict[str, Canonical]:
    with _signing("the result"):
        return {
            key: part if isinstance(part, Canonical) else Canonical(canonical(part)) for key, part in result.items()
        }


@contextmanager
def _signing(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise EvidenceError(f"{name} has no canonical form: {str(error)[:200]}") from error


def public_key(key: Ed25519PublicKey) -> PublicKey:
    pem = key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return PublicKey(key_id=sha256(key.public_bytes_raw())[:16], public_key=pem.decode())


def sign(evidence: Evidence, key: Ed25519PrivateKey, protected: Iterable[str] = ()) -> dict[str, Any]:
    """Refuses evidence whose free text, the only part that people choose, seems to hold something private."""
    texts = [("a caller's id", caller) for caller in (evidence.contents.counts if evidence.contents else ())]
    if evidence.evaluation:
        texts += [("the profile", evidence.evaluation.profile), ("the revision", evidence.evaluation.revision)]
    protected = tuple(protected)
    for place, text in texts:
        if shape := privacy.sensitive(text, protected):
            raise EvidenceError(f"no evidence was made: {place} holds what looks like {shape}")
    kind = _TYPES[evidence.format, evidence.stage]
    return envelopes.wrap(kind, evidence, public_key(key.public_key()).key_id, key.sign)


class Verifier:
    """Checks evidence with the door's public key, which cannot be used to forge any."""

    def __init__(self, public_key_pem: str) -> None:
        try:
            key = serialization.load_pem_public_key(public_key_pem.encode())
        except (ValueError, UnsupportedAlgorithm) as error:
            raise InputError("the key is not a public key in PEM form") from error
        if not isinstance(key, Ed25519PublicKey):
            raise InputError("the key is not an Ed25519 key")
        self._key, self._key_id = key, public_key(key).key_id

    def verify(self, packet: Packet, expected: Expectation, *, archived: bool = False) -> Evidence:
        """Return the evidence, or raise EvidenceError with all that differs.

        The attempt must not have expired by now or, for `archived` evidence, by the time that it was issued.
        """
        format, model = format_of(expected.evaluation)
        evidence = envelopes.unwrap(packet, _TYPES[format, expected.stage], model, self._key_id, self._valid)
        problems = list(_differences(evidence, expected))
        moment = evidence.issued_at if archived else max(evidence.issued_at, timestamp(datetime.now(UTC)))
        if evidence.evaluation and evidence.evaluation.expires_at <= moment:
            problems.append(f"the attempt expired at {evidence.evaluation.expires_at}")
        # The door signs whatever verdict is posted, so check it against the door's own status and notices.
        harmless = {"closed", *NoticeCode.having(Impact.NONE)}
        against = [word for word in (evidence.status, *evidence.notices) if word not in harmless]
        if evidence.verdict == "passed" and against:
            problems.append(f"the result is a pass, but the door says {', '.join(against)}")
        if problems:
            raise EvidenceError("; ".join(problems))
        return evidence

    def _valid(self, signature: bytes, message: bytes) -> bool:
        try:
            self._key.verify(signature, message)
        except InvalidSignature:
            return False
        return True


def _differences(signed: Evidence, expected: Expectation) -> Iterator[str]:
    pairs = [(key, getattr(signed, key), value) for key, value in expected if key not in ("evaluation", "contents")]
    if signed.evaluation and expected.evaluation:
        pairs += [(key, getattr(signed.evaluation, key), value) for key, value in expected.evaluation]
    elif signed.evaluation or expected.evaluation:
        yield f"the trial was {'' if signed.evaluation else 'not '}admitted in evaluation mode"
    yield from (f"{key} is {own} in the evidence, not {value}" for key, own, value in pairs if own != value)
    if signed.contents and expected.contents:
        yield from _changes(signed.contents, expected.contents, signed.verdict)
    elif signed.contents or expected.contents or expected.stage == "final":
        yield "final evidence, and only that, is checked against the rows and the result"


def _changes(signed: Contents, found: Contents, verdict: str | None) -> Iterator[str]:
    if signed.rows != found.rows:
        change = "dropped" if found.rows < signed.rows else "added"
        yield f"rows were {change}: {signed.rows} signed, {found.rows} found"
    elif (signed.rows_digest, signed.counts) != (found.rows_digest, found.counts):
        yield "a row was changed"
    changed = [key for key in RESULT_PARTS if signed.parts.get(key) != found.parts.get(key)]
    for key in changed:
        yield f"the result's {key} was changed" + (f" from {verdict}" if key == "verdict" else "")
    if signed.result_digest != found.result_digest and signed.rows_digest == found.rows_digest and not changed:
        yield "the result was changed"
