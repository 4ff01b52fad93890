"""Checks a bundle against its evidence, offline, and grades it again."""

from dataclasses import dataclass

from door.outcomes import NoticeCode
from sealing.config import home
from sealing.config.manifest import ManifestSummary
from sealing.config.scenario import Scenario
from sealing.crypto import keys
from sealing.crypto.canonical import digest
from sealing.errors import EvidenceError
from sealing.formats import evidence
from sealing.formats.evidence import Evidence, Expectation, Verifier
from sealing.formats.records import Notice
from sealing.formats.results import Facts, Result
from worlddoor.bundle import RESULT, SCENARIO, Bundle, as_result
from worlddoor.grading import RULES, grade


@dataclass(frozen=True)
class Trust:
    """What the user trusts. If it has no seal or manifest, the evidence must match those that the bundle names."""

    verifier: Verifier
    seal_digest: str | None = None
    manifest: ManifestSummary | None = None


def home_key(*, create: bool) -> str:
    """The public key of the doors that run from this home, as PEM."""
    return evidence.public_key(keys.signing_key(home.secret(create=create)).public_key()).public_key


def verify(bundle: Bundle, trust: Trust) -> Evidence:
    """Raises EvidenceError with what differs. Runs no code from the bundle."""
    return _verified(bundle, trust)[0]


def _verified(bundle: Bundle, trust: Trust) -> tuple[Evidence, Result]:
    packet, raw = bundle.evidence(), bundle.raw(RESULT)
    result = as_result(raw)
    if result.trial_id is None or result.seal_digest is None:
        raise EvidenceError("the result has no trial id or no seal digest, so it cannot be verified")
    evaluation = result.evaluation
    if trust.manifest:
        if evaluation is None:
            raise EvidenceError("the trial was not admitted in evaluation mode")
        evaluation = evaluation.model_copy(update=dict(trust.manifest))
    try:
        expected = Expectation(
            stage="final",
            trial_id=result.trial_id,
            version=result.version,
            seal_digest=trust.seal_digest or result.seal_digest,
            scenario_digest=digest(bundle.raw(SCENARIO)),
            evaluation=evaluation,
        ).final(bundle.raw_rows(), raw)
    except (ValueError, RecursionError) as error:
        raise EvidenceError("the bundle has values that cannot occur in a signed bundle") from error
    found = trust.verifier.verify(packet, expected, archived=True)
    # The door signs whatever result is posted, but also signs its own record of the trial's status and notices.
    if result.status != found.status:
        raise EvidenceError(f"the result says the trial is {result.status}, but the door says {found.status}")
    if hidden := set(found.notices) - {notice.code for notice in result.notices}:
        raise EvidenceError(f"the result leaves out the door's notice {', '.join(sorted(hidden))}")
    bundle.check_sources(result.check_files)
    return found, result


def regrade(bundle: Bundle, trust: Trust) -> Result:
    """Runs the bundle's Python checks, but only once its evidence has verified."""
    try:
        _, result = _verified(bundle, trust)
        return grade(result, bundle.scenario(), bundle.rows(), bundle.check_sources(result.check_files))
    except EvidenceError as error:
        # The evidence does not verify, so nothing in the bundle is believed.
        notice = Notice(code=NoticeCode.EVIDENCE_INVALID, detail=str(error))
        return grade(Facts(scenario=bundle.folder.name, notices=[notice]), Scenario(), (), {})


def difference(bundle: Bundle, regraded: Result) -> str | None:
    """How and why the grades that `regrade` gave differ from the signed ones, if they do."""
    if regraded.trial_id is None:
        return None  # it did not verify
    signed = bundle.result()
    pairs = zip(signed.checks, regraded.checks, strict=False)
    changed = [f"{old.id} was {old.result}" for old, new in pairs if old.result != new.result]
    if signed.verdict is not regraded.verdict:
        changed.insert(0, f"the verdict was {signed.verdict}")
    if not changed:
        return None
    if signed.grading_rules == RULES:
        cause = "A check may depend on the time, the machine or chance"
    else:
        cause = f"The grading rules changed: it was graded by revision {signed.grading_rules}, and this is {RULES}"
    return f"The evidence verifies, but when it was signed {', '.join(changed[:10])}. {cause}."
