"""The JSON Schemas under `schemas/`. Run `python -m sealing.schemas` in the checkout to write them again."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from sealing.config.contract import Contract
from sealing.config.manifest import Manifest
from sealing.config.scenario import Scenario
from sealing.config.settings import Settings
from sealing.formats.attempts import BoundAttempt, Claim, LiveKitAttempt
from sealing.formats.envelopes import Envelope
from sealing.formats.evidence import Evidence, LiveKitEvidence
from sealing.formats.records import Row
from sealing.formats.results import Result

_EDITED: dict[str, type[BaseModel]] = {
    "contract": Contract,
    "scenario": Scenario,
    "manifest": Manifest,
    "worlddoor": Settings,
}
# `v1/` also keeps the row and the result as they were first released. Later ones only add keys.
_WRITTEN: dict[str, type[BaseModel]] = {
    "v1/envelope": Envelope,
    "v1/attempt": BoundAttempt,
    "v1/evidence": Evidence,
    "v2/attempt": LiveKitAttempt,
    "v2/claim": Claim,
    "v2/evidence": LiveKitEvidence,
    "row": Row,
    "result": Result,
}


class _Described(GenerateJsonSchema):
    """Describes each field by its docstring. Pydantic's own option for that would parse the source at every start."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        own = super().model_schema(schema)
        models = [each for each in reversed(schema["cls"].__mro__) if BaseModel in each.__mro__[1:]]
        for name, text in dict(pair for model in models for pair in _docstrings(model)).items():
            if text and name in own["properties"]:
                own["properties"][name]["description"] = text
        return own


def _docstrings(model: type) -> Iterator[tuple[str, str | None]]:
    [definition] = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    for field, following in pairwise([*definition.body, None]):
        match field, following:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, inspect.cleandoc(text)
            case ast.AnnAssign(ast.Name(name)), _:
                yield name, None


def generate() -> dict[str, str]:
    """Each schema's text, by its path under `schemas/`."""
    texts = {}
    for name, model in (_EDITED | _WRITTEN).items():
        schema = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **model.model_json_schema(schema_generator=_Described),
        }
        if name in _EDITED:
            schema["properties"]["$schema"] = {"description": "For editors. Ignored.", "type": "string"}
        texts[f"{name}.schema.json"] = json.dumps(schema, indent=2) + "\n"
    return texts


if __name__ == "__main__":
    for name, text in generate().items():
        Path("schemas", name).write_text(text)
