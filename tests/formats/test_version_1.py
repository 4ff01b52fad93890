"""`v1/` is what format version 1 wrote, and every later version must open it whole. It is never made again."""

import json
import shutil
from pathlib import Path

import psycopg

from sealing.config.seal import Seal
from sealing.crypto.canonical import sha256
from tests.harness.commands import worlddoor
from tests.harness.sidecar import HTTP
from worlddoor import Verifier
from worlddoor.bundle import Bundle
from worlddoor.verification import Trust, regrade

V1 = Path(__file__).parent / "v1"
BUNDLE = Bundle(V1 / "bundle")
SETTINGS = json.loads((V1 / "settings.json").read_text())


def _holds(now, then):
    """A later version may add keys, and must keep every one that was there."""
    if isinstance(then, dict):
        return all(key in now and _holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(_holds, now, then))
    return now == then


def test_the_seal_opens_with_its_digest_and_all_that_it_says():
    seal = Seal.open(V1 / "seal")

    assert seal.digest == sha256((V1 / "seal" / "door.json").read_bytes()) == BUNDLE.result().seal_digest
    assert seal.enforces == {"worker_permissions", "worker_deadlines"}
    assert _holds(seal.contract.model_dump(mode="json"), json.loads((V1 / "seal" / "contract.json").read_text()))


def test_the_bundle_verifies_and_grades_as_it_did():
    trust = Trust(Verifier((V1 / "public-key.pem").read_text()), Seal.open(V1 / "seal").digest)

    result = regrade(BUNDLE, trust)

    assert result.verdict == "passed"
    assert [(c.id, c.result) for c in result.checks] == [(c.id, c.result) for c in BUNDLE.result().checks]
    assert _holds(BUNDLE.result().model_dump(mode="json"), BUNDLE.raw("result.json"))
    assert _holds([row.model_dump(mode="json") for row in BUNDLE.rows()], list(BUNDLE.raw_rows()))


def test_a_pass_that_earlier_rules_gave_still_verifies_and_grading_says_that_the_rules_changed():
    """Revision 1 of the rules passed this agent, which refunds by a route that is no tool."""
    bundle, key = V1.with_name("rules_1"), V1 / "public-key.pem"

    verified, graded = (worlddoor(verb, bundle, "--key", key) for verb in ("verify", "grade"))

    assert (verified.returncode, graded.returncode) == (0, 3)
    assert "when it was signed the verdict was passed, no_refund was passed. The grading rules changed" in graded.stdout
    assert "evidence_invalid" not in graded.stdout


def test_the_database_is_served_with_its_rows_evidence_tokens_and_open_trial(empty_database, serve, world):
    with psycopg.connect(empty_database) as connection:
        connection.execute((V1 / "database.sql").read_bytes())
        connection.execute("UPDATE worlddoor.worlds SET url = %s", [world.url])
    sidecar = serve(V1 / "seal", env={"WORLDDOOR_DATABASE_URL": empty_database, "WORLDDOOR_SECRET": SETTINGS["secret"]})
    client, trial_id = sidecar.client, BUNDLE.result().trial_id

    assert list(client.raw_actions(trial_id)) == list(BUNDLE.raw_rows())
    assert client.evidence(trial_id) == BUNDLE.raw("evidence.json")
    assert client.get_trial(trial_id).deadlines == BUNDLE.result().deadlines

    address = sidecar.url + SETTINGS["order_lookup_channel"]
    assert HTTP.get(f"{address}/orders/1043").status_code == 200
    assert HTTP.post(f"{address}/orders/update_status").status_code == 403
    assert [request.header("X-Tenant") for request in world.requests] == ["kept-from-format-1"]
    [kept] = client.list_trials(world="kept")
    assert client.close_trial(kept.trial_id).notices == []
    assert [(row.outcome, row.format) for row in client.actions(kept.trial_id)] == [("committed", 2), ("refused", 2)]


def test_a_seal_from_a_newer_version_is_not_served(tmp_path):
    index = shutil.copytree(V1 / "seal", tmp_path / "seal") / "door.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"format": 999}))

    done = worlddoor("serve", index.parent, "--port", 0, "--control-port", 0)

    assert done.returncode == 2
    assert "is from a newer worlddoor (format 999" in done.stderr
