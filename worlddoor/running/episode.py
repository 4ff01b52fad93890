"""One trial at the door, from its new world to its signed bundle. Whoever runs the agent does so in between."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from door import __version__, values
from door.outcomes import NoticeCode, Status
from sealing.attempts import Authority
from sealing.canonical import digest
from sealing.contract import AGENT_ENV
from sealing.errors import EvidenceError, WorlddoorError
from sealing.evidence import Expectation
from sealing.records import Notice, Trial, World
from sealing.results import Facts, Result, ToolFacts
from sealing.scenario import Scenario
from worlddoor.bundle import EVIDENCE, RESULT, SCENARIO, Bundle
from worlddoor.grading import grade
from worlddoor.running import ports
from worlddoor.running.cases import Case
from worlddoor.running.door import Door
from worlddoor.running.hooks import Hooks, WorldError

# An attempt outlives its trial's timeout by this much, so that its evidence is issued before it expires.
_ATTEMPT_MARGIN_SECONDS = 600
_NOWHERE = "unix:///nonexistent"


def new_bundle(out: Path, name: str, first: int = 1) -> Bundle:
    """A folder of its own under `out`. Earlier bundles are evidence, and are never replaced."""
    stem = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("._-")[:80] or "trial"
    out.mkdir(parents=True, exist_ok=True)
    for number in count(first):
        with suppress(FileExistsError):
            (folder := out / f"{stem}-{number:03}").mkdir()
            break
    return Bundle(folder)


def unplayed(out: Path, name: str, code: NoticeCode, detail: str) -> tuple[Bundle, Result]:
    """The bundle of a trial that never reached a door, and so has no evidence."""
    bundle = new_bundle(out, name)
    result = grade(Facts(scenario=name, notices=[Notice(code=code, detail=detail)]), Scenario(), (), {})
    bundle.write_rows(())
    bundle.write(RESULT, result.model_dump(mode="json"))
    return bundle, result


class Episode:
    def __init__(
        self, door: Door, case: Case, bundle: Bundle, world_headers: Mapping[str, str], cancelled: threading.Event
    ) -> None:
        self._cancelled = cancelled
        self._door, self._client, self._case, self._bundle = door, door.client, case, bundle
        self._contract, self._headers = door.terms.seal.contract, world_headers
        self._redactor = door.redactor.plus(world_headers.values())
        self._document = door.redactor.value(case.scenario.document())
        self._url: str | None = None
        self._world: World | None = None
        self._hooks: Hooks | None = None
        self._trial: Trial | None = None
        self._in_time_until = 0.0
        self._notices: list[Notice] = []
        self._facts: dict[str, Any] = {}

    def note(self, code: NoticeCode, detail: object) -> None:
        self._notices.append(Notice(code=code, detail=self._safe(str(detail))))

    @contextmanager
    def noting(self) -> Iterator[None]:
        """A failure of the harness inside this becomes a notice, and so never a pass or the agent's failure."""
        try:
            yield
        except WorldError as error:
            self.note(NoticeCode.WORLD_UNAVAILABLE, error)
        except EvidenceError as error:
            self.note(NoticeCode.EVIDENCE_INVALID, error)
        except (WorlddoorError, OSError) as error:
            self.note(NoticeCode.HARNESS_FAILED, error)

    def create_world(self, url: str | None, *, reset: bool, shared: bool) -> World:
        """`shared`: other trials have used the same server."""
        if url and not ports.listens(url):
            raise WorldError(f"nothing listens at {url}")
        self._url = url
        self._world = self._client.create_world(Authority.new_room(), url, headers=self._headers)
        self._hooks = Hooks(self._client, self._contract, self._world.name, self._cancelled)
        if shared:
            self._facts["earlier_writes"] = self._hooks.wait_for_earlier_writes()
        if reset:
            self._hooks.call("reset")
        self._facts["state_before"] = self._hooks.call("snapshot")
        return self._world

    def start(self) -> Trial | None:
        """Start the trial's clock. None if the trial is held, so that the agent must not run."""
        assert self._world
        authority, manifest = self._door.authority, self._door.terms.manifest
        lifetime = self._case.scenario.timeout_seconds + _ATTEMPT_MARGIN_SECONDS
        attempt = authority.prepare(self._world.name, lifetime_seconds=lifetime) if authority else None
        self._in_time_until = time.monotonic() + self._case.scenario.timeout_seconds
        trial = self._trial = self._client.start_trial(self._world.name, self._document)
        if trial.status is Status.HELD:
            return None
        if authority and attempt and manifest:
            ready = self._client.admit(trial.trial_id, authority.sign(attempt, trial))
            self._facts["evaluation"] = authority.expect(attempt, trial, manifest.summary()).evaluation
            self._door.verifier.verify(ready, self._expectation(trial))
        return trial

    def stop_clock(self, agent_ended_at: float) -> None:
        """From here on the time is the harness's, and must not make the trial expire."""
        assert self._trial
        with self.noting():
            self._trial = self._client.stop_clock(self._trial.trial_id)
            if self._trial.status is Status.EXPIRED and agent_ended_at < self._in_time_until:
                raise WorlddoorError("the agent ended in time, but the runner told the door too late")

    def last_look(self) -> None:
        """Once the agent has ended. A world that died under it may be why it failed, so that is the harness's fault."""
        assert self._hooks
        assert self._trial
        with self.noting():
            if self._url and not ports.listens(self._url):
                raise WorldError(f"the world died: nothing listens at {self._url} any more")
            self._hooks.wait_for_writes_of(self._trial.trial_id)
            self._facts["state_after"] = self._hooks.call("snapshot")

    def end(self, *, cancelled: bool) -> None:
        with self.noting():
            if self._trial is None:
                # Even a trial that could not start gets a record at the door, so that its result is signed.
                nowhere = None if self._door.terms.manifest else _NOWHERE
                self._world = self._world or self._client.create_world(Authority.new_room(), nowhere)
                self._trial = self._client.start_trial(self._world.name, self._document)
            ending = self._client.cancel_trial if cancelled else self._client.close_trial
            self._trial = ending(self._trial.trial_id)

    def finish(self, **seen: Any) -> Result:
        """Grade the ended trial and write its bundle. `seen` is what the runner saw: fields of `Facts`, as JSON."""
        bundle, trial = self._bundle, self._trial
        bundle.write(SCENARIO, self._document)
        bundle.write_rows(())
        self._facts["check_files"] = {name: bundle.pin(source) for name, source in self._case.check_sources.items()}
        self._facts |= self._safe(seen)
        if trial:
            with self.noting():
                bundle.write_rows(self._client.raw_actions(trial.trial_id))
        if (reply := values.clean(seen.get("reply"))) != self._facts.get("reply"):
            pairs = zip(self._graded().checks, self._graded(reply=reply).checks, strict=True)
            self._facts["obscured_checks"] = [kept.id for kept, true in pairs if kept.result != true.result]
        result = self._graded()
        if trial and trial.ended_at:
            noted = len(self._notices)
            with self.noting():
                self._sign(trial, result)
            if len(self._notices) > noted:
                result = self._graded()
        bundle.write(RESULT, result.model_dump(mode="json"))
        if self._world:
            with suppress(WorlddoorError):
                self._client.delete_world(self._world.name)
        return result

    def _graded(self, **otherwise: Any) -> Result:
        contract, trial = self._contract, self._trial
        of_trial = (
            trial.model_dump(include={"trial_id", "status", "started_at", "ended_at", "deadlines"}) if trial else {}
        )
        facts = Facts(
            scenario=self._safe(self._case.scenario.name),
            seal_digest=self._door.terms.seal.digest,
            notices=[*self._notices, *(trial.notices if trial else ())],
            tools={
                name: ToolFacts(
                    method=tool.route.method,
                    effect=contract.effect(name),
                    route=tool.route.template,
                    success=self._safe(contract.tools[name].success),
                )
                for name, tool in contract.tools_by_name.items()
            },
            callers=list(map(str, contract.callers)),
            address_variables=[AGENT_ENV, *contract.address_envs.values()],
            rewrite_urls=contract.rewrite_urls,
            ignored_state=self._safe(contract.hooks.ignore),
            **of_trial,
            **self._facts | otherwise,
        )
        return grade(facts, self._bundle.scenario(), self._bundle.rows(), self._case.check_sources, self._cancelled)

    def _sign(self, trial: Trial, result: Result) -> None:
        document = result.model_dump(mode="json")
        try:
            packet = self._client.post_result(trial.trial_id, document)
        except WorlddoorError as error:
            raise EvidenceError(f"the door gave no evidence: {error}") from error
        self._bundle.write(EVIDENCE, packet)
        self._door.verifier.verify(packet, self._expectation(trial).final(self._bundle.raw_rows(), document))

    def _expectation(self, trial: Trial) -> Expectation:
        """From what the runner knows for itself. Only the trial's id is taken on the door's word."""
        return Expectation(
            stage="ready",
            trial_id=trial.trial_id,
            version=__version__,
            seal_digest=self._door.terms.seal.digest,
            scenario_digest=digest(self._document),
            evaluation=self._facts.get("evaluation"),
        )

    def _safe(self, value: Any) -> Any:
        return self._redactor.value(values.clean(value))
