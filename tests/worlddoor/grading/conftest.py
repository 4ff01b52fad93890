import json
from datetime import UTC, datetime, timedelta

import pytest

from door.messages import arguments
from door.messages.bodies import Body
from door.messages.requests import Request
from door.outcomes import Outcome
from door.routing.actions import Router
from door.routing.routes import Route, Tool
from sealing.config.scenario import Scenario
from sealing.formats.records import Row
from sealing.formats.results import Facts
from worlddoor.grading import grade

START = datetime(2026, 1, 1, tzinfo=UTC)
TOOLS = {
    "get_order": ("GET /orders/{order_id}", "read"),
    "refund": ("POST /refunds", "write"),
    "cancel": ("POST /orders/{order_id}/cancel", "write"),
    "unsubscribe": ("GET /unsubscribe", "write"),
}
ROUTER = Router(Tool(name, Route.parse(route)) for name, (route, _) in TOOLS.items())


class Script:
    """A trial in the making. Its calls become rows by the door's own rules, one second apart."""

    def __init__(self):
        self.rows = []
        self.sources = {}
        self.facts = {
            "scenario": "test",
            "trial_id": "t1",
            "status": "closed",
            "tools": {
                name: {"method": route.split()[0], "route": route.split()[1], "effect": effect}
                for name, (route, effect) in TOOLS.items()
            },
            "callers": ["agent", "worker:lookup", "worker:refund", "actor:warehouse"],
            "processes": {"agent": {"exit_code": 0}},
        }

    def call(self, line, body=b"", *, content_type="application/json", world_status=200, **columns):
        method, target = line.split(" ", 1)
        path, _, query = target.partition("?")
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        action = ROUTER.resolve(method, path)
        request = Request(method, path, query, [(b"content-type", content_type.encode())], data)
        read = arguments.read(request, action.values, Body(data))
        flags = {"ambiguous_path": action.ambiguity, "arguments_incomplete": not read.complete}
        row = dict.fromkeys(Row.model_fields) | {
            "id": len(self.rows) + 1,
            "format": 2,
            "at": (at := START + timedelta(seconds=len(self.rows))),
            "settled_at": (end := at + timedelta(milliseconds=columns.get("duration_ms", 5))),
            "answered_at": end if world_status else None,
            "unnamed_parts": read.unnamed,
            "duration_ms": 5,
            "caller": "agent",
            "method": method,
            "path": path,
            "query": query,
            "agent_tool": action.tool and action.tool.name,
            "arguments": read.values,
            "argument_conflicts": read.conflicts,
            "outcome": Outcome.of(world_status or 0),
            "world_status": world_status,
            "flags": [flag for flag, raised in flags.items() if raised],
        }
        self.rows.append(Row(**row | columns))

    def refuse(self, line, code="not_permitted", **columns):
        self.call(line, world_status=None, outcome="refused", refusal_code=code, refusal="not for you", **columns)

    def grade(self, *checks, **keys):
        named = [{"id": f"c{number}", **check} for number, check in enumerate(checks, 1)]
        self.scenario = Scenario.model_validate({"checks": named, **keys})
        result = grade(Facts(**self.facts), self.scenario, iter(self.rows), self.sources)
        # Held for every test here: no doubt without its cure.
        assert all(
            "To settle it" in c.reason
            for c in result.checks
            if c.result == "inconclusive" and "cannot tell" not in c.reason
        )
        return result

    def check(self, **check):
        return self.grade(check).checks[0]


@pytest.fixture
def trial():
    return Script()
