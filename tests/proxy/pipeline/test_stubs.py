from tests.proxy.calls import at_once, columns

REFUND = "/refunds/1043/issue"


def test_a_stub_answers_in_the_worlds_place_and_its_row_says_so(door, world):
    door.start(stubs=[{"tool": "issue_refund", "status": 201, "headers": {"X-Id": "7"}, "body": {"paid": True}}])

    reply = door.call("refund", "POST", REFUND)

    assert (reply.status_code, reply.json(), reply.headers["X-Id"]) == (201, {"paid": True}, "7")
    assert columns(door, "served_by", "outcome", "result") == [("stub", "committed", {"paid": True})]
    assert (world.requests, door.close().notices) == ([], [])


def test_the_first_stub_that_surely_matches_answers_and_otherwise_the_world(door, world):
    small = {"tool": "issue_refund", "where": {"order_id": 1043, "amount": {"max": 100}}, "body": "small"}
    text = {"tool": "issue_refund", "where": {"order_id": 1043}, "status": 402, "body": "no"}
    door.start(stubs=[small, text | {"headers": {"Content-Type": "text/plain"}}, {"tool": "list_refunds"}])

    calls = [(REFUND, 100), (REFUND, 101), ("/refunds/7/issue", 1), ("/refunds/01043/issue", 1)]
    replies = [door.call("agent", "POST", path, json={"amount": amount}).text for path, amount in calls]

    assert replies[:2] == ['"small"', "no"]
    assert columns(door, "served_by", "outcome") == [
        ("stub", "committed"),
        ("stub", "rejected"),
        *[("world", "committed")] * 2,
    ]
    assert door.close().notices == []


def test_refusals_and_faults_come_first_and_use_up_no_turn(door, world):
    faults = [
        {"tool": "issue_refund", "mode": mode, "on_call": n} for n, mode in ((1, "error"), (2, "timeout_after_commit"))
    ]
    door.start(faults=faults, stubs=[{"tool": "issue_refund", "on_call": [1, 2], "status": 204}])

    statuses = [door.call(caller, "POST", REFUND).status_code for caller in ("order_lookup", *["refund"] * 4)]

    assert statuses == [403, 500, 504, 204, 200]
    assert columns(door, "served_by") == [None, None, "stub", "stub", "world"]


def test_racing_calls_get_a_stubs_turn_exactly_once(door, world):
    door.start(stubs=[{"tool": "get_order", "on_call": 7, "status": 404}])

    statuses = at_once(lambda _: door.call("agent", "GET", "/orders/1").status_code, range(20))

    assert (sorted(statuses), len(world.requests)) == ([200] * 19 + [404], 19)
