import pytest

from door import hints
from door.messages.requests import Request
from door.routing.actions import Router
from door.routing.routes import Route, Tool

ROUTES = {
    "version": "GET /version",
    "get_repo": "GET /repos/{owner}/{repo}",
    "get_file": "GET /repos/{owner}/{repo}/contents/{filepath}",
    "get_key": "GET /repos/{owner}/{repo}/keys/{id}",
    "list_issues": "GET /projects/{project}/issues/{label}",
}
ROUTER = Router(Tool(name, Route.parse(route)) for name, route in ROUTES.items())
ALLOWED = set(ROUTES.values()) - {ROUTES["get_key"]}


def hint(path):
    return hints.for_refusal(ROUTER, Request("GET", path), ROUTER.resolve("GET", path), ALLOWED)


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/repos/a/b/contents/src/app.py", "/repos/{owner}/{repo}/contents/{filepath+}"),
        ("/repos/a/b/contents/src%2Fversion", "/repos/{owner}/{repo}/contents/{filepath+}"),
        ("/projects/a%2Fb/issues/bug", "/projects/{project+}/issues/{label}"),
        ("/repos/a%2Fb/c", "/repos/{owner+}/{repo}"),
    ],
)
def test_a_refusal_names_the_route_that_would_have_allowed_the_call(path, route):
    assert f'"GET {route}" would allow this' in hint(path)


@pytest.mark.parametrize("path", ["/api/v1/version", "/api/v1/repos/a/b/contents/src/app.py"])
def test_a_refusal_points_out_a_base_path_that_the_contract_lacks(path):
    assert "below /api/v1." in hint(path)
    assert "--keep-base-path" in hint(path)


@pytest.mark.parametrize(
    "path", ["/repos/a/b/keys/1", "/repos/a/b/keys/1/2", "/repos/a/b/contents/../x", "/health", "/a/../version"]
)
def test_a_refusal_that_no_such_change_would_lift_has_no_hint(path):
    assert hint(path) == ""
