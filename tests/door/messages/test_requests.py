import pytest

from door.messages import headers, requests
from door.routing.actions import Router
from door.routing.routes import Route, Tool

ARGUMENTS = {"id": "#W 1", "tag": ["a", True]}


@pytest.mark.parametrize(
    ("method", "options", "query", "content_type", "body"),
    [
        ("GET", {}, "?tag=a&tag=true", "", ""),
        ("DELETE", {}, "?tag=a&tag=true", "", ""),
        ("POST", {}, "", "application/json", '{"tag": ["a", true]}'),
        ("POST", {"query": {"tag"}}, "?tag=a&tag=true", "application/json", "{}"),
        ("POST", {"body_format": "form"}, "", requests.FORM, "tag=a&tag=true"),
        ("POST", {"body_argument": "tag", "content_type": "a/b+json"}, "", "a/b+json", '["a", true]'),
    ],
)
def test_each_argument_goes_where_the_tool_says(method, options, query, content_type, body):
    tool = Tool("tool", Route.parse(f"{method} /cafés/{{id}}"), **options)

    request, action = requests.build(Router([tool]), tool, ARGUMENTS)

    assert (request.target, request.body.decode()) == (f"/caf%C3%A9s/%23W%201{query}", body)
    assert headers.get(request.headers, b"content-type").decode() == content_type
    assert (action.tool, action.ambiguity) == (tool, None)


@pytest.mark.parametrize(
    ("value", "reason"),
    [("../admin", "escaped slash"), ("..", "'..'"), ("export", "another route"), ("", "missing"), ("\ud800", "UTF-8")],
)
def test_an_argument_cannot_smuggle_in_another_route(value, reason):
    tool, export = Tool("get", Route.parse("GET /orders/{id}")), Tool("export", Route.parse("GET /orders/export"))

    _, action = requests.build(Router([tool, export]), tool, {"id": value})

    assert action.tool is tool
    assert reason in (action.ambiguity or action.flaw)
