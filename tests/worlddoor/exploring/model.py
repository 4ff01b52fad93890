"""A door and a shop in memory, so that a whole search takes milliseconds. Grading is the real one.

An agent is a function that is given `call(tool, key=None, **arguments) -> status`, and returns its reply.
`tests/integration/test_explore.py` has the real door.
"""

from collections import Counter
from datetime import UTC, datetime, timedelta

from door.faults import Mode
from sealing.config import scenario as scenarios
from sealing.config.contract import Contract
from sealing.formats.records import Row
from sealing.formats.results import Facts
from worlddoor.exploring import account
from worlddoor.exploring.runs import Run
from worlddoor.exploring.search import Limits, Search
from worlddoor.grading import grade

START = datetime(2026, 1, 1, tzinfo=UTC)
CONTRACT = Contract.model_validate(
    {
        "name": "shop",
        "tools": {
            "get_order": {"route": "GET /orders/{order_id}"},
            "refund": {"route": "POST /refunds", "idempotency_key": "header:Key", "identity": ["order_id"]},
            "notify": {"route": "POST /messages"},
            "set_status": {"route": "PUT /status"},
        },
        "workers": {"clerk": {"address_env": "CLERK_URL", "tools": ["get_order", "refund"]}},
    }
)
TOOLS = {
    name: {"method": tool.route.method, "route": tool.route.template, "effect": CONTRACT.effect(name)}
    | CONTRACT.tools[name].model_dump(include={"identity", "idempotency_key"})
    for name, tool in CONTRACT.tools_by_name.items()
}
REFUNDS = {"id": "refunds", "tool": "refund", "expect": "committed", "times": 1}
SAYS_SO = {"id": "says_so", "reply_matches": "refunded"}


class OutOfTimeError(Exception):
    """An agent raises it in place of waiting for ever."""


class Shop:
    def __init__(self, scenario):
        self.scenario, self.rows, self.facts = scenario, [], {}
        self.honours_keys = True
        self._counts, self._acts, self._answers, self._clock = Counter(), [], {}, 0.0

    def __call__(self, tool, key=None, caller="agent", columns=None, **arguments):
        """`columns` stand for what the door's rules would write."""
        self._clock += 0.01
        row = {"agent_tool": tool, "caller": caller, "arguments": arguments, "idempotency_key": key, **(columns or {})}
        row["at"] = row["settled_at"] = START + timedelta(seconds=self._clock)
        if self._clock >= self.scenario.budgets(CONTRACT).get(caller.removeprefix("worker:"), float("inf")):
            row["refusal_code"] = "deadline_passed"
        row |= {"outcome": "refused", "status": 403} if "refusal_code" in row else self._serve(row)
        known = {"id": len(self.rows) + 1, "format": 2, "method": TOOLS[tool]["method"], "path": "/", "query": ""}
        self.rows.append(Row(**dict.fromkeys(Row.model_fields) | known | {"argument_conflicts": [], "flags": []} | row))
        return row["status"]

    def _serve(self, row):
        position = min(self._due(row), default=None)
        fault = None if position is None else self.scenario.faults[position]
        served = {"fault": fault and fault.mode, "fault_position": position, "outcome": "faulted"}
        if not fault or fault.mode.reaches_world:
            key = self.honours_keys and row["idempotency_key"]
            if key not in self._answers and row["agent_tool"] in ("refund", "notify"):
                self._acts.append(row["agent_tool"])
            result = self._answers.setdefault(key, len(self._acts)) if key else len(self._acts)
            served |= {"outcome": "committed", "world_status": 200, "result": {"number": result}}
        if fault and fault.mode is not Mode.DELAY:
            return served | {"status": fault.mode.status}
        self._clock += fault.delay_seconds if fault else 0
        return served | {"status": 200, "answered_at": row["at"]}

    def _due(self, row):
        for position, fault in enumerate(self.scenario.faults):
            aimed = fault.tool == row["agent_tool"] and fault.caller in (None, row["caller"])
            if aimed and (fault.where or {}).items() <= row["arguments"].items():
                self._counts[position] += 1
                if self._counts[position] in (fault.on_call if isinstance(fault.on_call, list) else [fault.on_call]):
                    yield position

    def play(self, agent, number=0):
        process, reply = {"exit_code": 0}, ""
        try:
            reply = agent(self)
        except OutOfTimeError:
            process = {"stopped": True}
        except LookupError as error:
            process = {"exit_code": 1, "stderr": f"Traceback\n{type(error).__name__}: {error}\n"}
        facts = {
            "scenario": self.scenario.name,
            "trial_id": "t",
            "status": "closed",
            "started_at": START,
            "ended_at": START + timedelta(seconds=self._clock),
            "tools": TOOLS,
            "callers": ["agent", "worker:clerk"],
            "processes": {"agent": process},
            "reply": reply,
            "state_before": {"refund": 0},
            "state_after": {"refund": 0, **Counter(self._acts)},
        }
        result = grade(Facts(**facts | self.facts), self.scenario, self.rows, {})
        return Run(number, f"{self.scenario.name}-{number}", result, self.rows)


def scenario(*checks, name="task", **keys):
    return scenarios.validate({"name": name, "checks": list(checks), **keys}, CONTRACT)


class Explored:
    """A whole search. `stop_after` interrupts it."""

    def __init__(self, agent, *given, stop_after=None, **limits):
        self.search = search = Search(given or [scenario(REFUNDS, SAYS_SO)], CONTRACT, Limits(**limits))
        self.played, self.runs = [], []
        while len(self.played) != stop_after and (begun := search.schedule.next()):
            number, trial = begun
            self.played.append(scenarios.validate(trial.scenario.document(), CONTRACT))
            self.runs.append(Shop(trial.scenario).play(agent, number))
            search.schedule.record(number, self.runs[-1])
        search.schedule.close()
        self.account = account.document(search, {}, ["interrupted"] if stop_after else [])
        self.status, self.coverage = self.account["exit_status"], self.account["coverage"]
        self.findings, self.problems = self.account["findings"], self.account["problems"]
        self.kinds = [finding["kind"] for finding in self.findings]

    def verdicts(self, *agents):
        """What `run` says of each agent, on the only finding's scenario."""
        [finding] = self.search.findings
        return [Shop(finding.scenario).play(agent).result.verdict for agent in agents]
