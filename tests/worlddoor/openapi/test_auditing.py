import pytest

from sealing.config import contract as contracts
from worlddoor.openapi import audit, import_contract

GET_ORDER = "GET /orders/{order_id}"


@pytest.fixture
def warnings(document):
    """Audit a contract whose worker may use only `allowed`, against a service with these routes."""

    def run(service, allowed=GET_ORDER, others=(), servers=(), **keys):
        paths = {}
        for method, path in map(str.split, service):
            paths.setdefault(path, {})[method.lower()] = {}
        tools = {"mine": {"route": allowed}} | {f"other{n}": {"route": route} for n, route in enumerate(others)}
        workers = {"lookup": {"address_env": "LOOKUP_URL", "tools": list(tools), "allowed_tools": ["mine"]}}
        contract = contracts.validate({"name": "shop", "tools": tools, "workers": workers, **keys})
        return audit(contract, document(paths, servers=servers))

    return run


def test_a_route_that_hides_behind_a_template_is_named_with_who_can_call_it(warnings):
    found = warnings(["GET /orders/{id}", "GET /orders/export"], actors={"warehouse": {"allowed_tools": ["mine"]}})

    assert found == [
        "GET /orders/export is no tool, but worker:lookup, actor:warehouse can call it as mine "
        "(GET /orders/{order_id}), with the path /orders/export. Declare it as a tool of its own."
    ]


@pytest.mark.parametrize(
    ("allowed", "hidden", "path"),
    [
        (GET_ORDER, "GET /orders/{id}:audit", "/orders/123:audit"),
        ("GET /{shop}/orders", "GET /admin/{table}", "/admin/orders"),
        ("GET /files/{id}.json", "GET /files/all.json", "/files/all.json"),
        ("GET /projects/{id+}", "GET /projects/{id}/keys/{key}", "/projects/123/keys/123"),
        ("GET /projects/{id+}/log", "GET /projects/{id}/keys/{key}", "/projects/123/keys/log"),
        ("GET /{shop}/orders", "GET /admin/{rest+}", "/admin/orders"),
    ],
)
def test_a_template_that_overlaps_only_in_part_is_found(warnings, allowed, hidden, path):
    (warning,) = warnings([allowed, hidden], allowed)

    assert warning.startswith(f"{hidden} is no tool")
    assert f"with the path {path}." in warning


@pytest.mark.parametrize(
    ("route", "keys"),
    [
        ("GET /orders/export", {"others": ["GET /orders/export"]}),
        ("GET /orders/export", {"others": ["POST /orders/export"]}),
        ("GET /orders/export.csv", {"others": ["GET /orders/export"]}),
        ("GET /orders/_state", {"hooks": {"snapshot": "GET /orders/_state"}}),
        ("POST /orders/export", {}),
        ("GET /orders/{id}/items", {}),
        ("GET /{table}/{id}", {}),
        ("DELETE /_reset", {}),
    ],
)
def test_a_route_that_no_allowed_call_reaches_is_not_named(warnings, route, keys):
    assert warnings([GET_ORDER, route], **keys) == []


def test_a_contract_whose_routes_hold_the_base_path_is_checked_too(warnings):
    (warning,) = warnings([GET_ORDER, "GET /orders/export"], "GET /v1/orders/{id}", servers=[{"url": "/v1"}])

    assert warning.startswith("GET /v1/orders/export is no tool")


@pytest.mark.parametrize("route", ["POST /_reset", "GET /_state", "POST /api/v1/test/seed", "POST /admin/resetDb"])
def test_a_hook_is_open_until_it_is_under_hooks(warnings, route):
    service = [GET_ORDER, route]

    assert warnings(service) == [f"{route} looks like a hook, but is not under [hooks], so the agent can call it."]
    assert [warning.split(", ")[1] for warning in warnings(service, others=[route])] == ["but is the tool other0"]
    assert warnings(service, hooks={"reset": route}) == []


def test_a_services_own_resets_and_states_are_not_taken_for_hooks(warnings):
    assert warnings([GET_ORDER, "POST /password/reset", "GET /orders/{id}/state", "GET /states", "GET /_health"]) == []


def test_an_import_points_out_a_tool_that_looks_like_a_hook(document):
    assert "move it under [hooks].\n[tools.post__reset]" in import_contract(document({"/_reset": {"post": {}}})).text


def test_what_could_not_be_checked_is_said(warnings):
    unreadable, unrelated = warnings(["GET /pets", "GET /files/{path*}"])

    assert unreadable.startswith("GET /files/{path*} could not be checked")
    assert unrelated.startswith("no tool's route is in")
