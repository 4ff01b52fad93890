import pytest

from door.messages import requests
from door.routing.actions import Router
from door.routing.routes import Route, Tool
from door.routing.styles import Encoding

VALUES = ("red", ["red", 2, None], {"x": 1, "y": True, "z": None})


def tool_of(route, **encoding):
    return Tool(route, Route.parse(route), encoding=encoding)


def target(tool, **arguments):
    request, action = requests.build(Router([tool]), tool, arguments)
    return action.ambiguity or action.flaw or request.target


@pytest.mark.parametrize(
    ("style", "explode", "texts"),
    [
        ("simple", False, ["red", "red,2", "x,1,y,true"]),
        ("simple", True, ["red", "red,2", "x=1,y=true"]),
        ("label", False, [".red", ".red,2", ".x,1,y,true"]),
        ("label", True, [".red", ".red.2", ".x=1.y=true"]),
        ("matrix", False, [";v=red", ";v=red,2", ";v=x,1,y,true"]),
        ("matrix", True, [";v=red", ";v=red;v=2", ";x=1;y=true"]),
    ],
)
def test_each_style_of_a_path_writes_text_lists_and_objects(style, explode, texts):
    tool = tool_of("GET /a/{v}/b", v=Encoding(style, explode))

    assert [target(tool, v=value) for value in VALUES] == [f"/a/{text}/b" for text in texts]
    assert {target(tool, v=nothing) for nothing in (None, "", [], {})} == {"the argument v is missing"}


@pytest.mark.parametrize(
    ("style", "explode", "queries"),
    [
        ("form", False, ["v=red", "v=red,2", "v=x,1,y,true"]),
        ("form", True, ["v=red", "v=red&v=2", "x=1&y=true"]),
        ("spaceDelimited", False, ["v=red", "v=red%202", "v=x%201%20y%20true"]),
        ("pipeDelimited", False, ["v=red", "v=red%7C2", "v=x%7C1%7Cy%7Ctrue"]),
        ("deepObject", False, ["v=red", "v%5B0%5D=red&v%5B1%5D=2", "v%5Bx%5D=1&v%5By%5D=true"]),
    ],
)
def test_each_style_of_a_query_writes_text_lists_and_objects(style, explode, queries):
    tool = tool_of("GET /a", v=Encoding(style, explode))

    assert [target(tool, v=value) for value in VALUES] == [f"/a?{query}" for query in queries]
    assert {target(tool, v=nothing) for nothing in (None, [], {})} == {"/a"}


@pytest.mark.parametrize(
    ("encoding", "value", "query"),
    [
        (Encoding("form"), ["a,b", "c&d=é"], "v=a%2Cb,c%26d%3D%C3%A9"),
        (Encoding("form"), "a,b", "v=a,b"),
        (Encoding("form", explode=True), {"a&b": {"c": 1}}, "a%26b=%7B%22c%22%3A%201%7D"),
        (Encoding("form", True, allow_reserved=True), "/a:b?c&d#e+f;%20%", "v=/a:b?c%26d%23e%2Bf%3B%20%25"),
        (Encoding("deepObject"), {"a": [{"b": 1}]}, "v%5Ba%5D%5B0%5D%5Bb%5D=1"),
        (Encoding("json"), "a", "v=%22a%22"),
    ],
)
def test_a_value_cannot_end_its_field(encoding, value, query):
    assert target(tool_of("GET /a", v=encoding), v=value) == f"/a?{query}"


def test_the_simple_style_escapes_the_slashes_of_a_value_that_may_hold_them():
    assert target(tool_of("GET /a/{v+}", v=Encoding("simple")), v="@b/c") == "/a/%40b%2Fc"


STYLED = Router(
    [
        tool_of("GET /cars"),
        tool_of("GET /cars/purge"),
        tool_of("GET /cars/{id}", id=Encoding("matrix")),
        tool_of("GET /cars/{id}/{part}", id=Encoding("matrix")),
        tool_of("GET /vans{id}", id=Encoding("matrix", explode=True)),
        tool_of("GET /bikes/{id}", id=Encoding("label")),
        tool_of("GET /boats/{name}.{id}", id=Encoding("matrix")),
    ]
)


@pytest.mark.parametrize(("path", "id"), [("/cars/;id=5", "5"), ("/vans;id=5;id=6", "5,6"), ("/bikes/.5", "5")])
def test_a_request_in_the_declared_style_is_plain_and_its_value_is_read_without_the_prefix(path, id):
    action = STYLED.resolve("GET", path)

    assert (action.values, action.ambiguity) == ({"id": id}, None)


@pytest.mark.parametrize(
    "path",
    [
        *("/cars/purge;id=5", "/cars/..;id=5", "/cars/;id=5;x=6", "/cars/;id=5%3Bx", "/cars/%3Bid=5/a;b"),
        *("/cars/;id=5/purge", "/cars/;id=5/a;b", "/cars/;id=a%2Fb", "/bikes/..", "/bikes/;id=5", "/boats/..;id=5"),
    ],
)
def test_a_style_opens_no_other_spelling(path):
    assert STYLED.resolve("GET", path).ambiguity
