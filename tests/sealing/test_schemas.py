"""The published schemas, and the frozen vectors. A vector that fails means that old bundles no longer verify."""

import base64
import json
import re
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from sealing import schemas
from sealing.config.manifest import ManifestSummary
from sealing.crypto import keys
from sealing.errors import EvidenceError
from sealing.formats import evidence
from sealing.formats.attempts import Authority
from sealing.formats.evidence import Expectation, Verifier

ROOT = Path(__file__).parents[2]
SCHEMAS = ROOT / "schemas"
VECTORS = SCHEMAS / "v1/vectors"


def read(name):
    if name is None:
        return None
    data = (VECTORS / name).read_bytes()
    return list(map(json.loads, data.splitlines())) if name.endswith(".jsonl") else json.loads(data)


def payload(name):
    return json.loads(base64.b64decode(read(f"packets/{name}.json")["payload"]))


def errors(schema, document):
    validator = Draft202012Validator(json.loads((SCHEMAS / f"{schema}.schema.json").read_text()))
    return [error.message for error in validator.iter_errors(document)]


CASES, SECRET = read("cases.json")["cases"], read("cases.json")["secret"]
PEM = (VECTORS / "public-key.pem").read_text()


def test_the_committed_schemas_are_those_of_the_models():
    committed = {str(file.relative_to(SCHEMAS)): file.read_text() for file in SCHEMAS.rglob("*.schema.json")}
    del committed["v1/row.schema.json"], committed["v1/result.schema.json"]

    assert committed == schemas.generate(), "Run `python -m sealing.schemas`, and commit what it writes."


def test_an_editor_accepts_a_schema_key_and_no_other_unknown_one(returns):
    manifest = {"profile": "a", "environment": "development", "revision": "b", "requires": ">=0.1"}
    scenario = {"worker_budget_seconds": {"a": 2}, "faults": [{"tool": "a", "mode": "error", "on_call": 1, "body": {}}]}

    for schema, document in {"contract": returns, "scenario": scenario, "manifest": manifest}.items():
        assert errors(schema, document | {"$schema": f"{schema}.schema.json"}) == []
        assert errors(schema, document | {"other": 1}) != []


@pytest.mark.parametrize(
    ("schema", "documents"),
    [
        ("envelope", [read(f"packets/{name}.json") for name in ("attempt", "ready", "final")]),
        ("attempt", [payload("attempt")]),
        ("evidence", [payload(name) for name in ("ready", "final", "rows-only")]),
        ("row", read("rows/signed.jsonl")),
        ("result", [read("results/signed.json")]),
    ],
)
def test_what_version_1_wrote_still_fits_its_schema(schema, documents):
    assert [error for document in documents for error in errors(f"v1/{schema}", document)] == []


def test_a_secret_still_gives_the_same_key_signature_and_pseudonyms():
    authority, expected = Authority(SECRET), read("expectations/ready.json")["evaluation"]
    manifest = ManifestSummary(**{key: expected[key] for key in ManifestSummary.model_fields})

    assert evidence.public_key(keys.signing_key(SECRET).public_key()).public_key == PEM
    assert authority.facts(authority.read(read("packets/attempt.json")), manifest).model_dump() == expected


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_each_vector_gets_its_answer(case):
    with pytest.raises(EvidenceError, match=case["refusal"]) if case["refusal"] else nullcontext():
        expected = Expectation(**read(case["expectation"]))
        if expected.stage == "final":
            expected = expected.final(read(case["rows"]), read(case["result"]))
        verified = Verifier(PEM).verify((VECTORS / case["packet"]).read_bytes(), expected, archived=True)
        assert verified.trial_id == expected.trial_id


RUN_THE_CASES = """
import { readFileSync } from "node:fs";
const text = (name) => readFileSync(name, "utf8");
for (const { name, packet, expectation, rows, result } of JSON.parse(text("cases.json")).cases) {
  const lines = rows && text(rows).trim().split("\\n");
  const found = [lines?.map((line) => JSON.parse(line)), result && JSON.parse(text(result))];
  try {
    verifyEvidence(text("public-key.pem"), text(packet), JSON.parse(text(expectation)), ...found);
    console.log(name);
  } catch {}
}
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_the_verifier_in_the_docs_passes_the_valid_vectors_and_no_other():
    [verifier] = re.findall(r"```js\n(.*?)```", (ROOT / "docs/evidence.md").read_text(encoding="utf-8"), re.DOTALL)

    passed = subprocess.check_output(
        ["node", "--input-type=module"], input=verifier + RUN_THE_CASES, cwd=VECTORS, text=True
    )

    assert passed.splitlines() == [case["name"] for case in CASES if case["refusal"] is None]
