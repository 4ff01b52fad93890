from dataclasses import replace

import pytest

from door.callers import Caller
from door.decision import Call, Code, Permissions, Refusal, UnreadableListError, check_permission, check_request
from door.messages import arguments
from door.messages.bodies import Body
from door.messages.requests import Request
from door.routing.actions import Router
from door.routing.routes import Route, Tool

TOOLS = {"get_order": "GET /orders/{id}", "export": "GET /orders/export", "update": "POST /orders/update"}
LISTS = {"worker:lookup": {TOOLS["get_order"]}, "actor:warehouse": {TOOLS["update"]}, "worker:idle": set()}
ROUTER = Router([Tool(name, Route.parse(route)) for name, route in TOOLS.items()], [Route.parse("POST /_reset")])
PERMISSIONS = Permissions(
    methods=frozenset({"GET", "POST"}),
    routers={None: ROUTER},
    allowed=lambda caller, _: LISTS[str(caller)],
)
EVALUATION = replace(PERMISSIONS, forbidden={"update": "customer_mutation"})
TOO_LARGE = Refusal(Code.TOO_LARGE, "the body is too large", 413)


def decide(caller, line, headers=(), body=b"", rules=PERMISSIONS, **facts):
    method, target = line.split()
    path, _, query = target.partition("?")
    request = Request(method, path, query, headers, body)
    action = rules.routers[None].resolve(method, path)
    call = Call(caller and Caller.parse(caller), request, action, arguments.read(request, {}, Body(body)), **facts)
    return check_request(call, rules) or check_permission(call, rules)


@pytest.mark.parametrize(
    ("caller", "line"),
    [
        ("worker:lookup", "GET /orders/1043?x=1"),
        ("worker:lookup", "GET /orders/a.b@c"),
        ("actor:warehouse", "POST /orders/update"),
        ("agent", "POST /orders/update"),
        ("agent", "GET /no/tool"),
        ("agent", "GET /orders/a%2Fb"),
        ("agent", "GET /orders/../health"),
        ("agent", "GET /w/the-apps-own/route"),
        ("harness", "POST /_reset"),
        ("harness", "DELETE /_reset"),
    ],
)
def test_a_call_within_the_callers_rights_passes(caller, line):
    assert decide(caller, line) is None


@pytest.mark.parametrize(
    ("caller", "line", "detail"),
    [
        ("worker:lookup", "POST /orders/update", "update is not permitted for lookup"),
        ("worker:lookup", "GET /orders/export", "export is not permitted for lookup"),
        ("worker:lookup", "GET /orders/update", "GET /orders/update is not permitted for lookup"),
        ("worker:lookup", "GET /health", "GET /health is not permitted for lookup"),
        ("worker:idle", "GET /orders/1043", "get_order is not permitted for idle"),
        ("actor:warehouse", "GET /orders/1043", "get_order is not permitted for warehouse"),
        ("worker:lookup", "GET /orders/a%2Fb", "ambiguous: it has an escaped slash"),
        ("worker:lookup", "GET /orders/EXPORT", "ambiguous: some servers would read it as GET /orders/export"),
        ("worker:lookup", "GET /orders/%65xport", "ambiguous"),
        ("worker:lookup", "GET /orders/1043/", "a trailing slash is another route"),
        ("agent", "POST /_reset", "a hook"),
        ("agent", "POST /x/../_RESET", "a hook"),
        ("agent", "GET /%2e%2e/admin", "base path"),
        ("agent", "POST /orders/update?_method=DELETE", "_method would override"),
    ],
)
def test_a_call_beyond_them_is_not_permitted_and_is_told_why(caller, line, detail):
    refusal = decide(caller, line)

    assert (refusal.code, refusal.status) == (Code.NOT_PERMITTED, 403)
    assert detail in refusal.detail


@pytest.mark.parametrize("caller", ["agent", "worker:lookup"])
@pytest.mark.parametrize(
    "headers",
    [
        *([(name, b"DELETE")] for name in (b"x-http-method-override", b"x_http_method", b"x-method-override")),
        *([(name, b"/admin")] for name in (b"x-original-url", b"x-rewrite-url")),
        [(b"x-name", b"caf\xe9")],
        [(b"upgrade", b"h2c"), (b"content-length", b"10")],
    ],
)
def test_a_header_that_would_change_what_the_world_gets_is_refused_for_anyone(caller, headers):
    assert decide(caller, "GET /orders/1043", headers).code is Code.NOT_PERMITTED


@pytest.mark.parametrize("header", [(b"content-length", b"10"), (b"upgrade", b"h2c"), (b"x-name", "café".encode())])
def test_an_ordinary_header_passes(header):
    assert decide("worker:lookup", "GET /orders/1043", [header]) is None


def test_the_first_reason_that_applies_decides():
    call = {"caller": None, "line": "PUT /orders/update", "excess": TOO_LARGE, "rules": EVALUATION}
    mends = [{}, {"line": "POST /orders/update"}, {"excess": None}, {"caller": "worker:lookup"}, {"caller": "agent"}]

    refusals = [decide(**(call := call | mend)) for mend in mends]

    assert [(refusal.code, refusal.status) for refusal in refusals] == [
        ("method_not_supported", 501),
        ("too_large", 413),
        ("identity_conflict", 403),
        ("not_permitted", 403),
        ("capability_forbidden", 403),
    ]


@pytest.mark.parametrize(
    ("caller", "code"),
    [("agent", Code.IDENTITY_CONFLICT), ("worker:lookup", Code.IDENTITY_CONFLICT), ("actor:warehouse", None)],
)
def test_naming_an_actor_borrows_nothing(caller, code):
    refusal = decide(caller, "POST /orders/update", [(b"x-worlddoor-actor", b"warehouse")])

    assert (refusal and refusal.code) == code


def test_a_channel_in_the_middle_of_a_path_is_not_forwarded():
    assert decide("agent", f"GET /api/w/wdt1{'a' * 64}/orders/1").code is Code.IDENTITY_CONFLICT


def test_an_unreadable_list_refuses_workers_with_its_cause_and_spares_the_agent():
    def unreadable(*_):
        raise UnreadableListError("permissions.json is missing")

    rules = replace(PERMISSIONS, allowed=unreadable)

    assert decide("worker:lookup", "GET /orders/1", rules=rules) == Refusal(
        Code.NOT_PERMITTED, "get_order is not permitted for lookup: permissions.json is missing"
    )
    assert decide("agent", "GET /orders/1", rules=rules) is None


def test_a_call_built_from_a_tools_name_is_refused_if_ambiguous_even_for_the_agent():
    assert decide("agent", "GET /orders/a%2Fb", by_name=True).code is Code.NOT_PERMITTED


@pytest.mark.parametrize("line", ["POST /orders/update", "GET /no/tool", "GET /orders/a%2Fb"])
def test_evaluation_lets_only_plain_calls_of_unforbidden_tools_through(line):
    assert decide("agent", line, rules=EVALUATION).code is Code.CAPABILITY_FORBIDDEN
    assert decide("agent", "GET /orders/1043", rules=EVALUATION) is None
