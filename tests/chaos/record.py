"""A round as everyone saw it. Plain numbers are moments on the callers' clock, which owes nothing to the door."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sealing.formats.records import Trial
from tests.chaos.ledger import rejects
from tests.chaos.scenario import ONCE_FOR_EACH_ORDER


@dataclass
class Call:
    id: int
    caller: str
    tool: str
    order: int
    amount: int
    key: str | None
    door: int  # which of the two sidecars
    sent: float
    ended: float = 0
    status: int | None = None  # of an answer that came whole; over MCP, the one that its result stands for
    body: dict = field(default_factory=dict)
    refusal: str | None = None

    @property
    def succeeded(self):
        return self.status is not None and 200 <= self.status < 300


@dataclass
class Record:
    late_from: float  # the clerk's deadline has come by then
    closing: float = 0
    closed: float = 0
    crashed: float = 0  # PostgreSQL had crashed by then, if it did
    outage: bool = False
    killed: bool = False
    trial: Trial | None = None
    calls: dict[int, Call] = field(default_factory=dict)
    received: list[int] = field(default_factory=list)  # by the shop in order, and then by the MCP server
    rows: list[dict] = field(default_factory=list)
    rows_at_close: list[dict] = field(default_factory=list)

    @property
    def sound(self):
        return all(notice.code != "log_incomplete" for notice in self.trial.notices)

    def of_trial(self, rows):
        return [row for row in rows if row["trial_id"] == self.trial.trial_id]

    def carried_out(self, *tools):
        """The calls of these tools that the world acted on, whatever became of its answer."""
        return [self.calls[id] for id in self.received if self.calls[id].tool in tools and not rejects(id)]

    def acts_by_order(self):
        """For each tool with a count and each order, how many calls each act had. Only a key makes two calls one."""
        acts = defaultdict(Counter)
        for call in self.carried_out(*ONCE_FOR_EACH_ORDER):
            acts[call.tool, call.order][(call.key, call.amount) if call.key else call.id] += 1
        return acts

    def numbered(self, entry, *but):
        """The rows that a fault or a stub counts, each with whether its `on_call` is due."""
        counted = [row for row in self.rows if row["agent_tool"] == entry["tool"] and not row["actor_id"]]
        for number, row in enumerate((row for row in counted if row["outcome"] not in but), 1):
            yield row, number in entry.get("on_call", [number])
