import pytest

from door.callers import Caller
from door.decision import Call
from door.faults import Fault, Faults, Mode
from door.messages.requests import Request
from door.routing.actions import Router
from door.routing.routes import Route, Tool

ROUTER = Router(Tool(route, Route.parse(route)) for route in ("GET /orders/{id}", "GET /orders/export"))
FAULTS = Faults(
    Fault(Mode.ERROR, [(None, Route.parse(route))], caller and Caller.parse(caller), 500, None, 0)
    for route, caller in [("GET /orders/{any_name}", None), ("GET /orders/{id}", "actor:a"), ("GET /ping/{n}", None)]
)


@pytest.mark.parametrize(
    ("caller", "path", "positions"),
    [
        ("agent", "/orders/7", [0]),
        ("worker:a", "/orders/7", [0]),
        ("actor:a", "/orders/7", [1]),
        ("harness", "/orders/7", []),
        ("agent", "/orders/export", []),
        ("agent", "/ping/1", [2]),
    ],
)
def test_a_fault_counts_the_calls_of_its_own_route_and_callers(caller, path, positions):
    call = Call(Caller.parse(caller), Request("GET", path), ROUTER.resolve("GET", path), None)

    assert FAULTS.counting(call) == positions
