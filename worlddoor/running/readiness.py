"""`worlddoor ready`: what a trial's rows say of the wiring, whatever the agent made of its task."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from door.callers import Caller, Role
from door.decision import Code
from door.outcomes import NoticeCode
from sealing.config.contract import AGENT_ENV, Contract
from sealing.formats.records import Row
from sealing.formats.results import Result, Verdict
from worlddoor.running.cases import Case
from worlddoor.running.plan import MCP_CONFIG

_MOST_UNMATCHED = 10


@dataclass(frozen=True, slots=True)
class Wiring:
    worker: str
    state: str  # Allowed, Blocked or Not enforced
    variable: str
    calls: int
    blocked: list[str]

    @property
    def use(self) -> str:
        if self.variable == AGENT_ENV:
            return "none: it is shared"
        return f"used, calls: {self.calls}" if self.calls else "not used"


def unhindered(case: Case) -> Case:
    """The same task with no deadline, faults or checks."""
    scenario = case.scenario.model_copy(update={"worker_budget_seconds": None, "faults": [], "checks": []})
    return replace(case, scenario=scenario, check_sources={})


class Readiness:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._calls: Counter[str | None] = Counter()
        self._blocked: dict[str | None, set[str]] = {}
        self._problems: dict[str, None] = {}
        self._crashes: dict[str, None] = {}
        self._unmatched: dict[str, None] = {}
        self._services: set[str | None] = set()
        self._held = self._strays = self._matched = False
        self.unsound = False
        """The harness failed, so nothing is proven."""

    def add(self, result: Result, rows: Iterable[Row]) -> None:
        for row in rows:
            self._calls[row.caller] += 1
            if row.caller and Caller.parse(row.caller).under_test:
                self._matched |= bool(row.agent_tool)
                self._services.add(row.service)
                if not row.agent_tool and not row.refusal_code and self._contract.tools:
                    self._unmatched[f"{row.method} {row.path}" + (f" of {row.service}" if row.service else "")] = None
            if row.refusal_code in (Code.NOT_PERMITTED, Code.CAPABILITY_FORBIDDEN) and row.worker_id:
                self._blocked.setdefault(row.caller, set()).add(row.agent_tool or f"{row.method} {row.path}")
            elif row.refusal_code and not row.actor_id:
                variable = self._contract.address_envs.get(row.worker_id or "", AGENT_ENV)
                refusal = f"{row.caller or 'a call'} was refused {row.refusal_code}: {row.refusal}"
                self._problems[f"{refusal}. Look at {variable}."] = None
        self._held |= result.verdict is Verdict.HELD
        self._strays |= any(notice.code == NoticeCode.UNATTRIBUTED_CALL for notice in result.notices)
        if result.verdict in (Verdict.INFRASTRUCTURE_FAILURE, Verdict.HELD, Verdict.CANCELLED):
            self.unsound = True
            self._problems[f"{result.verdict}: {result.reason}"] = None
        elif (agent := result.processes.get("agent")) and agent.failure:
            self._crashes[agent.failure] = None
        elif agent and agent.exit_code:
            self._crashes[f"the agent ended with status {agent.exit_code}: {agent.stderr.strip()[-300:]}"] = None

    def workers(self) -> Iterator[Wiring]:
        for id in self._contract.workers:
            caller, variable = str(Caller(Role.WORKER, id)), self._contract.address_envs.get(id)
            blocked = sorted(self._blocked.get(caller, ()))
            state = "Not enforced" if variable is None or self._held else "Blocked" if blocked else "Allowed"
            yield Wiring(id, state, variable or AGENT_ENV, self._calls[caller], blocked)

    def warnings(self) -> list[str]:
        unused = [wiring for wiring in self.workers() if not wiring.calls and wiring.variable != AGENT_ENV]
        silent = [f"{w.worker} made no call. If it should have, look at {w.variable}." for w in unused]
        unmatched = [f"{call} matches no tool. If it is a write, it leaves checks in doubt" for call in self._unmatched]
        for name in self._contract.services:
            if name not in self._services:
                silent.append(f"the service {name} got no call. If it should have, look at {self._address_of(name)}.")
        return [*self._crashes, *silent, *unmatched[:_MOST_UNMATCHED]]

    def problems(self) -> list[str]:
        silent = [wiring.variable for wiring in self.workers() if not wiring.calls and wiring.variable != AGENT_ENV]
        variables = ", ".join(dict.fromkeys([*silent, *(map(self._address_of, self._contract.services)), AGENT_ENV]))
        problems = list(self._problems)
        if self._strays:
            problems.append(
                f"a call was refused {Code.IDENTITY_CONFLICT}: it came on no one's channel, as when a client drops"
                f" the path of its base URL. Look at {variables}."
            )
        if not problems and not any(caller and Caller.parse(caller).under_test for caller in self._calls):
            problems.append(
                f"no call came through the door. Do the agent's tools take their base URL from {variables},"
                " or come from `bind_tools`?"
            )
        if self._unmatched and not self._matched:
            problems.append(
                f"no call matched a tool. Look at the contract's routes, and at what the agent adds to {AGENT_ENV}."
            )
        return problems

    def _address_of(self, service: str) -> str:
        if self._contract.is_python(service):
            return "worlddoor.bind_tools"
        usual = MCP_CONFIG if self._contract.is_mcp(service) else f"{AGENT_ENV}/{service}"
        return self._contract.service_envs.get(service, usual)
