"""Everything that derives from `WORLDDOOR_SECRET`, so that replicas which share it agree on all of it."""

import base64
import hashlib
import json
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from door.callers import Caller
from door.tokens import TOKEN_PREFIX


def signing_key(secret: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(_derive(secret, "evidence"))


class Tokens:
    """A token is a world's id and a caller under AES-SIV (RFC 5297), so none is stored and none can be forged."""

    def __init__(self, secret: str, scope: str, callers: Iterable[Caller]) -> None:
        self._cipher = AESSIV(_derive(secret, f"channels {scope}"))
        self._callers = {_tag(caller): caller for caller in callers}

    def issue(self, world: UUID, caller: Caller) -> str:
        return TOKEN_PREFIX + base64.b32encode(self._cipher.encrypt(world.bytes + _tag(caller), None)).decode().lower()

    def owner(self, token: str) -> tuple[UUID, Caller] | None:
        if not token.startswith(TOKEN_PREFIX) or token != token.lower():
            return None
        try:
            plain = self._cipher.decrypt(base64.b32decode(token.removeprefix(TOKEN_PREFIX), casefold=True), None)
        except (ValueError, InvalidTag):
            return None
        caller = self._callers.get(plain[16:])
        return (UUID(bytes=plain[:16]), caller) if caller else None


class Vault:
    """Encrypts a world's headers, which may be credentials, for their stay in the database."""

    def __init__(self, secret: str) -> None:
        self._cipher = AESSIV(_derive(secret, "world headers"))

    def lock(self, value: Any) -> str:
        return self._cipher.encrypt(json.dumps(value).encode(), None).hex()

    def unlock(self, text: str) -> Any:
        """Raises ValueError if another secret locked it."""
        try:
            return json.loads(self._cipher.decrypt(bytes.fromhex(text), None))
        except InvalidTag as error:
            raise ValueError("the world was registered under another WORLDDOOR_SECRET") from error


def _derive(secret: str, purpose: str) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=f"worlddoor v1 {purpose}".encode()).derive(secret.encode())


def _tag(caller: Caller) -> bytes:
    return hashlib.sha256(str(caller).encode()).digest()[:8]
