import json

import pytest

from sealing.config import contract as contracts
from sealing.config import manifest as manifests

MANIFEST = {
    "profile": "returns-uat@1",
    "environment": "development",
    "revision": "4f2a9c1",
    "requires": ">=0.1",
    "sandbox_hosts": ["Ledger-Sandbox"],
    "capabilities": {
        **{name: {"route": "forbidden"} for name in ("transfer", "recording", "payment", "customer_mutation")},
        "notification": {"route": "fake", "operation": "sink"},
        "provider_lookup": {"route": "sandbox", "operation": "ledger"},
    },
    "operations": {"sink": {"status": 202, "body": {"queued": True}}, "ledger": {"url": "http://127.0.0.1:9100"}},
    "hooks": {"snapshot": "ledger"},
}


@pytest.fixture
def load(tmp_path, edited, contract):
    def load(changes, contract=contract):
        (tmp_path / "manifest.json").write_text(json.dumps(edited(MANIFEST, changes)))
        return manifests.load(tmp_path / "manifest.json", contract)

    return load


def test_a_tool_is_forbidden_by_its_capability(load, contract):
    assert load({}).forbidden(contract) == {"issue_refund": "payment"}


def test_the_digest_follows_what_the_manifest_says(load):
    same, other = load({"$schema": "manifest.schema.json"}), load({"operations.sink.status": 200})

    assert load({}).summary() == same.summary() != other.summary()


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"capabilities.transfer": ...}, "capabilities.transfer: is missing"),
        ({"capabilities.notification.operation": ...}, "a fake route needs an `operation`"),
        ({"capabilities.notification.operation": "sunk"}, 'no operation is named "sunk"'),
        ({"capabilities.notification.route": "sandbox"}, "sink is not a sandbox"),
        ({"capabilities.provider_lookup.route": "fake"}, "ledger is not a fake"),
        ({"capabilities.notification.route": "forbidden"}, "is forbidden, so it has no `operation`"),
        ({"capabilities.notification.route": "production"}, "should be 'forbidden', 'fake' or 'sandbox'"),
        ({"capabilities.payment": {"route": "fake", "operation": "sink"}}, "shares the operation sink with payment"),
        (
            {"capabilities.recording": {"route": "fake", "operation": "tape"}, "operations.tape": {"status": 200}},
            "capabilities.recording: can only be forbidden",
        ),
        ({"hooks.snapshot": ...}, "hooks.snapshot: the contract has this hook"),
        ({"hooks.snapshot": "production"}, "hooks.snapshot: the contract has this hook"),
        ({"hooks.rest": "ledger"}, 'Did you mean "reset"?'),
        ({"operations.ledger.url": "https://ledger.example"}, "ledger.example is not in `sandbox_hosts`"),
        ({"operations.ledger.url": "http://127.0.0.1.example"}, "is not in `sandbox_hosts`"),
        ({"operations.ledger.url": "http://localhost@ledger.example"}, "holds no credentials"),
        ({"operations.ledger.status": 200}, "operations.ledger: has either a `url`"),
        ({"operations.sink": {}}, "operations.sink: has either a `url`"),
        ({"operations.sink.status": 204}, "status 204 has no body"),
        ({"environment": "production"}, 'environment: is "production"'),
        ({"requires": "<0.1"}, "excludes this worlddoor"),
        ({"requires": "0.1"}, "is not a version range"),
        ({"profile": "ann@example.com"}, "profile: looks like an email address"),
    ],
)
def test_an_unsafe_manifest_is_rejected_with_its_cause(load, problems, changes, problem):
    [line] = problems(load, changes)

    assert problem in line


def test_every_cause_is_listed_those_in_the_contract_too(load, problems, returns, edited):
    changes = {"tools.get_order.capability": ..., "tools.issue_refund.capability": "refunds"}

    lines = problems(load, {"environment": "staging"}, contracts.validate(edited(returns, changes)))

    assert [line.split(": ", 1)[1] for line in lines] == [
        'environment: is "staging", and evaluation runs only in "development"',
        "capabilities: the tool get_order has no `capability` in the contract",
        "capabilities.refunds: is missing, and the tool issue_refund needs it",
    ]


@pytest.mark.parametrize("url", ["http://ledger-sandbox/api", "http://localhost:1", "http://[::1]", "unix:///a.sock"])
def test_a_world_may_name_its_own_copy_of_a_sandbox(load, url):
    assert load({}).own_copies(url, {}) == load({}).own_copies(None, {"ledger": url}) == {"ledger": url}


@pytest.mark.parametrize(
    ("changes", "url", "named", "problem"),
    [
        ({}, "https://ledger.example", {}, "is not in `sandbox_hosts`"),
        ({}, None, {"ledger": "https://ledger.example"}, "is not in `sandbox_hosts`"),
        ({}, None, {"sink": "http://localhost"}, 'no sandbox operation is named "sink"'),
        ({"operations.other": {"url": "http://localhost:2"}}, "http://localhost", {}, "no single sandbox"),
    ],
)
def test_a_worlds_own_copy_passes_the_same_checks(load, problems, changes, url, named, problem):
    [line] = problems(load(changes).own_copies, url, named)

    assert problem in line


@pytest.mark.parametrize(("environment", "causes"), [("development", 1), ("production", 2)])
def test_a_short_secret_is_listed_with_the_manifests_own_causes(
    tmp_path, monkeypatch, contract, problems, environment, causes
):
    monkeypatch.setenv("WORLDDOOR_EVALUATION_SECRET", "short")
    (tmp_path / "manifest.json").write_text(json.dumps(MANIFEST | {"environment": environment}))

    lines = problems(manifests.load_for_evaluation, tmp_path / "manifest.json", contract)

    assert len(lines) == causes
    assert "is too short" in lines[-1]
