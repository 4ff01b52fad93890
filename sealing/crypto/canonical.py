"""Canonical JSON (RFC 8785) and digests."""

import hashlib
from typing import Any

import rfc8785


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def canonical(value: Any) -> bytes:
    """The canonical bytes of a value that `door.values` has cleaned."""
    return rfc8785.dumps(value)


def digest(value: Any) -> str:
    return sha256(canonical(value))
