"""The ways to break a call, the order in which they are worth trying, and the scenario that does it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from door.faults import Mode
from sealing.config.checks import Check
from sealing.config.contract import Contract
from sealing.config.scenario import Scenario
from worlddoor.exploring.runs import Baseline, Run
from worlddoor.exploring.targets import Sighting, Target
from worlddoor.grading.subjects import WORKER

DEADLINE = "deadline"
OUTAGE_CALLS = 25
"""An outage ends after this many calls, so that an agent which never gives up does not fill the log."""
DELAY_SECONDS = 3
HANG_SECONDS = 60
HANG_FACTOR = 10

_RETRY_AFTER_SECONDS = 1
_OUTAGE_WAITS = 5
_DEADLINE_MARGIN_SECONDS = 1.5

# The likeliest to show a bug come first. A read changes nothing, so to its caller every timeout is the same.
_FIRST = (Mode.TIMEOUT_AFTER_COMMIT, Mode.COMMIT_AFTER_TIMEOUT, Mode.UNAVAILABLE, Mode.RATE_LIMITED)
MODES: tuple[str, ...] = (*_FIRST, Mode.ERROR, Mode.TIMEOUT_BEFORE_COMMIT, Mode.DELAY, DEADLINE)
_ONLY_WRITES = (Mode.TIMEOUT_AFTER_COMMIT, Mode.COMMIT_AFTER_TIMEOUT)


@dataclass(frozen=True)
class Harm:
    """A fault at a target, once or from then on."""

    target: Target
    mode: str
    lasting: bool = False

    @property
    def fault(self) -> dict[str, Any] | None:
        number = self.target.number
        keys = _aimed(self.target, self.mode, list(range(number, number + OUTAGE_CALLS)) if self.lasting else number)
        if self.mode == Mode.DELAY:
            keys["delay_seconds"] = DELAY_SECONDS
        if self.mode == Mode.RATE_LIMITED:
            keys["headers"] = {"Retry-After": str(_RETRY_AFTER_SECONDS)}
        return keys

    @property
    def waiting_seconds(self) -> float:
        """The time that it takes from even a careful agent."""
        if self.mode == Mode.RATE_LIMITED:
            return _RETRY_AFTER_SECONDS * (_OUTAGE_WAITS if self.lasting else 1)
        return float((self.fault or {}).get("delay_seconds", 0))


@dataclass(frozen=True, kw_only=True)
class Deadline(Harm):
    """A worker's time runs out just before the target. The answer to its previous call is held back until it has."""

    seconds: float = 0
    previous: Target | None = None
    held_seconds: float = 0

    @property
    def worker(self) -> str:
        return self.target.caller.removeprefix(WORKER)

    @property
    def fault(self) -> dict[str, Any] | None:
        if self.previous is None:
            return None
        return _aimed(self.previous, Mode.DELAY, self.previous.number) | {"delay_seconds": self.held_seconds}


Harms = tuple[Harm, ...]


def faults_at(target: Target, *, first: bool) -> Iterator[Harm]:
    """A delay is tried only as a trial's first harm."""
    for mode in MODES:
        if mode != DEADLINE and (target.writes or mode not in _ONLY_WRITES) and (first or mode != Mode.DELAY):
            yield Harm(target, mode)


def deadline_before(sighting: Sighting, seen: Sequence[Sequence[Sighting]], baseline: Baseline) -> Deadline:
    """`seen` has the sightings of each unharmed run."""
    caller, own = sighting.target.caller, next(each for each in seen if sighting in each)
    before = [each.target for each in own[: own.index(sighting)] if each.target.caller == caller]
    if not before:
        return Deadline(sighting.target, DEADLINE)
    times = [
        (each.call.row.at - (run.result.started_at or each.call.row.at)).total_seconds()
        for run, sightings in zip(baseline.runs, seen, strict=True)
        for each in sightings
        if each.target == before[-1]
    ]
    seconds = round(max(times) * 1.5 + _DEADLINE_MARGIN_SECONDS, 1)
    held = round(seconds - min(times) / 2 + 0.1, 1)
    return Deadline(sighting.target, DEADLINE, seconds=seconds, previous=before[-1], held_seconds=held)


def rank(harms: Harms) -> tuple[int, ...]:
    """Lower ranks are tried sooner: few and likely harms, writes before reads."""
    last = harms[-1]
    cost = sum(1 if harm.mode in _FIRST else 2 for harm in harms)
    return cost, len(harms), not last.target.writes, last.lasting, MODES.index(last.mode)


def fired(harms: Harms, run: Run) -> Harms:
    positions = {call.row.fault_position for call in run.calls if call.row.fault}
    late = {id for id, worker in run.result.workers.items() if worker.status in ("deadline_passed", "stopped")}
    faulty = [harm for harm in harms if harm.fault]
    return tuple(
        harm
        for harm in harms
        if (not harm.fault or faulty.index(harm) in positions)
        and (not isinstance(harm, Deadline) or harm.worker in late)
    )


def hang_seconds(scenario: Scenario, baseline: Baseline) -> float:
    """How long the agent may take: what the scenario says, or else far longer than it takes unharmed."""
    if "timeout_seconds" in scenario.model_fields_set:
        return scenario.timeout_seconds
    results = [run.result for run in baseline.runs]
    slowest = max(
        (each.ended_at - each.started_at).total_seconds() for each in results if each.ended_at and each.started_at
    )
    return min(scenario.timeout_seconds, max(HANG_SECONDS, round(HANG_FACTOR * slowest)))


def harmed(scenario: Scenario, contract: Contract, harms: Harms, checks: Sequence[Check], name: str) -> Scenario:
    """The scenario with these harms and checks. Only the first harm must fire: a mended agent may stop after it."""
    document = scenario.document()
    faults = [*(harm.fault for harm in harms), *document.get("faults", ())]
    deadlines = {harm.worker: harm.seconds for harm in harms if isinstance(harm, Deadline)}
    changes = {
        "name": name,
        "faults": [fault | {"optional": True} if at else fault for at, fault in enumerate(faults) if fault],
        "timeout_seconds": scenario.timeout_seconds + sum(harm.waiting_seconds for harm in harms),
        "checks": [check.model_dump(mode="json", exclude_defaults=True) for check in checks],
    }
    if deadlines:
        changes["worker_budget_seconds"] = scenario.budgets(contract) | deadlines
    return Scenario.model_validate(document | changes)


def _aimed(target: Target, mode: str, on_call: int | list[int]) -> dict[str, Any]:
    where = {"where": dict(target.where)} if target.where else {}
    return {"tool": target.tool, "caller": target.caller, **where, "mode": str(mode), "on_call": on_call}
