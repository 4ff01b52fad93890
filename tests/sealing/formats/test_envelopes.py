import base64
import json
from functools import reduce

import pytest

from sealing.config.documents import Document
from sealing.errors import EvidenceError
from sealing.formats import envelopes
from sealing.formats.envelopes import PayloadType


class Claim(Document):
    text: str


def wrap(text):
    return envelopes.wrap(PayloadType.READY, Claim(text=text), "key", lambda message: message[:90])


def unwrap(packet):
    return envelopes.unwrap(packet, PayloadType.READY, Claim, "key", lambda signature, _: signature != b"bad")


def holding(payload):
    return PACKET | {"payload": base64.b64encode(payload).decode()}


PACKET = wrap("é")


def test_a_claim_is_signed_in_dsses_encoding_and_read_back():
    signed = base64.b64decode(PACKET["signatures"][0]["sig"])

    assert signed.decode() == 'DSSEv1 48 application/vnd.worlddoor.evidence.ready.v1+json 13 {"text":"é"}'
    assert unwrap(PACKET) == unwrap(json.dumps(PACKET).encode()) == Claim(text="é")


@pytest.mark.parametrize(
    ("packet", "cause"),
    [
        (b"", "malformed"),
        (b"[]", "malformed"),
        (b"\xff", "malformed"),
        (json.dumps(PACKET).encode() + b" " * envelopes.MAX_BYTES, "larger than"),
        (PACKET | {"payload": "A" * (envelopes.MAX_BYTES + 4)}, "payload: .* at most"),
        (b"[" * 100_000, "nested more than"),
        (PACKET | {"extra": reduce(lambda inner, _: [inner], range(5000), 0)}, "extra"),
        (PACKET | dict.fromkeys(map(str, range(20_000))), "malformed"),
        (b'{"payload": "", ' + json.dumps(PACKET).encode()[1:], "is repeated"),
        (PACKET | {"$schema": ""}, r"\$schema"),
        (PACKET | {"payload": "!" + PACKET["payload"]}, "malformed"),
        (PACKET | {"payloadType": PayloadType.FINAL.value}, "is of type"),
        (PACKET | {"signatures": []}, "signatures"),
        (PACKET | {"signatures": PACKET["signatures"] * 2}, "signatures"),
        (PACKET | {"signatures": [{"keyid": "other", "sig": ""}]}, "not by the trusted key"),
        (holding(b"not parsed") | {"signatures": [{"keyid": "key", "sig": "YmFk"}]}, "signature does not match"),
        (holding(b'{"text": "spaced"}'), "not canonical"),
        (holding(b'{"$schema":"","text":""}'), r"\$schema"),
        (holding(b"{}"), "text"),
        (holding(b"[" * 100_000), "nested more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_packet_is_refused_with_its_cause(packet, cause):
    with pytest.raises(EvidenceError, match=cause):
        unwrap(packet)


def test_no_packet_is_made_that_would_be_too_large_to_read():
    with pytest.raises(EvidenceError, match="would be larger"):
        wrap("x" * envelopes.MAX_BYTES)
