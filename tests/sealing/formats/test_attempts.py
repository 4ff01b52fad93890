import hmac

import pytest

from sealing.config import documents
from sealing.config.manifest import ManifestSummary
from sealing.errors import EvidenceError
from sealing.formats.attempts import Attempt, Authority, bind_dispatch, opaque_id
from sealing.formats.records import Trial

AUTHORITY = Authority("s" * 32)
MANIFEST = ManifestSummary(profile="returns-uat@1", revision="4f2a9c1", manifest_digest="c" * 64)
PINS = {"dispatch_id": opaque_id("dispatch"), "seal_digest": "a" * 64, "scenario_digest": "b" * 64}
TRIAL = Trial.model_construct(trial_id="trial", manifest_digest="c" * 64, **PINS)
ATTEMPT = AUTHORITY.prepare(Authority.new_room())


def test_the_door_reads_back_the_attempt_with_all_that_it_binds():
    bound = Authority("s" * 32).read(AUTHORITY.sign(ATTEMPT, TRIAL))

    assert bound.model_dump() == ATTEMPT.model_dump() | PINS | {"manifest_digest": "c" * 64}
    assert AUTHORITY.facts(bound, MANIFEST) == AUTHORITY.expect(ATTEMPT, TRIAL, MANIFEST).evaluation


@pytest.mark.parametrize("key", ["attempt_id", "room_id", "consumer_id", "fixture_id"])
@pytest.mark.parametrize(
    "id", ["ann@example.com", "+12025550100", opaque_id("dispatch")], ids=["email", "phone", "kind"]
)
def test_an_id_that_was_not_generated_for_its_place_is_rejected(problems, key, id):
    [line] = problems(documents.validate, Attempt, ATTEMPT.model_dump() | {key: id}, "attempt")

    assert line.startswith(f"attempt: {key}: ")
    assert id not in line


def test_the_evaluator_never_invents_a_dispatch_id(problems):
    [line] = problems(AUTHORITY.sign, ATTEMPT, TRIAL.model_copy(update={"dispatch_id": None}))

    assert "not in evaluation mode" in line


def test_an_attempt_under_another_secret_is_refused():
    with pytest.raises(EvidenceError, match="not by the trusted"):
        AUTHORITY.read(Authority("t" * 32).sign(ATTEMPT, TRIAL))


def test_an_attempt_cannot_be_given_longer_to_live():
    packet = AUTHORITY.sign(ATTEMPT, TRIAL)
    longer = AUTHORITY.sign(ATTEMPT.model_copy(update={"expires_at": "2999-01-01T00:00:00.000000Z"}), TRIAL)

    with pytest.raises(EvidenceError, match="signature does not match"):
        AUTHORITY.read(packet | {"payload": longer["payload"]})


def test_evidence_holds_the_participant_only_as_a_pseudonym_of_this_attempt_and_secret():
    def facts(authority, attempt):
        return authority.expect(attempt, TRIAL, MANIFEST).evaluation

    again = ATTEMPT.model_copy(update={"attempt_id": opaque_id("attempt")})
    found = [facts(AUTHORITY, ATTEMPT), facts(AUTHORITY, again), facts(Authority("t" * 32), ATTEMPT)]

    assert ATTEMPT.consumer_id not in found[0].model_dump_json()
    assert len({pseudonym for each in found for pseudonym in (each.call, each.participant)}) == 6


@pytest.mark.parametrize("id", ["", "AD_", "AJ_7hQk2", "AD_7hQk2\n", "AD_ann@example.com", "dispatch_" + "a" * 32])
def test_a_livekit_attempt_takes_no_job_id_or_anything_else_for_a_dispatch_id(problems, id):
    [line] = problems(bind_dispatch, ATTEMPT, TRIAL, id, "http://door")

    assert line.startswith("attempt: dispatch_id: ")


def test_a_claim_holds_the_room_and_the_participant_only_as_the_documented_pseudonyms():
    def mac(text):
        return hmac.digest(b"s" * 32, text.encode(), "sha256").hex()

    attempt = AUTHORITY.read_dispatch(AUTHORITY.sign_dispatch(bind_dispatch(ATTEMPT, TRIAL, "AD_7hQk2", "http://door")))
    claim = AUTHORITY.read_claim(AUTHORITY.sign_claim(AUTHORITY.claim(attempt, "RM_x9Lp", "PA_4tWz", "+12025550100")))

    assert claim.call == mac(f"call {ATTEMPT.attempt_id} AD_7hQk2 RM_x9Lp")
    assert claim.participant == mac(f"participant {ATTEMPT.attempt_id} PA_4tWz +12025550100")
    assert not [raw for raw in ("RM_x9Lp", "PA_4tWz", "+12025550100") if raw in claim.model_dump_json()]
