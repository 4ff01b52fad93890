import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from sealing.config import contract as contracts
from worlddoor.openapi import import_contract

PUBLISHED = Path(__file__).parents[4] / "shared/data/openapi"


@pytest.fixture(params=["petstore3", "google_library", "netlify_swagger2"])
def published(request):
    """A real service's document. They are kept beside the repository, under their own licences."""
    path = PUBLISHED / f"{request.param}.yaml"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


@pytest.fixture
def document(tmp_path):
    """Write an OpenAPI document from its paths as a dict, or from its whole text."""

    def write(paths, name=None, **top):
        path = tmp_path / (name or ("api.yaml" if isinstance(paths, str) else "api.json"))
        version = {} if "swagger" in top else {"openapi": "3.0.3"}
        text = paths if isinstance(paths, str) else json.dumps({**version, **top, "paths": paths})
        path.write_bytes(text.encode())
        return path

    return write


@pytest.fixture
def contract_of():
    """Import a document, and hold its contract and each schema in it to their rules."""

    def load(path, **selection):
        contract = contracts.validate(tomllib.loads(import_contract(path, **selection).text))
        for tool in contract.tools.values():
            Draft202012Validator.check_schema(tool.parameters)
        return contract

    return load
