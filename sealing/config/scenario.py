"""The scenario: when workers must stop, what goes wrong and what to check. It grants nothing."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from door import values
from door.faults import Faults
from door.outcomes import NoticeCode
from sealing.config import documents
from sealing.config.checks import TASK, Check, check_problems, unknown_arguments
from sealing.config.contract import Contract, caller_problems
from sealing.config.documents import MANY, ONE, ONE_OR_MANY, Document, Json, Problem
from sealing.config.faults import ActorStep, FaultEntry, StubEntry, fault_problems, step_problems, stub_problems
from sealing.errors import InputError

YEAR_SECONDS = 365 * 24 * 3600
USUAL_TURNS, MOST_TURNS = 20, 1000
# A simulated user gets `input` in a variable, and Linux allows one 128 KiB.
_OPENING_CHARACTERS = 30_000

Seconds = Annotated[float, Field(ge=0, le=YEAR_SECONDS)]


class Scenario(Document):
    """One situation to put an agent in, and what to check of it."""

    name: Annotated[str, Field(min_length=1, max_length=200)] = "unnamed"
    tags: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field(default=[])
    """For `--tag` to select by."""
    input: str = ""
    """Goes to the agent's standard input. With `user_command`, it is the user's first message."""
    turns: Annotated[list[str], Field(min_length=1, max_length=MOST_TURNS)] = Field(default=[])
    """In place of `input`: the user's messages in a conversation."""
    user_command: Annotated[str, Field(pattern=r"\S")] | None = None
    """A simulated user, who reads the agent's answers and writes the next message. Runs in the scenario's folder."""
    max_turns: Annotated[int, Field(ge=1, le=MOST_TURNS)] | None = None
    """The most messages that a simulated user may send, the first included. By default 20."""
    worker_budget_seconds: (
        Annotated[Annotated[Seconds, ONE] | Annotated[dict[str, Seconds], MANY], ONE_OR_MANY] | None
    ) = None
    """The worker-action deadline, from the trial's start: one number for all separate workers, or one for each."""
    timeout_seconds: Annotated[Seconds, Field(gt=0)] = 300
    no_calls_ok: bool = False
    """Set this if it is correct for the agent to call no tool."""
    faults: Annotated[list[FaultEntry], Field(max_length=1000)] = Field(default=[])
    fixture: Json = None
    """The data to start from: the reset hook's JSON body, or its command's standard input."""
    stubs: Annotated[list[StubEntry], Field(max_length=1000)] = Field(default=[])
    actor_steps: Annotated[list[ActorStep], Field(max_length=1000)] = Field(default=[])
    checks: Annotated[list[Check], Field(max_length=1000)] = Field(default=[])

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.user_command)

    @property
    def most_turns(self) -> int:
        return (self.max_turns or USUAL_TURNS) if self.user_command else len(self.turns) or 1

    def document(self) -> dict[str, Any]:
        """What is stored and digested. Defaults are left out, so that a new key changes no digest."""
        document: dict[str, Any] = values.clean(self.model_dump(mode="json", exclude_defaults=True))
        return document

    def budgets(self, contract: Contract) -> dict[str, float]:
        budget = self.worker_budget_seconds
        if budget is None:
            return {}
        return budget if isinstance(budget, dict) else dict.fromkeys(contract.address_envs, budget)

    def fault_rules(self, contract: Contract) -> Faults:
        return Faults(entry.fault(contract) for entry in self.faults)

    def warnings(self, contract: Contract) -> list[tuple[NoticeCode, str]]:
        """Checks that are valid, but probably not what was meant."""
        return [
            *((NoticeCode.CHECK_NEEDS_LATE_WORKER, text) for text in _late_checks(self, contract)),
            *(
                (NoticeCode.CHECK_ARGUMENT_UNKNOWN, text)
                for c in self.checks
                for text in unknown_arguments(c, contract)
            ),
        ]


def _late_checks(scenario: Scenario, contract: Contract) -> Iterator[str]:
    """Warn of a task check that needs a tool, if every worker that may call the tool has a deadline."""
    limited = scenario.budgets(contract).keys()
    for check in scenario.checks:
        if check.subject != TASK or check.expect != "committed" or check.times == 0 or check.at_most is not None:
            continue
        able = {c.worker_id for c in contract.callers if c.worker_id and check.tool in contract.allowed_to(c)}
        if able and able <= limited:
            yield (
                f"the task check {check.id} needs {check.tool} from {', '.join(sorted(able))}, whose deadline may"
                " refuse it. Check what the coordinator says instead."
            )


def read(path: Path) -> dict[str, Any]:
    """A scenario's keys, not yet checked. One with no name takes its file's."""
    if not isinstance(data := documents.read(path), dict):
        raise InputError(f"{path}: should be a table of keys and values")
    return {"name": path.stem, **data}


def validate(data: Any, contract: Contract, source: object = "scenario") -> Scenario:
    return documents.validate(Scenario, data, source, lambda scenario: _problems(scenario, contract))


def _problems(scenario: Scenario, contract: Contract) -> Iterator[Problem]:
    yield from _conversation_problems(scenario)
    budget = scenario.worker_budget_seconds
    if isinstance(budget, dict):
        for id in budget:
            yield from caller_problems(contract, f"worker_budget_seconds.{id}", f"worker:{id}", workers_only=True)
    elif budget is not None and not contract.address_envs:
        yield "worker_budget_seconds", "the contract has no separate worker that a deadline could apply to"
    for position, fault in enumerate(scenario.faults):
        yield from fault_problems(contract, f"faults[{position}]", fault)
    for position, stub in enumerate(scenario.stubs):
        yield from stub_problems(contract, f"stubs[{position}]", stub)
    for position, step in enumerate(scenario.actor_steps):
        yield from step_problems(contract, f"actor_steps[{position}]", step)
    for position, check in enumerate(scenario.checks):
        yield from check_problems(contract, f"checks[{position}]", check)
    for id, count in Counter(check.id for check in scenario.checks).items():
        if count > 1:
            yield "checks", f'{count} checks have the id "{id}"'


def _conversation_problems(scenario: Scenario) -> Iterator[Problem]:
    if scenario.turns and scenario.user_command:
        yield "turns", "give a script in `turns` or a simulated user in `user_command`, not both"
    elif scenario.turns and scenario.input:
        yield "input", "`turns` takes its place. Make it the first of them."
    if scenario.max_turns and not scenario.is_conversation:
        yield "max_turns", "limits a conversation, so it needs a `user_command`"
    elif scenario.max_turns and scenario.max_turns < len(scenario.turns):
        yield "max_turns", f"is less than the {len(scenario.turns)} messages in `turns`"
    for position, check in enumerate(scenario.checks):
        if check.turn and check.turn > scenario.most_turns:
            yield f"checks[{position}].turn", f"turn {check.turn} can never come: the last is {scenario.most_turns}"
    if scenario.user_command and len(scenario.input) > _OPENING_CHARACTERS:
        yield "input", f"a simulated user's first message has at most {_OPENING_CHARACTERS:,} characters"
