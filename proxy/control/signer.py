"""Checks attempts, and signs what the store holds of a trial."""

from datetime import datetime
from typing import Any

from door import __version__
from proxy.setup import Setup
from proxy.store import actions
from proxy.store.database import ConflictError, Database
from proxy.store.trials import TrialRow, Trials
from sealing.config import documents
from sealing.config.contract import AGENT_ENV
from sealing.config.documents import unknown
from sealing.config.manifest import ManifestSummary
from sealing.errors import EvidenceError, InputError
from sealing.formats import evidence
from sealing.formats.attempts import Admission, Attempt, Authority
from sealing.formats.evidence import Evaluation
from sealing.formats.records import timestamp


class EvidenceSigner:
    def __init__(self, setup: Setup, database: Database, trials: Trials) -> None:
        self._setup, self._database, self._trials = setup, database, trials

    def admit(self, trial_id: str, packet: bytes) -> dict[str, Any]:
        """Open a waiting trial for a signed attempt, and return the ready evidence."""
        authority, summary = self._evaluating()
        attempt, trial = authority.read(packet), self._trials.get(trial_id)
        _check_bindings(attempt, trial, "dispatch_id")
        return self._ready(self._trials.admit(trial_id, authority.facts(attempt, summary)))

    def claim(self, packet: bytes, public_url: str) -> Admission:
        """The same for a LiveKit worker, which has no control token, and learns its channels only here."""
        authority, summary = self._evaluating()
        claim, contract = authority.read_claim(packet), self._setup.contract
        trial = self._trials.get(claim.attempt.trial_id)
        _check_bindings(claim.attempt, trial)
        for name in claim.tools:
            if name not in contract.tools:
                raise InputError(f"in the contract, {unknown('tool', name, contract.tools)}")
            if contract.tools[name].capability == "recording":
                raise InputError(f"the tool {name} has the capability recording")
            if not contract.is_python(contract.tools[name].service):
                raise InputError(f'in the contract, {name} is not a tool of a service with protocol = "python"')
        ready = self._ready(self._trials.admit(trial.id, claim.facts(summary)))
        env = self._setup.addresses(public_url, trial.world_id, trial.world).env
        workers = {id: env[variable] for id, variable in contract.address_envs.items()}
        return Admission(evidence=ready, agent=env[AGENT_ENV], workers=workers)

    def final(self, trial_id: str) -> dict[str, Any]:
        """The evidence that the result got or, with none posted, evidence over the rows alone."""
        trial = self._trials.frozen(trial_id)
        return trial.evidence or self._over_rows(trial, trial.frozen_at or trial.now, None)

    def accept(self, trial_id: str, result: dict[str, Any]) -> dict[str, Any]:
        trial = self._trials.frozen(trial_id)
        signed = self._over_rows(trial, trial.now, result)
        self._trials.keep_evidence(trial_id, signed)
        return signed

    def _evaluating(self) -> tuple[Authority, ManifestSummary]:
        if self._setup.authority is None or self._setup.summary is None:
            raise ConflictError("this sidecar is not in evaluation mode, so its trials need no admission")
        return self._setup.authority, self._setup.summary

    def _ready(self, trial: TrialRow) -> dict[str, Any]:
        return self._sign(
            trial, trial.started_at or trial.now, stage="ready", contents=None, enforcement="cooperative", verdict=None
        )

    def _over_rows(self, trial: TrialRow, moment: datetime, result: dict[str, Any] | None) -> dict[str, Any]:
        try:
            contents = evidence.summarise(actions.read(self._database, actions.Selection(trial.id)), result)
        except EvidenceError as error:
            # Rows are cleaned as they are written, so it is the caller's result that cannot be signed.
            raise InputError(str(error)) from error
        enforcement, verdict = (result or {}).get("enforcement", "cooperative"), (result or {}).get("verdict")
        return self._sign(trial, moment, stage="final", contents=contents, enforcement=enforcement, verdict=verdict)

    def _sign(self, trial: TrialRow, moment: datetime, **claims: Any) -> dict[str, Any]:
        format, model = evidence.format_of(Evaluation(**trial.evaluation) if trial.evaluation else None)
        facts = {
            "format": format,
            "version": __version__,
            "issued_at": timestamp(moment),
            "trial_id": trial.id,
            "notices": sorted({notice["code"] for notice in trial.notices}),
            **{key: getattr(trial, key) for key in ("status", "seal_digest", "scenario_digest", "evaluation")},
        }
        claim = documents.validate(model, facts | claims, "result")
        return evidence.sign(claim, self._setup.signing_key, self._setup.redactor.literals)


def _check_bindings(attempt: Attempt, trial: TrialRow, *more: str) -> None:
    own = {key: getattr(trial, key) for key in (*more, "seal_digest", "scenario_digest", "manifest_digest")}
    if wrong := [key for key, value in (own | {"room_id": trial.world}).items() if getattr(attempt, key) != value]:
        raise EvidenceError(f"the attempt is bound to another {', '.join(wrong)} than the trial's")
