import re
import tomllib

import pytest
import yaml

from door.messages.requests import build
from door.routing.routes import METHODS
from sealing.config import contract as contracts
from sealing.config import seal
from sealing.errors import InputError
from worlddoor.openapi import audit, import_contract

SHOP = {
    "/orders": {"get": {"tags": ["Orders"]}, "post": {"tags": ["Orders"]}},
    "/orders/{id}": {"get": {"tags": ["Orders"]}, "delete": {"tags": ["Admin"]}},
    "/orders-archive": {"get": {"tags": ["delete"]}},
}


def with_workers(text):
    start = text.index("# [workers.")
    return contracts.validate(tomllib.loads(text[:start] + re.sub(r"(?m)^# ", "", text[start:])))


def test_every_operation_of_a_published_document_seals_and_resolves_to_its_own_tool(published, tmp_path):
    paths = yaml.load(published.read_bytes(), yaml.CSafeLoader)["paths"]
    routes = [f"{key.upper()} {path}" for path, item in paths.items() for key in item if key.upper() in METHODS]

    imported = import_contract(published)
    seal.write(with_workers(imported.text), tmp_path)
    contract = seal.Seal.open(tmp_path).contract

    assert (imported.tools, imported.skipped) == (len(routes), [])
    assert [tool.route for tool in with_workers(imported.text).tools.values()] == routes
    for name, tool in contract.tools_by_name.items():
        arguments = dict.fromkeys(contract.tools[name].parameters.get("properties", ()), "7")
        request, action = build(contract.routers[None], tool, arguments)
        assert action.ambiguity is None
        assert contract.routers[None].resolve(request.method, request.path).tool is tool
    assert audit(contract, published) == []


@pytest.mark.parametrize("title", ["Caf\u00e9 Shop", "Cafe\u0301 Shop"])
def test_a_contract_has_a_block_for_each_tool_and_a_line_for_each_argument(document, title):
    parameter = {"name": "id", "in": "path", "description": "Its\n number.", "schema": {"type": "integer"}}
    get = {"operationId": "getOrder", "summary": "Get an order", "description": "Any.", "parameters": [parameter]}
    path = document({"/orders/{id}": {"get": get}}, info={"title": title}, servers=[{"url": "/v1"}])

    assert import_contract(path).text.splitlines() == [
        "# Imported from OpenAPI: end --world with the base path /v1.",
        "# Example workers are at the end.",
        "",
        'name = "café_shop"',
        'methods = ["GET"]',
        "rewrite_urls = true  # so that a client which follows a URL in an answer stays behind the door",
        "# mcp = true  # to serve these tools at <channel>/mcp as well",
        "",
        "[tools.getOrder]",
        'route = "GET /orders/{id}"',
        'description = "Get an order. Any."',
        'parameters.type = "object"',
        'parameters.required = ["id"]',
        'parameters.properties.id = { type = "integer", description = "Its number." }',
        "",
        "# [workers.reader]",
        '# address_env = "READER_API_URL"',
        '# tools = ["getOrder"]',
        '# allowed_tools = ["getOrder"]',
    ]


@pytest.mark.parametrize(
    ("include", "workers"), [([], ["reader", "writer"]), (["GET"], ["reader"]), (["POST"], ["writer"])]
)
def test_the_example_workers_are_valid_once_uncommented(document, include, workers):
    assert list(with_workers(import_contract(document(SHOP), include=include).text).workers) == workers


@pytest.mark.parametrize(
    ("top", "base_path"),
    [
        ({}, ""),
        ({"swagger": "2.0", "basePath": "/"}, ""),
        ({"swagger": 2.0, "basePath": "/api/v1/"}, "/api/v1"),
        ({"servers": [{"url": "https://shop.test"}, {"url": "/other"}]}, ""),
        ({"servers": [{"url": "shop.test/v2/"}]}, "/v2"),
        ({"servers": [{"url": "{scheme}://shop.test/v{n}", "variables": {"n": {"default": 3}}}]}, "/v3"),
    ],
)
def test_the_base_path_is_that_of_the_first_server(document, top, base_path):
    assert import_contract(document(SHOP, **top)).base_path == base_path


def test_an_operations_own_server_extends_its_route(document, contract_of):
    path = document({"/a": {"servers": [{"url": "/v1/beta"}], "get": {}}}, servers=[{"url": "/v1"}])

    assert contract_of(path).tools["get_a"].route == "GET /beta/a"


def test_a_kept_base_path_starts_every_route_and_is_no_part_of_the_worlds_address(document, contract_of):
    path = document({"/a": {"get": {}}, "/b": {"servers": [{"url": "/v2"}], "get": {}}}, servers=[{"url": "/v1"}])

    contract = contract_of(path, keep_base_path=True)

    assert {name: tool.route for name, tool in contract.tools.items()} == {"get_a": "GET /v1/a", "get_b": "GET /v2/b"}
    assert import_contract(path, keep_base_path=True).base_path == ""
    assert audit(contract, path) == []


@pytest.mark.parametrize(
    ("template", "route", "note"),
    [
        ("/files/{path}", "/files/{path+}", ""),
        ("/files/{path+}", "/files/{path+}", ""),
        ("/{path}:undo", "/{path+}:undo", ""),
        ("/files/{filepath}", "/files/{filepath}", ""),
        ("/{repo}/files/{path}", "/{repo}/files/{path+}", "# repo takes no slashes here: only one variable"),
        ("/files/{path}.{type}", "/files/{path}.{type}", "# path takes no slashes here: {path+} can share"),
    ],
)
def test_slash_in_widens_the_variables_that_it_names(document, template, route, note):
    path = document({template: {"get": {}}, "/z/{repo}/{x}": {"put": {}}, "/y/{path}": {"put": {}}})

    text = import_contract(path, slash_in=["path", "repo"]).text

    assert f'route = "GET {route}"' in text
    assert note in text
    assert audit(with_workers(text), path) == []


def test_slash_in_with_a_name_that_no_route_has_is_refused(document):
    with pytest.raises(InputError, match=re.escape('--slash-in: no path parameter is named "ids". Did you mean "id"?')):
        import_contract(document(SHOP), slash_in=["ids"])


@pytest.mark.parametrize(
    ("path", "item", "line"),
    [
        ("/a", {"trace": {}}, "TRACE /a: TRACE is not one of"),
        ("/a?b=1", {"get": {}}, "GET /a?b=1: a route has no query"),
        ("/a/{rest*}", {"get": {}}, "GET /a/{rest*}: {rest*} is not a plain name"),
        ("/orders/{key}", {"get": {}}, "GET /orders/{key}: one request would match both this and GET /orders/{id}"),
        ("/a", {"$ref": "https://shop.test/a"}, '* /a: "https://shop.test/a" is outside the document'),
        ("/a", {"$ref": "#/paths/~1a"}, '* /a: "#/paths/~1a" refers only to further references'),
        ("/a", {"get": {"tags": 1}}, "GET /a: the operation: tags: should be a valid list"),
        ("/a", {"get": {"servers": [{"url": "/v10"}]}}, "GET /a: its own server, /v10, is outside the base path /v1"),
        ("/a\n[actors.x]", {"get": {}}, "GET /a [actors.x]: the path has a control character"),
    ],
)
def test_an_operation_that_cannot_be_a_tool_is_named_with_the_reason(document, path, item, line):
    imported = import_contract(document(SHOP | {path: item}, servers=[{"url": "/v1"}]))

    (skipped,) = imported.skipped
    assert skipped.startswith(line)
    assert f"\n# Not a tool: {skipped}\n" in imported.text
    assert imported.tools == len(with_workers(imported.text).tools) == 5


def test_a_document_with_no_possible_tool_is_refused_with_the_reasons(document):
    with pytest.raises(InputError, match=r"no operation can be a tool\n.*TRACE /a: "):
        import_contract(document({"/a": {"trace": {}}}))


def test_references_in_extensions_and_responses_are_never_followed(document):
    dangling = {"$ref": "#/nowhere"}
    item = {"x-a": dangling, "get": {"x-b": dangling, "responses": {"200": dangling}}}

    imported = import_contract(document({"x-c": dangling, "/a": item}))

    assert (imported.tools, imported.skipped) == (1, [])
    assert "nowhere" not in imported.text


def test_names_are_unique_short_and_the_same_in_any_order_or_selection(document, contract_of):
    ids = {"/a": "list", "/b": "list", "/c": "créer.un/truc", "/d": "x" * 70, "/e": "x" * 71, "/f": "get_g", "/h": "表"}
    paths = {path: {"get": {"operationId": id}} for path, id in ids.items()}
    paths |= {path: {"get": {}} for path in ("/g", "/i/j", "/i_j", "/k/{id}.json")}

    def names(paths, **selection):
        return {tool.route[4:]: name for name, tool in contract_of(document(paths), **selection).tools.items()}

    found = names(paths)
    assert found.keys() == paths.keys()
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in found.values())
    plain = {"/a": "get_a", "/c": "creer_un_truc", "/f": "get_g", "/h": "get_h", "/k/{id}.json": "get_k_by_id_json"}
    assert plain.items() <= found.items()
    assert names(dict(reversed(paths.items()))) == found
    assert names(paths, include=["/a", "/i_j"]).items() <= found.items()


@pytest.mark.parametrize(
    ("include", "exclude", "tools"),
    [
        (["admin"], [], ["delete_orders_by_id"]),
        (["post", "tag:Admin"], [], ["post_orders", "delete_orders_by_id"]),
        (["delete"], [], ["delete_orders_by_id", "get_orders-archive"]),
        (["tag:delete"], [], ["get_orders-archive"]),
        (["/orders"], ["method:GET"], ["post_orders", "delete_orders_by_id"]),
        (["path:/orders/*"], ["DELETE"], ["get_orders_by_id"]),
        ([], ["/orders/"], ["get_orders-archive"]),
    ],
)
def test_selectors_choose_by_tag_method_or_path(document, contract_of, include, exclude, tools):
    assert list(contract_of(document(SHOP), include=include, exclude=exclude).tools) == tools


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"include": ["Order"]}, 'Did you mean "Orders"? Known: Admin, DELETE, GET, Orders, POST, delete.'),
        ({"exclude": ["/users"]}, "Known: /orders, /orders-archive, /orders/{id}."),
        ({"exclude": ["/"]}, "every operation is excluded"),
    ],
)
def test_a_selection_that_matches_or_leaves_nothing_is_refused(document, selection, message):
    with pytest.raises(InputError, match=re.escape(message)):
        import_contract(document(SHOP), **selection)
