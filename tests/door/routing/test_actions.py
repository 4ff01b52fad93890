from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette import routing

from door.messages import requests
from door.routing.actions import Router
from door.routing.routes import Route, Tool

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def tools_of(*routes):
    return [Tool(route, Route.parse(route)) for route in routes]


ORDERS = Router(
    tools_of(
        "GET /orders",
        "GET /orders/{id}",
        "GET /orders/{id}.json",
        "POST /orders/{id}:cancel",
        "GET /orders/export",
        "POST /orders/cancel",
        "GET /files/{name}.{type}",
        "GET /notes/{id}",
        "GET /notes/{note}/",
        "GET /café",
    ),
    hooks=[Route.parse("POST /test/_reset"), Route.parse("GET /orders/_state")],
)


@pytest.mark.parametrize(
    ("sent", "tool", "values"),
    [
        ("GET /orders/a.b", "GET /orders/{id}", {"id": "a.b"}),
        ("GET /orders/a@b.c", "GET /orders/{id}", {"id": "a@b.c"}),
        ("GET /orders/a%3Ab", "GET /orders/{id}", {"id": "a:b"}),
        ("GET /orders/%23W1", "GET /orders/{id}", {"id": "#W1"}),
        ("GET /orders/caf%C3%A9", "GET /orders/{id}", {"id": "café"}),
        ("GET /orders/100%25", "GET /orders/{id}", {"id": "100%"}),
        ("GET /orders/export", "GET /orders/export", {}),
        ("GET /orders/7.json", "GET /orders/{id}.json", {"id": "7"}),
        ("POST /orders/7:cancel", "POST /orders/{id}:cancel", {"id": "7"}),
        ("GET /files/a.tar.gz", "GET /files/{name}.{type}", {"name": "a.tar", "type": "gz"}),
        ("GET /notes/7", "GET /notes/{id}", {"id": "7"}),
        ("GET /notes/7/", "GET /notes/{note}/", {"note": "7"}),
        ("GET /caf%C3%A9", "GET /café", {}),
    ],
)
def test_a_plain_path_resolves_to_its_tool_with_decoded_values(sent, tool, values):
    action = ORDERS.resolve(*sent.split())

    assert (action.tool.name, action.values, action.ambiguity) == (tool, values, None)


@pytest.mark.parametrize("sent", ["GET /orders/cancel", "GET /orders/7:cancel", "DELETE /orders/7", "GET /orders/7/x"])
def test_a_template_takes_no_other_method_depth_or_literal(sent):
    assert ORDERS.resolve(*sent.split()).tool is None


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        ("GET /orders/%65xport", "read it as GET /orders/{id}"),
        ("GET /orders/EXPORT", "read it as GET /orders/export"),
        ("GET /orders/%2565xport", "read it as GET /orders/export"),
        ("GET /orders/export.csv", "read it as GET /orders/export"),
        ("GET /orders/export%20", "read it as GET /orders/export"),
        ("GET /orders/export%23x", "read it as GET /orders/export"),
        ("GET /orders/%EF%BD%85xport", "read it as GET /orders/export"),
        ("GET /orders/CANCEL", "read it as POST /orders/cancel"),
        ("HEAD /orders/7", "read it as GET /orders/{id}"),
        ("GET /orders/1043/", "a trailing slash is another route"),
        ("GET /orders/a%2Fb", "an escaped slash"),
    ],
)
def test_a_path_that_a_server_could_route_elsewhere_is_ambiguous(sent, reason):
    assert reason in ORDERS.resolve(*sent.split()).ambiguity


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_path_on_two_crossing_routes_is_ambiguous(method):
    router = Router(tools_of(f"{method} /a/{{x}}", "GET /{y}/b"))

    assert router.resolve(method, "/a/b").ambiguity == "some servers would read it as GET /{y}/b"


@pytest.mark.parametrize(
    "path",
    [
        *("/test/_reset", "/TEST/_reset/", "/test/_reset.json", "/test/%5Freset", "/test/%255Freset", "/test/_reset#x"),
        *(
            "//test//_reset",
            "/test/x/../_reset",
            "/test%2F_reset",
            "/test\\_reset",
            "/test;a/_reset;b",
            "/orders/_state",
        ),
    ],
)
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_no_spelling_hides_a_hook(method, path):
    assert ORDERS.reaches_hook(path, ORDERS.resolve(method, path))


@pytest.mark.parametrize("path", ["/orders/7", "/test", "/test/_reset/log", "/_reset", "/orders//7"])
def test_a_path_near_a_hook_is_no_hook(path):
    assert not ORDERS.reaches_hook(path, ORDERS.resolve("GET", path))


def test_a_tool_may_share_a_hooks_path_under_another_method():
    router = Router(tools_of("GET /state"), hooks=[Route.parse("DELETE /state")])

    assert [router.reaches_hook("/state", router.resolve(method, "/state")) for method in ("GET", "DELETE")] == [
        False,
        True,
    ]


# Few names, so that routes overlap and values collide with literals.
SEGMENTS = st.sampled_from(["a", "b", "A", "a.json", "{}", "{}", "{}.json", "{}:b", "{}-{}"])
VALUES = ["a", "b", "A", "%61", "7", "a.json", "a%2Ejson", "a:b", "a%3Ab", "a-b-c", "a%2Fb", "b%0A", "..", "", "%C3%A9"]


@st.composite
def contracts(draw):
    tools = []
    for _ in range(draw(st.integers(2, 6))):
        shape = "/".join(draw(st.lists(SEGMENTS, min_size=1, max_size=2))) + draw(st.sampled_from(["", "", "/"]))
        method = draw(st.sampled_from(["GET", "GET", "POST"]))
        [tool] = tools_of(f"{method} /" + shape.format("{v}", "{w}", "{x}", "{y}"))
        if not any(tool.route.ties(other.route) for other in tools):
            tools.append(tool)
    return tools


PATHS = [f"/{first}{rest}" for first in VALUES for rest in ("", "/a/", *(f"/{second}" for second in VALUES))]


@settings(quick, max_examples=80)
@given(contracts())
def test_whatever_a_worker_may_send_starlette_routes_to_the_tool_that_was_checked(tools):
    # Starlette takes the first match, so a working world declares its more exact routes first.
    declared = sorted(tools, key=lambda tool: -sum(tool.route.ranks))
    world = [routing.Route(tool.route.template, lambda _: None, methods=[tool.route.method]) for tool in declared]
    router = Router(tools)

    for method, path in ((method, path) for method in ("GET", "POST") for path in PATHS):
        action = router.resolve(method, path)
        if action.tool and not action.ambiguity:
            matches = (route.matches({"type": "http", "method": method, "path": unquote(path)}) for route in world)
            routed = [
                (tool, scope["path_params"])
                for tool, (match, scope) in zip(declared, matches, strict=True)
                if match is routing.Match.FULL
            ]
            assert routed[0] == (action.tool, action.values), path


@settings(quick, max_examples=30)
@given(contracts())
def test_the_order_of_declaration_never_matters(tools):
    def answers(router):
        actions = (router.resolve("GET", path) for path in PATHS)
        return [(action.tool, action.values, bool(action.ambiguity)) for action in actions]

    assert answers(Router(tools)) == answers(Router(reversed(tools)))


@quick
@given(st.lists(st.sampled_from([*"./%;\\?# é\n", "2f", "25", "export", "EXPORT", ".json"]), min_size=1).map("".join))
def test_an_argument_reaches_its_own_tool_unchanged_or_is_ambiguous(value):
    tool = ORDERS.resolve("GET", "/orders/7").tool
    request, action = requests.build(ORDERS, tool, {"id": value})

    if not action.ambiguity:
        assert unquote(request.path).split("/") == ["", "orders", value]
        assert ORDERS.resolve("GET", request.path).tool is tool


@pytest.mark.parametrize(
    "routes",
    [
        ("GET /report", "GET /report.json"),
        ("GET /users", "GET /Users"),
        ("GET /users/{id}", "GET /Users/{id}"),
        ("GET /orders/{id}/invoice", "GET /orders/{id}/invoice.pdf"),
        ("GET /archives/{id}.tar", "GET /archives/{id}.tar.gz"),
        ("GET /report", "HEAD /report.json"),
    ],
)
def test_tools_that_a_contract_tells_apart_can_each_be_called(routes):
    router = Router(tools := tools_of(*routes))

    actions = [router.resolve(tool.route.method, tool.route.fill({"id": "7"})) for tool in tools]

    assert [(action.tool, action.ambiguity) for action in actions] == [(tool, None) for tool in tools]


@pytest.mark.parametrize("path", ["/REPORT", "/report.xml", "/USERS", "/files/a.json.xml"])
def test_a_spelling_between_two_such_tools_is_still_ambiguous(path):
    routes = ["/report", "/report.json", "/users", "/Users", "/{page}", "/files/{id}.json", "/files/{id}.xml"]

    assert Router(tools_of(*(f"GET {route}" for route in routes))).resolve("GET", path).ambiguity


@quick
@given(contracts())
def test_every_tool_of_a_contract_can_be_called(tools):
    router = Router(tools)

    for tool in tools:
        action = router.resolve(tool.route.method, tool.route.fill(dict.fromkeys(tool.route.names, "7")))
        assert (action.tool, action.ambiguity) == (tool, None)
