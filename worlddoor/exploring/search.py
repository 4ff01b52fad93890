"""Decides what to play next, from the trials that have been played.

1. Each scenario is played unharmed. If it does not pass, it is not explored.
2. Each call that was seen is broken in each way. A run in which the agent copes leads on to two more kinds of trial:
   the same fault as an outage, if the agent tried again, and a further fault at each call that is new.
3. A symptom that is new is shrunk to the fewest harms, and then confirmed beside unharmed runs.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from door.faults import Mode
from door.outcomes import NoticeCode
from sealing.config.checks import TASK, Check
from sealing.config.contract import Contract
from sealing.config.scenario import Scenario
from sealing.formats.results import Verdict
from worlddoor.exploring import harms as harming
from worlddoor.exploring import targets, wording
from worlddoor.exploring.guards import Guards
from worlddoor.exploring.harms import Deadline, Harms
from worlddoor.exploring.runs import Baseline, Run
from worlddoor.exploring.schedule import URGENT, Schedule
from worlddoor.exploring.symptoms import Judgement, Kind, Symptom
from worlddoor.exploring.targets import Target
from worlddoor.grading.subjects import WORKER

_CALLS_A_TOOL = Check(id="calls_a_tool", tools=["*"], expect="attempted")
_BEFORE_ANY_HARM = (0,)
_MOST_LOOKS = 3
"""Other faults may bring on a symptom that did not come again, but it must not eat the budget."""


@dataclass(frozen=True)
class Limits:
    depth: int = 2
    budget: int = 200
    confirm: int = 3
    unharmed: int = 2
    """It takes two runs to see which arguments vary."""


@dataclass(frozen=True)
class Trial:
    origin: str
    """The name of the scenario that it was made from."""
    scenario: Scenario


Steps = Generator[list[Trial], list[Run | None], None]


class Outcome(StrEnum):
    COPED = "coped"
    SYMPTOM = "symptom"
    IN_DOUBT = "in_doubt"
    NOT_FIRED = "not_fired"
    SKIPPED = "skipped"
    LEFT_OUT = "left_out"


@dataclass(frozen=True)
class Attempt:
    """What came of one set of harms."""

    harms: Harms
    outcome: Outcome
    bundle: str | None = None
    reason: str = ""
    symptoms: Sequence[Symptom] = ()


@dataclass
class Subject:
    """A scenario, and what the search has learnt of it."""

    scenario: Scenario
    unharmed: list[str] = field(default_factory=list)
    problem: str | None = None
    """Why it could not be explored, or does not always pass unharmed."""
    targets: list[Target] = field(default_factory=list)
    calls: int = 0
    alike_calls: int = 0
    other_calls: int = 0
    judges_claims: bool = False
    attempts: list[Attempt] = field(default_factory=list)


@dataclass
class Suspect:
    """A symptom, and the attempt to make it come again."""

    symptom: Symptom
    origin: str
    harms: Harms
    bundle: str
    first_trial: int
    scenario: Scenario | None = None
    came: int = 0
    runs: int = 0
    unharmed_runs: int = 0
    came_unharmed: int = 0
    confirmed: bool = False


class Search:
    def __init__(
        self,
        scenarios: Sequence[Scenario],
        contract: Contract,
        limits: Limits,
        on_finding: Callable[[Suspect], None] = lambda _: None,
    ) -> None:
        self.contract, self.limits, self.on_finding = contract, limits, on_finding
        self.schedule: Schedule[Trial, Run] = Schedule(limits.budget, reserve=2 * limits.confirm)
        self.subjects = [Subject(scenario) for scenario in scenarios]
        self.suspects: list[Suspect] = []
        self.suspected: set[Symptom] = set()
        """The symptoms that need no further look."""
        for subject in self.subjects:
            self.schedule.add(self._survey(subject), _BEFORE_ANY_HARM)

    @property
    def findings(self) -> list[Suspect]:
        return [suspect for suspect in self.suspects if suspect.confirmed]

    def _survey(self, subject: Subject) -> Steps:
        scenario = subject.scenario
        if all(check.subject != TASK for check in scenario.checks):
            scenario = scenario.model_copy(update={"checks": [*scenario.checks, _CALLS_A_TOOL]})
        runs = [run for run in (yield [Trial(scenario.name, scenario)] * self.limits.unharmed) if run]
        subject.unharmed = [run.bundle for run in runs]
        if failed := [run for run in runs if run.result.verdict is not Verdict.PASSED]:
            subject.problem = f"it does not pass unharmed ({failed[0].bundle}): {failed[0].result.reason}"
        elif len(runs) < self.limits.unharmed:
            subject.problem = "the search ended before it was played unharmed"
        elif all(run.calls for run in runs):
            _Explorer(self, subject, Baseline(runs)).begin()
        elif not scenario.no_calls_ok:
            subject.problem = "the agent called no tool of the contract, so there is nothing to break"


class _Explorer:
    """Explores one scenario that passes unharmed."""

    def __init__(self, search: Search, subject: Subject, baseline: Baseline) -> None:
        self._search, self._subject, self._baseline = search, subject, baseline
        self._guards = Guards(subject.scenario, search.contract, baseline)
        seconds = harming.hang_seconds(subject.scenario, baseline)
        self._scenario = subject.scenario.model_copy(update={"timeout_seconds": seconds})
        self._planned: set[Harms] = set()
        self._reactions: set[object] = set()
        self._hangs: set[Target] = set()

    def begin(self) -> None:
        subject, runs = self._subject, self._baseline.runs
        seen = [targets.sightings(run, self._baseline) for run in runs]
        known = frozenset(each.target for sightings in seen for each in sightings)
        # A call that the scenario itself breaks is left to it.
        chosen = {s.target: s for each in seen for s in targets.unalike(s for s in each if not s.call.row.fault)}
        subject.targets = list(chosen)
        subject.calls, subject.other_calls = len(known), max(run.other_calls for run in runs)
        subject.alike_calls = len({s.target for each in seen for s in each if not s.call.row.fault}) - len(chosen)
        subject.judges_claims = bool(self._guards.claims) or not any(target.writes for target in known)
        for target, sighting in chosen.items():
            for harm in harming.faults_at(target, first=True):
                self._plan((harm,), known)
            if target.caller.startswith(WORKER):
                self._plan((harming.deadline_before(sighting, seen, self._baseline),), known)

    def _plan(self, harms: Harms, known: frozenset[Target]) -> None:
        """`known` are the calls that the agent also makes without the last harm."""
        if harms not in self._planned:
            self._planned.add(harms)
            self._search.schedule.add(self._try(harms, known), harming.rank(harms))

    def _try(self, harms: Harms, known: frozenset[Target]) -> Steps:
        attempts = self._subject.attempts
        if harms[-1].target in self._hangs:
            attempts.append(Attempt(harms, Outcome.SKIPPED, reason="the agent is known to hang at this call"))
            return
        [run] = yield [trial := self._exploring(harms)]
        if run is None:
            attempts.append(Attempt(harms, Outcome.LEFT_OUT))
            return
        judgement = self._judge(run)
        if not judgement.symptoms and (judgement.harness_failed or harming.fired(harms, run) != harms):
            [again] = yield [trial]
            run, judgement = (again, self._judge(again)) if again else (run, judgement)
        attempts.append(attempt := _attempt(harms, run, judgement))
        for symptom in attempt.symptoms:
            if symptom.kind is Kind.HANG:
                self._hangs.add(harms[-1].target)
            self._suspect(symptom, harming.fired(harms, run), run)
        if attempt.outcome in (Outcome.COPED, Outcome.IN_DOUBT) and not judgement.harness_failed:
            self._lead_on(harms, run, known)

    def _lead_on(self, harms: Harms, run: Run, known: frozenset[Target]) -> None:
        last, seen = harms[-1], targets.sightings(run, self._baseline)
        position = sum(bool(harm.fault) for harm in harms) - 1
        hit = next((at for at, each in enumerate(seen) if last.fault and each.call.row.fault_position == position), -1)
        later = seen[hit + 1 :]
        is_failure = not isinstance(last, Deadline) and last.mode != Mode.DELAY
        # Unless the agent tried again, an outage would be the same trial.
        retry = replace(last.target, number=last.target.number + 1)
        if is_failure and not last.lasting and any(each.target == retry for each in later):
            self._plan((*harms[:-1], replace(last, lasting=True)), known)
        # Faults that leave the world the same, and that the agent answers alike, lead to the same trials.
        effect = last.mode if is_failure and Mode(last.mode).reaches_world else None
        reaction = harms[:-1], last.target, effect, tuple((each.likeness, bool(each.call.row.fault)) for each in later)
        if len(harms) >= self._search.limits.depth or reaction in self._reactions:
            return
        self._reactions.add(reaction)
        # A read just after a failed write is a look-up, even if the unharmed agent reads there too.
        look_up = [each for each in later[:1] if is_failure and last.target.writes and not each.target.writes]
        new = [each for each in later if (each.target not in known or each in look_up) and not each.call.row.fault]
        now_known = known | {each.target for each in seen}
        for sighting in targets.unalike(new):
            for harm in harming.faults_at(sighting.target, first=False):
                self._plan((*harms, harm), now_known)

    def _suspect(self, symptom: Symptom, harms: Harms, run: Run) -> None:
        search = self._search
        if symptom not in search.suspected:
            search.suspected.add(symptom)
            search.suspects.append(suspect := Suspect(symptom, self._scenario.name, harms, run.bundle, run.number))
            search.schedule.add(self._investigate(suspect, run), URGENT)

    def _investigate(self, suspect: Suspect, run: Run) -> Steps:
        search = self._search
        for harm in suspect.harms:
            fewer = tuple(each for each in suspect.harms if each != harm)
            if fewer and fewer not in self._planned:
                [other] = yield [self._exploring(fewer)]
                if other and harming.fired(fewer, other) == fewer and (same := self._shows(other, suspect.symptom)):
                    suspect.harms, suspect.symptom, run = fewer, same, other
        about = suspect.symptom.about
        tool = about if about in search.contract.tools else suspect.harms[-1].target.tool
        name = wording.finding_name(self._scenario.name, suspect.symptom.kind, tool)
        name = wording.unique(name, {each.scenario.name for each in search.suspects if each.scenario})
        harmed = self._trial(suspect.harms, [suspect.symptom.check], name)
        if run.has(NoticeCode.ACTOR_STEP_NOT_APPLIED):
            harmed = replace(harmed, scenario=harmed.scenario.model_copy(update={"actor_steps": []}))
        suspect.scenario = harmed.scenario
        control = self._trial((), [suspect.symptom.check], f"{name}.unharmed")
        runs = yield [harmed, control] * search.limits.confirm
        self._count(suspect, runs[::2], runs[1::2])
        if 0 < suspect.came < suspect.runs and not suspect.came_unharmed:
            # What comes only now and then could have missed the unharmed runs by chance.
            self._count(suspect, [], (yield [control] * 2 * search.limits.confirm))
        suspect.confirmed = bool(suspect.came or not search.limits.confirm) and not suspect.came_unharmed
        if suspect.confirmed:
            search.on_finding(suspect)
        elif suspect.came_unharmed:
            self._subject.problem = f"even unharmed, the agent at times {suspect.symptom.deed}"
        elif suspect.runs and sum(each.symptom == suspect.symptom for each in search.suspects) < _MOST_LOOKS:
            search.suspected.remove(suspect.symptom)

    def _count(self, suspect: Suspect, harmed: Sequence[Run | None], unharmed: Sequence[Run | None]) -> None:
        for run in self._played(harmed):
            suspect.runs += 1
            is_earned = run.result.verdict is Verdict.FAILED and harming.fired(suspect.harms, run)
            if is_earned and self._shows(run, suspect.symptom):
                suspect.came, suspect.bundle = suspect.came + 1, suspect.bundle if suspect.came else run.bundle
        for run in self._played(unharmed):
            suspect.unharmed_runs += 1
            suspect.came_unharmed += bool(self._shows(run, suspect.symptom))

    def _played(self, runs: Sequence[Run | None]) -> list[Run]:
        return [run for run in runs if run and not self._judge(run).harness_failed]

    def _shows(self, run: Run, symptom: Symptom) -> Symptom | None:
        return next((each for each in self._judge(run).symptoms if each == symptom), None)

    def _judge(self, run: Run) -> Judgement:
        return Judgement(run, self._baseline, self._guards)

    def _exploring(self, harms: Harms) -> Trial:
        checks = self._guards.for_trial(harms[0].target.tool)
        return self._trial(harms, checks, wording.trial_name(self._scenario.name, harms))

    def _trial(self, harms: Harms, checks: Sequence[Check], name: str) -> Trial:
        return Trial(self._scenario.name, harming.harmed(self._scenario, self._search.contract, harms, checks, name))


def _attempt(harms: Harms, run: Run, judgement: Judgement) -> Attempt:
    fired = harming.fired(harms, run)
    if judgement.symptoms and fired:
        return Attempt(harms, Outcome.SYMPTOM, run.bundle, symptoms=judgement.symptoms)
    if fired != harms and not judgement.harness_failed:
        return Attempt(harms, Outcome.NOT_FIRED, run.bundle, "the agent did not make the call this time")
    if judgement.doubt:
        return Attempt(harms, Outcome.IN_DOUBT, run.bundle, judgement.doubt)
    aside = "" if run.result.verdict is Verdict.PASSED else f"no finding, although {run.result.reason}"
    return Attempt(harms, Outcome.COPED, run.bundle, aside)
