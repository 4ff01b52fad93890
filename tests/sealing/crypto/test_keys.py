from uuid import UUID

import pytest

from door.callers import AGENT, Caller
from door.tokens import TOKEN
from sealing.crypto.keys import Tokens, Vault

WORLD, WORKER = UUID(int=1), Caller.parse("worker:refund")
ISSUED = Tokens("secret", "returns", [WORKER]).issue(WORLD, WORKER)


def test_any_replica_reads_a_tokens_owner_and_redaction_knows_its_shape():
    assert Tokens("secret", "returns", [AGENT, WORKER]).owner(ISSUED) == (WORLD, WORKER)
    assert TOKEN.fullmatch(ISSUED)


@pytest.mark.parametrize(
    "tokens",
    [Tokens("other", "returns", [WORKER]), Tokens("secret", "other", [WORKER]), Tokens("secret", "returns", [])],
)
def test_a_token_has_no_owner_under_another_secret_contract_or_cast(tokens):
    assert tokens.owner(ISSUED) is None


@pytest.mark.parametrize(
    "token", ["", "wdt1", "wdt1é", "wdt1" + "a" * 64, ISSUED[:-8], ISSUED[4:], "wdt1" + ISSUED[4:].upper()]
)
def test_a_token_that_was_not_issued_has_no_owner(token):
    assert Tokens("secret", "returns", [WORKER]).owner(token) is None


def test_locked_headers_open_only_under_the_same_secret():
    locked = Vault("secret").lock({"authorization": "open-sesame"})

    assert b"open-sesame" not in bytes.fromhex(locked)
    assert Vault("secret").unlock(locked) == {"authorization": "open-sesame"}
    with pytest.raises(ValueError, match="another WORLDDOOR_SECRET"):
        Vault("other").unlock(locked)
