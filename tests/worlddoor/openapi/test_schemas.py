import json

import pytest
from jsonschema import Draft202012Validator

from worlddoor.openapi import import_contract
from worlddoor.openapi.schemas import MAX_SCHEMAS


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.fixture
def posting(document):
    """A document whose one operation takes the first of these schemas as its body."""

    def write(**schemas):
        content = {"application/json": {"schema": ref(next(iter(schemas)))}}
        return document({"/a": {"post": {"requestBody": {"content": content}}}}, components={"schemas": schemas})

    return write


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ({"type": "string", "nullable": True, "default": None}, {"type": ["string", "null"]}),
        ({"type": ["string", "null"], "enum": ["a", None]}, {"type": ["string", "null"], "enum": ["a"]}),
        ({"minimum": 0, "exclusiveMinimum": True, "maximum": 2**63 - 1}, {"minimum": 0}),
        ({"oneOf": [{"const": 1}, {"const": True}]}, {"anyOf": [{"const": 1}, {"const": True}]}),
        ({"additionalProperties": ref("Text")}, {"additionalProperties": {"type": "string"}}),
        (ref("Text") | {"description": "Mine."}, {"type": "string", "description": "Mine."}),
        ({"type": "file", "required": True, "example": {"a": None}, "x-a": ref("Gone")}, {}),
        ({"properties": {"$ref": ref("Text")}}, {"properties": {"$ref": {"type": "string"}}}),
        (True, {}),
    ],
)
def test_openapis_dialects_become_plain_json_schema(posting, contract_of, given, kept):
    contract = contract_of(posting(Body={"properties": {"a": given}}, Text={"type": "string"}))

    assert contract.tools["post_a"].parameters["properties"]["a"] == kept


def test_all_of_is_merged_and_read_only_properties_are_not_asked_for(posting, contract_of):
    base = {"properties": {"id": {"readOnly": True}, "a": {}}, "required": ["id", "a"], "allOf": [ref("Body")]}
    path = posting(Body={"allOf": [ref("Base"), {"properties": {"b": {}}, "required": ["b"]}]}, Base=base)

    schema = contract_of(path).tools["post_a"].parameters

    assert (schema["properties"], sorted(schema["required"])) == ({"a": {}, "b": {}}, ["a", "b"])


def test_a_recursive_schema_is_cut_where_it_comes_round_and_still_accepts_any_depth(posting, contract_of):
    node = {"type": "object", "properties": {"next": ref("Node")}, "additionalProperties": False}

    schema = contract_of(posting(Node=node)).tools["post_a"].parameters

    assert schema["properties"] == {"next": {"type": "object"}}
    assert Draft202012Validator(schema).is_valid({"next": {"next": {"next": {}}}})


@pytest.mark.parametrize("width", [1, 10])
def test_a_deep_or_heavily_shared_schema_is_cut_with_a_comment(posting, contract_of, width):
    levels = {
        f"L{level}": {"type": "object", "properties": {f"p{n}": ref(f"L{level + 1}") for n in range(width)}}
        for level in range(100)
    }
    path = posting(**levels)

    schema = contract_of(path).tools["post_a"].parameters

    assert len(schema["properties"]) == width
    assert json.dumps(schema).count('"object"') <= MAX_SCHEMAS + 1
    assert "# The schema is cut short" in import_contract(path).text
