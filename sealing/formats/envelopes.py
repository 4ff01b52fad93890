"""DSSE envelopes. The payload type is under the signature, so a packet of one kind never passes for another."""

import base64
import hmac
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from door import values
from sealing.config.documents import Document
from sealing.crypto.canonical import canonical
from sealing.errors import EvidenceError

MAX_BYTES = 256 * 1024

Packet = Mapping[str, Any] | bytes
"""An envelope, parsed or as JSON."""

P = TypeVar("P", bound=BaseModel)


class PayloadType(StrEnum):
    ATTEMPT = "application/vnd.worlddoor.attempt.v1+json"
    READY = "application/vnd.worlddoor.evidence.ready.v1+json"
    FINAL = "application/vnd.worlddoor.evidence.final.v1+json"
    # Version 2 is for trials in LiveKit rooms.
    LIVEKIT_ATTEMPT = "application/vnd.worlddoor.attempt.v2+json"
    LIVEKIT_CLAIM = "application/vnd.worlddoor.claim.v2+json"
    LIVEKIT_READY = "application/vnd.worlddoor.evidence.ready.v2+json"
    LIVEKIT_FINAL = "application/vnd.worlddoor.evidence.final.v2+json"


class Signature(Document):
    keyid: Annotated[str, Field(max_length=64)]
    sig: Annotated[str, Field(max_length=128)]


class Envelope(Document):
    """A DSSE envelope with exactly one signature."""

    payloadType: Annotated[str, Field(max_length=128)]
    payload: Annotated[str, Field(max_length=MAX_BYTES)]
    signatures: Annotated[list[Signature], Field(min_length=1, max_length=1)]


def wrap(kind: PayloadType, claim: BaseModel, key_id: str, sign: Callable[[bytes], bytes]) -> dict[str, Any]:
    payload = canonical(claim.model_dump(mode="json"))
    encoded, signature = (base64.b64encode(data).decode() for data in (payload, sign(_signed_bytes(kind, payload))))
    if len(encoded) > MAX_BYTES - 1024:
        raise EvidenceError(f"the packet would be larger than {MAX_BYTES} bytes")
    return {"payloadType": kind.value, "payload": encoded, "signatures": [{"keyid": key_id, "sig": signature}]}


def unwrap(packet: Packet, kind: PayloadType, model: type[P], key_id: str, valid: Callable[[bytes, bytes], bool]) -> P:
    """The claim in a packet. Nothing in the payload is parsed until `valid(signature, message)` has passed it."""
    if isinstance(packet, bytes) and len(packet) > MAX_BYTES:
        raise EvidenceError(f"the packet is larger than {MAX_BYTES} bytes")
    try:
        envelope = Envelope.model_validate(values.parse(packet) if isinstance(packet, bytes) else packet)
        payload = base64.b64decode(envelope.payload, validate=True)
        signature = envelope.signatures[0]
        if envelope.payloadType != kind:
            raise EvidenceError(f"the packet is of type {envelope.payloadType}, not {kind}")
        if not hmac.compare_digest(signature.keyid.encode(), key_id.encode()):
            raise EvidenceError(f"the packet is signed by the key {signature.keyid}, not by the trusted {key_id}")
        if not valid(base64.b64decode(signature.sig, validate=True), _signed_bytes(kind, payload)):
            raise EvidenceError("the signature does not match the payload")
        claim = values.parse(payload)
        if canonical(claim) != payload:
            raise EvidenceError("the payload is not canonical JSON")
        return model.model_validate(claim)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        cause = ": ".join(map(str, (*first["loc"], first["msg"])))
        raise EvidenceError(f"the packet is malformed: {cause[:500]}") from invalid
    except ValueError as error:
        raise EvidenceError(f"the packet is malformed: {str(error)[:500]}") from error


def _signed_bytes(kind: PayloadType, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind.encode(), len(payload), payload)
