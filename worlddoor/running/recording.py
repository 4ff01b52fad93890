"""Keeps what the runner sees of one trial, and turns it into a graded and signed bundle."""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any

from door import __version__, values
from door.outcomes import NoticeCode
from sealing.config.scenario import Scenario
from sealing.crypto.canonical import digest
from sealing.errors import EvidenceError, WorlddoorError
from sealing.formats.evidence import Expectation, canonical_parts
from sealing.formats.records import Notice, Trial
from sealing.formats.results import Facts, ProcessFacts, Reference, Result, RuleFacts, ToolFacts
from worlddoor.bundle import ACTIONS, EVIDENCE, RESULT, SCENARIO, Bundle
from worlddoor.grading import grade
from worlddoor.grading.state import first_change
from worlddoor.running.agents import AGENT, AgentFacts
from worlddoor.running.cases import Case
from worlddoor.running.plan import RunContext, address_variables
from worlddoor.running.services import WorldError

_KEPT_OUTPUT = 64 * 1024
_SNAPSHOTS = ("state_before", "state_after")
_FACTS_OF_TRIAL = {"trial_id", "status", "started_at", "ended_at", "deadlines"}


def new_bundle(out: Path, name: str, first: int = 1) -> Bundle:
    """A folder of its own under `out`. Earlier bundles are evidence, and are never replaced."""
    stem = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("._-")[:80] or "trial"
    out.mkdir(parents=True, exist_ok=True)
    for number in count(first):
        with suppress(FileExistsError):
            (folder := out / f"{stem}-{number:03}").mkdir()
            break
    return Bundle(folder)


def ungraded(bundle: Bundle, name: str, code: NoticeCode, detail: str) -> Result:
    """The result of a trial that the harness could not play or record, and that so has no evidence."""
    result = grade(Facts(scenario=name, notices=[Notice(code=code, detail=detail)]), Scenario(), (), {})
    # On a full disk even this cannot be saved, and the run's summary is all that tells of the trial.
    with suppress(OSError):
        (bundle.folder / ACTIONS).touch()
        bundle.write(RESULT, result.model_dump(mode="json"))
    return result


def _with_cure(failure: object) -> str:
    """By its text, since this error often comes wrapped in another."""
    if os.strerror(errno.EMFILE) in str(failure):
        return f"{failure}. Lower --jobs, or raise the limit with `ulimit -n`."
    return str(failure)


def _document(result: Result) -> dict[str, Any]:
    """The snapshots are plain JSON already, and may be too large to copy."""
    return result.model_dump(mode="json", exclude={*_SNAPSHOTS}) | {key: getattr(result, key) for key in _SNAPSHOTS}


def _said(agent: AgentFacts) -> dict[str, Any]:
    return {"reply": agent.reply, "transcript": [message.model_dump() for message in agent.transcript]}


class Recording:
    def __init__(self, run: RunContext, case: Case, bundle: Bundle) -> None:
        door = self.door = run.door
        self.case, self.cancelled = case, run.cancelled
        self.scenario_document = door.redactor.value(case.scenario.document())
        self.facts: dict[str, Any] = {}
        """Fields of `Facts`, as they become known."""
        self.references: dict[str, Result] = {}
        """For each `state_like` check, the trial in which its calls were made."""
        self._bundle, self._redactor = bundle, run.redactor
        self._notices: list[Notice] = []
        self._clock_offset = timedelta()

    def set_clock(self, door_time: datetime, asked_at: datetime) -> None:
        """The door read its clock between `asked_at` and now. Take the least offset that fits: on one machine, none."""
        self._clock_offset = door_time - min(max(door_time, asked_at), datetime.now(UTC))

    def note(self, code: NoticeCode, detail: object) -> None:
        self._notices.append(Notice(code=code, detail=self._safe(_with_cure(detail))))

    def keep_state(self, fact: str, state: Any) -> None:
        try:
            self.facts[fact] = self._safe(state)
        except ValueError as error:
            raise WorldError(f"the snapshot is {error}") from error

    @contextmanager
    def noting_failures(self) -> Iterator[None]:
        """A failure of the harness inside this becomes a notice, and so never a pass or the agent's failure."""
        try:
            yield
        except WorldError as error:
            self.note(NoticeCode.WORLD_UNAVAILABLE, error)
        except EvidenceError as error:
            self.note(NoticeCode.EVIDENCE_INVALID, error)
        except (WorlddoorError, OSError) as error:
            self.note(NoticeCode.HARNESS_FAILED, error)

    def expectation(self, trial: Trial) -> Expectation:
        """From what the runner knows for itself. Only the trial's id is taken on the door's word."""
        return Expectation(
            stage="ready",
            trial_id=trial.trial_id,
            version=__version__,
            seal_digest=self.door.config.seal.digest,
            scenario_digest=digest(self.scenario_document),
            evaluation=self.facts.get("evaluation"),
        )

    def finish(
        self, trial: Trial | None, agent: AgentFacts, servers: Mapping[str, ProcessFacts], *, world_unreachable: bool
    ) -> Result:
        """Grade the ended trial, have the door sign the result, and write the bundle."""
        bundle = self._bundle
        bundle.write(SCENARIO, self.scenario_document)
        bundle.write_rows(())
        self.facts["check_files"] = {name: bundle.pin(source) for name, source in self.case.check_sources.items()}
        self._keep(agent, servers, world_unreachable)
        if trial:
            with self.noting_failures():
                bundle.write_rows(self.door.client.raw_actions(trial.trial_id))
        if (said := values.clean(_said(agent))) != {key: self.facts[key] for key in said}:
            pairs = zip(self._graded(trial).checks, self._graded(trial, **said).checks, strict=True)
            self.facts["obscured_checks"] = [kept.id for kept, true in pairs if kept.result != true.result]
        result, noted = self._graded(trial), len(self._notices)
        if trial and trial.ended_at:
            with self.noting_failures():
                self._sign(trial, result)
        if len(self._notices) > noted:
            result = self._graded(trial)
        bundle.write(RESULT, _document(result))
        return result

    def abandon(self, error: Exception) -> Result:
        """In place of `finish`, if that raised."""
        name, detail = self._safe([self.case.scenario.name, f"the trial could not be recorded: {_with_cure(error)}"])
        return ungraded(self._bundle, name, NoticeCode.HARNESS_FAILED, detail)

    def _keep(self, agent: AgentFacts, servers: Mapping[str, ProcessFacts], world_unreachable: bool) -> None:
        processes = {
            name: {
                **own.model_dump(),
                "stdout": "" if name == AGENT else own.stdout[:_KEPT_OUTPUT],
                "stderr_times": [moment + self._clock_offset for moment in own.stderr_times],
            }
            for name, own in {**agent.processes, **servers}.items()
        }
        self.facts |= self._safe({**_said(agent), "processes": processes})
        self.facts["cut_messages"] = agent.cut_messages
        self.facts["references"] = {
            id: Reference(
                trial_id=own.trial_id or "",
                state=own.state_after,
                start_differs_at=first_change(own.state_before, self.facts.get("state_before"), own.ignored_state),
            )
            for id, own in self.references.items()
        }
        # An agent can call its own functions unbound, and it is the one that reports how they ended.
        contract = self.door.config.seal.contract
        is_apart = not any(map(contract.is_python, contract.services))
        unreachable = world_unreachable and is_apart
        self.facts["boundaries"] = agent.boundaries.model_copy(update={"world_unreachable": unreachable})
        self.facts["enforcement"] = "isolated" if agent.boundaries.identity and is_apart else "cooperative"

    def _graded(self, trial: Trial | None, **otherwise: Any) -> Result:
        contract = self.door.config.seal.contract
        facts = Facts(
            scenario=self._safe(self.case.scenario.name),
            seal_digest=self.door.config.seal.digest,
            notices=[*self._notices, *(trial.notices if trial else ())],
            tools={
                name: ToolFacts(
                    method=tool.route.method,
                    effect=contract.effect(name),
                    route=tool.route.template,
                    service=tool.service,
                    success=self._safe(contract.tools[name].success),
                    idempotency_key=contract.tools[name].idempotency_key,
                    identity=contract.tools[name].identity,
                )
                for name, tool in contract.tools_by_name.items()
            },
            policy=[
                RuleFacts(id=r.id, mode=r.mode, summary=self._safe(r.summary()), most_calls=r.most_calls)
                for r in contract.rules
            ],
            callers=list(map(str, contract.callers)),
            address_variables=address_variables(contract),
            rewrite_urls=contract.rewrite_urls,
            refusals=contract.refusals,
            ignored_state=self._safe(contract.hooks.ignore),
            **(trial.model_dump(include=_FACTS_OF_TRIAL) if trial else {}),
            **self.facts | otherwise,
        )
        return grade(facts, self._bundle.scenario(), self._bundle.rows(), self.case.check_sources, self.cancelled)

    def _sign(self, trial: Trial, result: Result) -> None:
        document = canonical_parts(_document(result))
        try:
            packet = self.door.client.post_result(trial.trial_id, document)
        except WorlddoorError as error:
            raise EvidenceError(f"the door gave no evidence: {error}") from error
        self._bundle.write(EVIDENCE, packet)
        self.door.verifier.verify(packet, self.expectation(trial).final(self._bundle.raw_rows(), document))

    def _safe(self, value: Any) -> Any:
        return self._redactor.value(values.clean(value))
