"""`{name+}`: a variable that takes one or more segments."""

from itertools import product
from urllib.parse import unquote

import pytest
from starlette import routing

from door.messages import requests
from door.routing.actions import Router, resembles
from door.routing.routes import Route, Tool


def router_of(*routes, hooks=()):
    return Router([Tool(route, Route.parse(route)) for route in routes], map(Route.parse, hooks))


FILES = router_of(
    "GET /files/{path+}",
    "DELETE /files/{path}",
    "GET /files/export",
    "GET /files/admin/keys",
    "GET /files/{id}/meta",
    "GET /files/{path+}/blame",
    "POST /files/{path+}/lock",
    "GET /repos/{repo+}/issues/{number}",
    "POST /v1/{name+}:cancel",
    "POST /v1/{name+}",
    "GET /dirs/{path+}/",
    hooks=["GET /files/test/state", "POST /reset"],
)


@pytest.mark.parametrize(
    ("sent", "tool", "values"),
    [
        ("GET /files/a", "GET /files/{path+}", {"path": "a"}),
        ("GET /files/src/app.py", "GET /files/{path+}", {"path": "src/app.py"}),
        ("GET /files/src%2Fapp.py", "GET /files/{path+}", {"path": "src/app.py"}),
        ("GET /files/a%2fb/c", "GET /files/{path+}", {"path": "a/b/c"}),
        ("GET /files/%40acme%2Fwidgets", "GET /files/{path+}", {"path": "@acme/widgets"}),
        ("GET /files/.github/a..b/caf%C3%A9%20x", "GET /files/{path+}", {"path": ".github/a..b/café x"}),
        ("GET /files/src%2Freset", "GET /files/{path+}", {"path": "src/reset"}),
        ("GET /files/export/a", "GET /files/{path+}", {"path": "export/a"}),
        ("GET /files/export", "GET /files/export", {}),
        ("GET /files/a/meta", "GET /files/{id}/meta", {"id": "a"}),
        ("GET /files/a/b/blame", "GET /files/{path+}/blame", {"path": "a/b"}),
        ("DELETE /files/a", "DELETE /files/{path}", {"path": "a"}),
        ("GET /repos/a%2Fb/issues/7", "GET /repos/{repo+}/issues/{number}", {"repo": "a/b", "number": "7"}),
        ("GET /repos/a/issues/b/issues/7", "GET /repos/{repo+}/issues/{number}", {"repo": "a/issues/b", "number": "7"}),
        ("POST /v1/jobs/7:cancel", "POST /v1/{name+}:cancel", {"name": "jobs/7"}),
        ("POST /v1/jobs/7", "POST /v1/{name+}", {"name": "jobs/7"}),
        ("GET /dirs/a/b/", "GET /dirs/{path+}/", {"path": "a/b"}),
    ],
)
def test_it_takes_segments_raw_or_escaped_and_the_call_is_plain(sent, tool, values):
    action = FILES.resolve(*sent.split())

    assert (action.tool.name, action.values, action.ambiguity) == (tool, values, None)
    assert not FILES.reaches_hook(sent.split()[1], action)


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", "%2e%2E", ".%2e", "%252e%252e", "..;x", "..%20", "%20", "..%23", "...", "%EF%BC%8E", "..%5C"],
)
@pytest.mark.parametrize("shape", ["a/{}/b", "a%2F{}%2Fb", "{}%2Fb", "a/{}", "a%2F{}"])
def test_it_takes_no_dot_segment_or_empty_one_in_any_spelling(shape, name):
    action = FILES.resolve("GET", "/files/" + shape.format(name))

    assert action.ambiguity
    assert action.tool is None or {"", ".", ".."}.isdisjoint(action.values["path"].split("/"))


@pytest.mark.parametrize(
    "value",
    [
        *("EXPORT", "%65xport", "%2565xport", "export.csv", "export/", "export%2F", "export%20"),
        *("admin%2Fkeys", "admin%252Fkeys", "Admin/Keys", "admin/keys/", "admin%2fkeys.json", "admin/%20/keys"),
        *("a%2Fmeta", "a%2Fb/meta", "a%2Fb/META", "a%2Fb/meta.json", "a%2Fb/%6Deta"),
        *("a/b%2Fblame", "a/b/BLAME", "a/b/blame.json", "a/b/lock", "a/b%2Flock", "a/b/Lock"),
    ],
)
def test_it_never_swallows_a_more_specific_route(value):
    action = FILES.resolve("GET", f"/files/{value}")

    assert action.ambiguity or action.tool is None


@pytest.mark.parametrize(
    "value",
    [
        "test/state",
        "test%2Fstate",
        "TEST/state.json",
        "test%252Fstate",
        "test/state/",
        "test/x/..%20/state",
        "../reset",
    ],
)
def test_it_never_swallows_a_hook(value):
    assert FILES.reaches_hook(f"/files/{value}", FILES.resolve("GET", f"/files/{value}"))


@pytest.mark.parametrize("path", ["/repos%2Fa/issues/7", "/repos/a%2Fissues/7", "/repos/a/issues/7%2F8"])
def test_an_escaped_slash_outside_it_is_still_ambiguous(path):
    assert FILES.resolve("GET", path).ambiguity


def test_a_path_on_which_it_crosses_another_route_is_ambiguous():
    router = router_of("GET /repos/{repo+}/issues", "GET /repos/{owner}/{name}")

    assert router.resolve("GET", "/repos/a/issues").ambiguity
    assert router.resolve("GET", "/repos/a/b/issues").ambiguity is None


@pytest.mark.parametrize("decodes_first", [True, False])
def test_a_plain_call_is_the_same_tool_whether_or_not_the_server_splits_at_an_escaped_slash(decodes_first):
    templates = ["/a/b", "/a/{x}/b", "/a/{x+}/b", "/a/{x}", "/a/{x+}", "/{x}/c", "/{x+}/c/{y}"]
    router = router_of(*(f"GET {template}" for template in templates))
    world = [routing.Route(template.replace("+}", ":path}"), lambda _: None) for template in templates]
    steps = ["".join(step) for step in product(["/", "%2F"], "abc")]

    plain = 0
    for path in (f"/{first}{''.join(rest)}" for first in "ac" for n in range(4) for rest in product(steps, repeat=n)):
        action = router.resolve("GET", path)
        if action.tool and not action.ambiguity:
            scope = {"type": "http", "method": "GET", "path": unquote(path) if decodes_first else path}
            routed = next(position for position, route in enumerate(world) if route.matches(scope)[0].value)
            assert templates[routed] == action.tool.route.template, path
            plain += 1
    assert plain > 50


def test_a_path_of_thousands_of_segments_is_matched():
    value = "/".join(["issues"] * 2300)

    assert FILES.resolve("GET", f"/repos/{value}/issues/7").values == {"repo": value, "number": "7"}


@pytest.mark.parametrize(
    ("value", "path"),
    [
        ("src/my app.py", "/files/src/my%20app.py"),
        *((bad, None) for bad in ("../x", "/a", "a/", "admin/keys", "a%2Fb")),
    ],
)
def test_a_call_by_name_keeps_the_slashes_and_cannot_leave_its_tool(value, path):
    request, action = requests.build(FILES, FILES.tools[0], {"path": value})

    assert (None if action.ambiguity else request.path) == path


@pytest.mark.parametrize(
    ("route", "path", "alike"),
    [
        *(
            ("/refunds", path, True)
            for path in (
                *("/refunds", "/refunds/", "//REFUNDS", "/x/../refunds", "/refunds.json", "/refunds.tar.gz"),
                *("/%2572efunds", "/refunds;v=1", "/x%2Fy/%2e%2e/refunds", "/x/..;/refunds", "/./refunds/."),
            )
        ),
        *(("/refunds", path, False) for path in ("/v2/refunds", "/refunds/7", "/refund", "/", "/refunds/..")),
        ("/files/{path}", "/files/src/app.py", True),
        ("/files/{path}", "/files/../x", True),
        ("/files/{path}", "/files", False),
        ("/Repos/{a}/issues/{b}/", "/repos/x/y/issues/z%2Fw", True),
        ("/repos/{a}/issues", "/repos/issues", False),
        ("/jobs/{id}:cancel", "/jobs/a/b%3ACANCEL", True),
        ("/", "//", True),
        ("/", "/a", False),
    ],
)
def test_a_path_resembles_a_route_that_some_lenient_server_would_match(route, path, alike):
    assert resembles(Route.parse(f"POST {route}"), path) is alike
