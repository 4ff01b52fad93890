"""Idempotency keys: what tells a safe retry from a second act."""

import json
from hashlib import sha256

from door.decision import Call
from door.matching import equality
from door.messages import headers
from door.rules import keys
from door.rules.reading import Reading


def idempotency_key(call: Call, source: str) -> str | None:
    """The digest of the key that the world will get, if the call surely has one."""
    kind, _, name = source.partition(":")
    if kind == "header":
        given = headers.get(headers.towards_world(call.request.headers, ()), name.lower().encode()).strip()
    else:
        value = Reading(call.tree).given(name)
        given = equality.text(value).encode() if isinstance(value, str | int) else b""
    return sha256(given).hexdigest() if given else None


def act(call: Call, idempotency_key: str) -> str:
    """The same for two calls only if one is a safe retry of the other."""
    unnamed = None if call.arguments.complete else sha256(call.request.body).digest()
    return keys.key(call.name, idempotency_key, json.dumps(call.arguments.values, sort_keys=True), unnamed)
