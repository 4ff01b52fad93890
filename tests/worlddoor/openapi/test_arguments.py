import pytest

from door.messages.requests import FORM, build
from worlddoor.openapi import import_contract

JSON = "application/json"
NOTE = {"type": "object", "properties": {"text": {"type": "string"}}}
TAGS = {"type": "array", "items": {"type": "string"}}


def body(schema, *kinds):
    return {"requestBody": {"content": {kind: {"schema": schema} for kind in kinds or [JSON]}}}


def parameter(name, place="query", **keys):
    return {"parameters": [{"name": name, "in": place, **keys}]}


@pytest.fixture
def sent(document, contract_of):
    """The target, media type and body of a call to the one operation at `/a/{id}`, with every argument it offers."""

    def call(method, operation, arguments, **top):
        contract = contract_of(document({"/a/{id}": {method: operation}}, **top))
        ((name, tool),) = contract.tools_by_name.items()
        arguments = {"id": 7} | arguments
        request, action = build(contract.routers[None], tool, arguments)
        assert contract.tools[name].parameters["properties"].keys() == arguments.keys()
        assert (action.tool, action.ambiguity) == (tool, None)
        return request.target, dict(request.headers).get(b"content-type", b"").decode(), request.body.decode()

    return call


@pytest.mark.parametrize(
    ("method", "operation", "arguments", "expected"),
    [
        ("get", parameter("q", schema=TAGS), {"q": ["x", "y"]}, ("/a/7?q=x&q=y", "", "")),
        ("get", parameter("id"), {"path_id": 1}, ("/a/1?id=7", "", "")),
        ("post", parameter("q") | body(NOTE), {"q": 1, "text": "x"}, ("/a/7?q=1", JSON, '{"text": "x"}')),
        ("post", parameter("q") | body(TAGS), {"q": 1, "body": ["x"]}, ("/a/7?q=1", JSON, '["x"]')),
        ("post", parameter("body") | body(TAGS), {"body": 1, "request_body": []}, ("/a/7?body=1", JSON, "[]")),
        ("put", body({"properties": {"id": {}}}), {"body": {"id": 8}}, ("/a/7", JSON, '{"id": 8}')),
        ("delete", body(NOTE), {"body": {"text": "x"}}, ("/a/7", JSON, '{"text": "x"}')),
        ("post", body(NOTE, "text/xml", FORM), {"text": "x y"}, ("/a/7", FORM, "text=x+y")),
        ("post", body(NOTE, FORM, JSON), {"text": "x"}, ("/a/7", JSON, '{"text": "x"}')),
        ("post", body(NOTE, "*/*"), {"text": "x"}, ("/a/7", JSON, '{"text": "x"}')),
        ("patch", body(TAGS, "application/x+json"), {"body": []}, ("/a/7", "application/x+json", "[]")),
    ],
)
def test_arguments_become_the_request_that_the_operation_describes(sent, method, operation, arguments, expected):
    assert sent(method, operation, arguments) == expected


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (parameter("note", "body", schema=NOTE), ("/a/7", "application/x+json", '{"text": "x"}')),
        (parameter("text", "formData", type="string"), ("/a/7", FORM, "text=x")),
    ],
)
def test_swaggers_body_and_form_parameters_become_the_body(sent, operation, expected):
    assert sent("post", operation, {"text": "x"}, swagger="2.0", consumes=["application/x+json"]) == expected


def test_a_variable_may_share_its_segment_with_fixed_text(document, contract_of):
    contract = contract_of(document({path: {"post": {}} for path in ("/a/{id}", "/a/{id}.json", "/a/{id}:cancel")}))

    calls = [build(contract.routers[None], tool, {"id": 7}) for tool in contract.tools_by_name.values()]

    assert [request.path for request, _ in calls] == ["/a/7", "/a/7.json", "/a/7:cancel"]
    assert [action.ambiguity for _, action in calls] == [None] * 3


def test_an_operation_inherits_and_overrides_its_paths_parameters(document, contract_of):
    shared = [{"$ref": "#/parameters/page%20size"}, {"name": "q", "in": "query", "type": "string"}]
    item = {"parameters": shared, "get": parameter("q", type="integer", required=True)}
    size = {"name": "size", "in": "query", "type": "integer"}

    contract = contract_of(document({"/a": item}, swagger="2.0", parameters={"page size": size}))

    properties = {"size": {"type": "integer"}, "q": {"type": "integer"}}
    assert contract.tools["get_a"].parameters == {"type": "object", "required": ["q"], "properties": properties}


@pytest.mark.parametrize(
    ("keys", "value", "query"),
    [
        (TAGS, ["a", "b"], "q=a,b"),
        (TAGS | {"collectionFormat": "multi"}, ["a", "b"], "q=a&q=b"),
        (TAGS | {"collectionFormat": "tsv"}, ["a", "b"], "q=a%09b"),
        ({"schema": TAGS, "explode": False}, ["a,b", "c"], "q=a%2Cb,c"),
        ({"schema": {"type": ["array", "null"]}, "explode": False}, ["a", "b"], "q=a,b"),
        ({"schema": {"anyOf": [TAGS, {"type": "null"}]}, "explode": False}, ["a", "b"], "q=a,b"),
        ({"schema": {"allOf": [{"items": {"type": "string"}}]}, "explode": False}, ["a", "b"], "q=a,b"),
        ({"schema": {}, "explode": False}, ["a", "b"], "q=a,b"),
        ({"schema": {"type": "string"}, "explode": False}, "a,b", "q=a%2Cb"),
        ({"schema": TAGS, "style": "pipeDelimited"}, ["a", "b"], "q=a%7Cb"),
        ({"schema": TAGS, "style": "spaceDelimited", "explode": True}, ["a", "b"], "q=a&q=b"),
        ({"schema": NOTE}, {"text": "x"}, "text=x"),
        ({"schema": NOTE, "style": "deepObject"}, {"text": "x"}, "q%5Btext%5D=x"),
        ({"schema": {"type": "string"}, "allowReserved": True}, "/a?b", "q=/a?b"),
        ({"content": {JSON: {"schema": TAGS}}}, ["a"], "q=%5B%22a%22%5D"),
        ({"content": {"text/plain": {}}}, "a", "q=a"),
    ],
)
def test_a_query_parameter_is_written_in_its_style(sent, keys, value, query):
    assert sent("get", parameter("q", **keys), {"q": value})[0] == f"/a/7?{query}"


@pytest.mark.parametrize(
    ("keys", "value", "path"),
    [
        (TAGS, [3, 4], "/a/3,4"),
        (TAGS | {"collectionFormat": "pipes"}, [3, 4], "/a/3%7C4"),
        ({"schema": TAGS}, [3, 4], "/a/3,4"),
        ({"schema": NOTE, "explode": True}, {"text": "x"}, "/a/text=x"),
        ({"schema": {"type": "integer"}, "style": "label"}, 5, "/a/.5"),
        ({"schema": {"type": "integer"}, "style": "matrix"}, 5, "/a/;id=5"),
        ({"schema": TAGS, "style": "matrix", "explode": True}, [3, 4], "/a/;id=3;id=4"),
    ],
)
def test_a_path_parameter_is_written_in_its_style(sent, keys, value, path):
    assert sent("get", parameter("id", "path", **keys), {"id": value})[0] == path


@pytest.mark.parametrize("whole", [False, True], ids=["spread", "as one argument"])
def test_a_forms_fields_are_written_as_its_encoding_says(sent, whole):
    encoding = {"a": {"explode": False}, "b": {"style": "deepObject"}, "c": {"contentType": JSON}, "d": None}
    schema = {"properties": {"a": TAGS, "b": NOTE, "c": TAGS, "d": NOTE, "e": TAGS}}
    fields = {"a": [1, 2], "b": {"text": "x"}, "c": [1], "d": {}, "e": [1, 2]}
    operation = {"requestBody": {"content": {FORM: {"schema": schema, "encoding": encoding}}}}

    target, _, form = (
        sent("post", operation | parameter("a", schema=TAGS), {"a": [3, 4], "body": fields})
        if whole
        else sent("post", operation, fields)
    )

    assert form == "a=1,2&b%5Btext%5D=x&c=%5B1%5D&d=%7B%7D&e=1&e=2"
    assert target == ("/a/7?a=3&a=4" if whole else "/a/7")


def test_swaggers_form_parameters_follow_their_collection_format(sent):
    assert sent("post", parameter("a", "formData", **TAGS), {"a": [1, 2]}, swagger="2.0")[2] == "a=1,2"


def test_a_joined_array_is_still_an_array_to_the_model(document, contract_of):
    contract = contract_of(document({"/a": {"get": parameter("q", schema=TAGS, explode=False)}}))

    assert contract.tools["get_a"].parameters["properties"]["q"] == TAGS


@pytest.mark.parametrize(
    ("operation", "comment"),
    [
        (body(NOTE, "multipart/form-data"), "cannot send this body: multipart/form-data."),
        (parameter("X-Key", "header", required=True), "send no header or cookie: X-Key."),
        (parameter("q", style="matrix"), "is not one of form, deepObject, spaceDelimited, pipeDelimited."),
        (body({"$ref": "https://shop.test/a"}), '"https://shop.test/a" is outside the document, and is not followed.'),
        ({"requestBody": {"$ref": "#/gone"}}, 'The body accepts anything: "#/gone" refers to nothing.'),
        (parameter("q", "url"), "in: should be 'path', 'query', 'header', 'cookie', 'body' or 'formData'."),
        ({"parameters": [{"in": "query"}]}, "A parameter is left out: parameters: name: is required."),
    ],
)
def test_an_operation_that_is_only_partly_understood_is_a_tool_with_a_comment(document, operation, comment):
    assert f"{comment}\n[tools.post_a]\n" in import_contract(document({"/a": {"post": operation}})).text
