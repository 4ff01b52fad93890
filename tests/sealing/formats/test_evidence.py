import weakref
from functools import reduce

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from door import values
from sealing.crypto import keys
from sealing.errors import EvidenceError
from sealing.formats import evidence
from sealing.formats.evidence import Evaluation, Evidence, Expectation, Verifier, summarise

KEY = keys.signing_key("secret")
VERIFIER = Verifier(evidence.public_key(KEY.public_key()).public_key)
PAST, LATER, FUTURE = (f"{year}-01-01T00:00:00.000000Z" for year in (2020, 2021, 2999))
ROW = {"id": 1, "caller": "agent", "outcome": "committed"}
RESULT = dict.fromkeys(evidence.RESULT_PARTS, "as signed")
EVALUATION = Evaluation(
    **dict.fromkeys(("attempt_id", "room_id", "dispatch_id", "fixture_id", "profile", "revision"), "id"),
    **dict.fromkeys(("call", "participant", "manifest_digest"), "a" * 64),
    expires_at=FUTURE,
)
READY = Expectation(
    stage="ready", trial_id="t", version="1", seal_digest="a" * 64, scenario_digest="a" * 64, evaluation=EVALUATION
)


def signed(expected, issued_at=PAST, protected=(), **said):
    facts = {"format": 1, "status": "closed", "notices": [], "enforcement": "cooperative", "verdict": None}
    return evidence.sign(Evidence(**dict(expected), **facts | said, issued_at=issued_at), KEY, protected)


def evaluated(**changes):
    return READY.model_copy(update={"evaluation": EVALUATION.model_copy(update=changes)})


@pytest.mark.parametrize("key", ["trial_id", "version", "seal_digest", "scenario_digest"])
def test_evidence_of_another_trial_does_not_verify(key):
    with pytest.raises(EvidenceError, match=f"^{key} is .* in the evidence, not other$"):
        VERIFIER.verify(signed(READY), READY.model_copy(update={key: "other"}))


@pytest.mark.parametrize("key", Evaluation.model_fields)
def test_evidence_of_another_attempt_or_manifest_does_not_verify(key):
    with pytest.raises(EvidenceError, match=f"^{key} is .* in the evidence, not other$"):
        VERIFIER.verify(signed(READY), evaluated(**{key: "other"}))


@pytest.mark.parametrize("key", evidence.RESULT_PARTS)
def test_the_part_of_a_result_that_was_changed_is_named(key):
    with pytest.raises(EvidenceError, match=f"^the result's {key} was changed"):
        VERIFIER.verify(signed(READY.final([ROW], RESULT)), READY.final([ROW], RESULT | {key: "changed"}))


def test_final_evidence_never_verifies_without_rows_to_check():
    bare = READY.model_copy(update={"stage": "final"})

    with pytest.raises(EvidenceError, match="checked against the rows"):
        VERIFIER.verify(signed(bare), bare)


def test_an_expired_attempt_verifies_only_as_an_archive_of_when_it_held():
    expected = evaluated(expires_at=LATER)

    assert VERIFIER.verify(signed(expected), expected, archived=True).issued_at == PAST
    with pytest.raises(EvidenceError, match="expired"):
        VERIFIER.verify(signed(expected), expected)


def test_evidence_issued_after_its_attempt_expired_fails_on_a_slow_clock_too():
    with pytest.raises(EvidenceError, match="expired"):
        VERIFIER.verify(signed(READY, issued_at=FUTURE), READY)


def test_huge_integers_and_odd_floats_in_arguments_do_not_break_signing():
    row = ROW | {"arguments": values.parse(b"[1%s, 1e400, NaN, -0.0, 5e-324, 1e21]" % (b"0" * 400))}
    expected = READY.final([row], None)

    assert VERIFIER.verify(signed(expected), expected).contents.rows == 1


def test_rows_are_counted_by_caller_and_outcome_and_none_is_kept():
    class Row(dict):
        pass

    def rows():
        alive = weakref.WeakValueDictionary()
        for id, caller in enumerate(["agent", None, "agent", "agent"], 1):
            assert len(alive) <= 1
            alive[id] = row = Row(ROW, id=id, caller=caller)
            yield row

    assert summarise(rows(), None).counts == {"agent": {"committed": 3}, "unknown": {"committed": 1}}


UNSIGNABLE = [float("nan"), 2**53, "\ud800", {"\ud800": 1}, reduce(lambda inner, _: [inner], range(5000), 0)]


@pytest.mark.parametrize(
    "row",
    [
        [],
        *({key: value for key, value in ROW.items() if key != missing} for missing in ROW),
        *(ROW | change for change in ({"id": "1"}, {"id": True}, {"caller": []}, {"caller": 7}, {"outcome": None})),
        *(ROW | {"result": value} for value in UNSIGNABLE),
    ],
)
def test_a_malformed_row_is_an_error_of_the_evidence(row):
    with pytest.raises(EvidenceError, match="row 1 "):
        summarise([row], None)


@pytest.mark.parametrize("key", ["reply", "other"])
@pytest.mark.parametrize("value", UNSIGNABLE, ids=lambda value: type(value).__name__)
def test_a_malformed_result_is_an_error_of_the_evidence(key, value):
    with pytest.raises(EvidenceError, match="the result "):
        summarise([], {key: value})


@pytest.mark.parametrize(
    ("expected", "cause"),
    [
        (evaluated(profile="ann@example.com"), "the profile holds what looks like an email address"),
        (evaluated(revision="bluebird"), "the revision holds what looks like a protected literal"),
        (READY.final([ROW | {"caller": "worker:bluebird"}], None), "a caller's id holds"),
    ],
)
def test_no_evidence_is_made_of_private_text(expected, cause):
    with pytest.raises(EvidenceError, match=cause):
        signed(expected, protected=iter(["bluebird"]))


@pytest.mark.parametrize(
    "pem", ["no key", evidence.public_key(X25519PrivateKey.generate().public_key()).public_key], ids=["text", "x25519"]
)
def test_only_an_ed25519_public_key_is_trusted(problems, pem):
    assert problems(Verifier, pem)[0].startswith("the key is not")


@pytest.mark.parametrize("said", [{"status": "cancelled"}, {"notices": ["log_incomplete"]}])
def test_a_pass_that_the_doors_own_word_rules_out_does_not_verify(said):
    final = READY.final([ROW], {"verdict": "passed"})

    assert VERIFIER.verify(signed(final, verdict="passed", notices=["check_needs_late_worker"]), final)
    with pytest.raises(EvidenceError, match=r"is a pass, but the door says (cancelled|log_incomplete)$"):
        VERIFIER.verify(signed(final, verdict="passed", **said), final)
