"""The order of refusals is split between Python and SQL. This gives a call every mix of reasons to be refused."""

from itertools import combinations

import psycopg

from door.decision import Code
from tests.harness.sidecar import HTTP
from tests.proxy.control.test_evaluation import AUTHORITY, CONTRACT, MANIFEST, SETTINGS

# What each reason changes in a call that would otherwise be served, in the order in which the reasons apply.
REASONS = {
    Code.METHOD_NOT_SUPPORTED: {"method": "PUT"},
    Code.TOO_LARGE: {"padding": "x" * 20_000},
    Code.IDENTITY_CONFLICT: {"headers": {"X-Worlddoor-Actor": "bank"}},
    Code.OVERLOADED: {"body": b"x" * 200},
    Code.LIMITS_UNREADABLE: {"marker": "unstorable"},
    Code.NO_ACTIVE_TRIAL: {"closed": True},
    Code.DEADLINE_PASSED: {"late": True},
    Code.NOT_PERMITTED: {"override": "&_method=GET"},
    Code.CAPABILITY_FORBIDDEN: {"path": "/payments"},
    Code.RULE_VIOLATED: {"amount": 9},
}
RULE = '[[rules]]\nid = "cap"\ntools = ["effect:write"]\nrequire = { amount = { max = 5 } }\n'
PLAIN = {"method": "POST", "path": "/messages", "padding": "", "marker": "", "override": "", "headers": {}, "body": b""}
PLAIN["amount"] = 1


def test_the_first_reason_that_applies_decides(empty_database, serve, world, tmp_path):
    contract, manifest = tmp_path / "contract.toml", tmp_path / "manifest.toml"
    contract.write_text(CONTRACT + RULE)
    manifest.write_text(MANIFEST.replace("SANDBOX", world.url))
    settings = SETTINGS | {"WORLDDOOR_DATABASE_URL": empty_database, "WORLDDOOR_MAX_HELD_BYTES": "100"}
    client = serve(contract, "--evaluation", manifest, env=settings).client
    with psycopg.connect(empty_database) as connection:
        connection.execute("ALTER TABLE worlddoor.action_log ADD CHECK (query NOT LIKE '%unstorable%')")

    def address(closed, late):
        room = client.create_world(AUTHORITY.new_room())
        trial = client.start_trial(room.name, {"worker_budget_seconds": 0 if late else 300})
        client.admit(trial.trial_id, AUTHORITY.sign(AUTHORITY.prepare(room.name), trial))
        if closed:
            client.close_trial(trial.trial_id)
        return room.env["REFUND_API_URL"]

    addresses = {(closed, late): address(closed, late) for closed in (False, True) for late in (False, True)}

    def refusal(reasons):
        call = PLAIN | {key: value for reason in reasons for key, value in REASONS[reason].items()}
        target = "{path}?amount={amount}&a={marker}{override}&b={padding}".format(**call)
        url = addresses["closed" in call, "late" in call] + target
        reply = HTTP.request(call["method"], url, headers=call["headers"], content=call["body"])
        return reply.headers.get("X-Worlddoor-Refusal")

    mixes = [mix for size in range(1, len(REASONS) + 1) for mix in combinations(REASONS, size)]

    assert list(REASONS) == list(Code)
    assert refusal([]) is None
    assert {mix: code for mix in mixes if (code := refusal(mix)) != mix[0]} == {}
    assert world.requests == []
