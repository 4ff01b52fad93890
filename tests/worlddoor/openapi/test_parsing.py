import json
from pathlib import Path

import pytest
import yaml

from sealing.errors import InputError
from worlddoor.openapi import import_contract

CLEAN = """\
openapi: 3.1.0
paths:
  /cafés:
    get:
      description: |
        Lists the cafés.
        All of them.
"""
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("api.yaml", "\ufeff" + CLEAN),
        ("api.yaml", CLEAN.replace("\n", "\r\n")),
        ("api.yaml", CLEAN.replace("get:", "GET:")),
        ("api.yaml", CLEAN + "      tags:\n      parameters:\n      x-logo: !!binary aGk=\n"),
        ("api.json", "\ufeff" + json.dumps(yaml.safe_load(CLEAN), indent="\t")),
        ("api-docs", json.dumps(yaml.safe_load(CLEAN) | {"x-icon": "\U0001f6aa"})),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_contract(document, name, text):
    assert import_contract(document(text, name)) == import_contract(document(CLEAN))


def test_yaml_is_read_as_version_1_2(document, contract_of):
    text = """
        openapi: 3.0.3
        paths:
          /a:
            post:
              responses: {200: {description: OK}}
              requestBody:
                content:
                  application/json:
                    schema:
                      properties:
                        on: {enum: [yes, no, 2024-02-31, 12:30, 012, =, true, 1e3]}
                        404: {default: 2024-01-31}
    """

    assert contract_of(document(text)).tools["post_a"].parameters["properties"] == {
        "on": {"enum": ["yes", "no", "2024-02-31", "12:30", "012", "=", True, 1000.0]},
        "404": {"default": "2024-01-31"},
    }


def test_aliases_and_merges_are_written_out(document, contract_of):
    text = """
        openapi: 3.0.3
        paths:
          /a: {get: &a {summary: A}}
          /b: {get: &b {<<: *a, summary: B}}
          /c: {get: {<<: *b}}
    """

    assert [tool.description for tool in contract_of(document(text)).tools.values()] == ["A", "B", "B"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("api.yaml", "", "is not an OpenAPI document"),
        ("api.yaml", "swagger: '1.2'", "has version 1.2"),
        ("api.yaml", "openapi: 3.1.0\nwebhooks: {}", "has no operations"),
        ("api.yaml", "openapi: 3.1.0\npaths: []", "paths: should be a table"),
        ("api.yaml", "a: 1\n\tb: 2", r"line 2, '\\tb: 2': .* tab"),
        ("api.yaml", "a: \x00", "control characters are not allowed"),
        ("api.yaml", "a: !!bool perhaps", "perhaps"),
        ("api.yaml", "a: !!python/object/apply:print [1]", "line 1, .*: expected a scalar"),
        ("api.yaml", CLEAN + "  /cafés: {}", 'line 8, .*: the key "/cafés" is repeated'),
        pytest.param("api.yaml", ALIAS_BOMB, "aliases expand to more than 32 MiB", id="aliases"),
        pytest.param("api.yaml", "- " * 200_000, "nested more than 64 deep", id="deep YAML"),
        pytest.param("api.json", '{"a":' * 200_000, "nested more than 64 deep", id="deep JSON"),
        ("api.json", '{"a": 1,\nb}', "as JSON: .* line 2"),
        ("api.json", '{"a": 1, "a": 2}', 'the key "a" is repeated'),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(document, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        import_contract(document(text, name))


def test_a_url_in_place_of_the_file_is_refused_as_one(world):
    with pytest.raises(InputError, match="fetches no URL"):
        import_contract(Path(f"{world.url}/openapi.json"))
    assert world.connections == 0
