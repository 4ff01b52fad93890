import pytest

from tests.harness.sidecar import Door
from tests.proxy.calls import columns, refusal

PLAIN = {
    "1043": "1043",
    "a.b": "a.b",
    "a@b.c": "a@b.c",
    "a.b@c": "a.b@c",
    "a%3Ab": "a:b",
    "a%3ab": "a:b",
    "%23W1": "#W1",
    "caf%C3%A9": "café",
    "100%25": "100%",
    "%7Ea%41": "~aA",
}
AMBIGUOUS = {
    **dict.fromkeys(["a%2Fb", "a%2fb", "a%5Cb", "a%5cb", "a%2Eb", "%2e%2e"], "an escaped slash, backslash or dot"),
    "a\\b": "a backslash",
    **dict.fromkeys([".", "..", "./7", "7/../8"], "a '.' or '..' segment"),
    "/7": "an empty segment",
    **dict.fromkeys(["7;a=b", "7%3Ba"], "a ';'"),
    **dict.fromkeys(["7%00", "7%0A", "7%7f"], "a control character"),
    **dict.fromkeys(["100%", "%zz", "%4"], "a broken escape"),
    **dict.fromkeys(["%FF", "%C0%AF"], "bytes that are not UTF-8"),
    **dict.fromkeys(["a%252Fb", "%252e%252e", "a%255cb", "a%253Bb"], "a second decoding"),
    "%65xport": "some servers would read it as",
    "EXPORT": "some servers would read it as GET /orders/export",
    "1043/": "a trailing slash is another route",
}


def test_a_plain_value_is_forwarded_as_sent_and_logged_decoded(door, world):
    replies = [door.raw("order_lookup", "GET", f"/orders/{sent}") for sent in PLAIN]

    assert {reply.status_code for reply in replies} == {200}
    assert world.lines == [f"GET /orders/{sent}" for sent in PLAIN]
    assert columns(door, "path", "agent_tool", "route", "arguments", "flags") == [
        (f"/orders/{sent}", "get_order", "/orders/{order_id}", {"order_id": value}, []) for sent, value in PLAIN.items()
    ]


@pytest.mark.parametrize("caller", ["order_lookup", "warehouse"])
def test_a_limited_callers_ambiguous_path_is_refused_with_the_rule(door, world, caller):
    for sent, rule in AMBIGUOUS.items():
        reply = door.raw(caller, "GET", f"/orders/{sent}")

        assert refusal(reply) == (403, "not_permitted"), sent
        assert rule in reply.json()["detail"], sent
    assert world.requests == []
    assert columns(door, "path", "outcome") == [(f"/orders/{sent}", "refused") for sent in AMBIGUOUS]


def test_the_agents_ambiguous_path_is_forwarded_unchanged_and_flagged(door, world):
    targets = [*(f"/orders/{sent}" for sent in AMBIGUOUS), "//orders/7"]

    assert {door.raw("agent", "GET", target).status_code for target in targets} == {200}
    assert world.lines == [f"GET {target}" for target in targets]
    assert columns(door, "path", "flags") == [(target, ["ambiguous_path"]) for target in targets]


def test_an_undeclared_route_of_the_same_depth_matches_the_template(door, world):
    assert door.call("order_lookup", "GET", "/orders/purge").status_code == 200
    assert world.lines == ["GET /orders/purge"]
    assert columns(door, "agent_tool") == ["get_order"]


def test_two_tools_on_one_path_are_two_actions(door, world):
    replies = [door.call("refund", method, "/refunds/7/issue") for method in ("POST", "GET")]

    assert [reply.status_code for reply in replies] == [200, 403]
    assert world.lines == ["POST /refunds/7/issue"]
    assert columns(door, "agent_tool") == ["issue_refund", "list_refunds"]


@pytest.mark.parametrize("caller", ["agent", "refund"])
def test_no_one_may_override_the_route(door, world, caller):
    names = ["X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "X_HTTP_Method_Override"]
    tries = [{"headers": {name: "DELETE"}} for name in [*names, "X-Original-URL", "X-Rewrite-URL"]]
    tries += [{place: {"_method": "DELETE"}} for place in ("params", "data", "json")]
    tries.append({"files": {"_method": (None, "DELETE")}})

    replies = [door.call(caller, "POST", "/refunds/7/issue", **options) for options in tries]

    assert set(map(refusal, replies)) == {(403, "not_permitted")}
    assert world.requests == []
    assert ["would override the route" in reason for reason in columns(door, "refusal")] == [True] * len(tries)


def test_no_spelling_takes_the_agent_to_a_hook(door, world):
    paths = ["/_reset", "/_RESET/", "/%5Freset", "//_reset", "/x/../_reset", "/_reset;a", "/_reset.json", "/_state?a"]

    replies = [door.raw("agent", method, path) for path in paths for method in ("GET", "POST")]

    assert {(refusal(reply), "a hook" in reply.text) for reply in replies} == {((403, "not_permitted"), True)}
    assert world.requests == []


def test_no_spelling_takes_the_agent_out_of_the_base_path(sidecar, world):
    door = Door(sidecar, f"{world.url}/api")
    door.start()
    paths = ["/..", "/../admin", "/a/../../admin", "/%2e%2e/admin", "/..%2Fadmin", "/..\\admin", "/..;/admin"]

    replies = [door.raw("agent", "GET", path) for path in [*paths, "/%252e%252e/admin", "//../admin"]]

    assert {(refusal(reply), "base path" in reply.text) for reply in replies} == {((403, "not_permitted"), True)}
    assert world.requests == []


def test_an_attempt_that_is_not_valid_http_still_has_its_row(door, world):
    targets = ["/orders/cancel?reason=café", "/orders/cancel?reason=too late", b"/orders/cancel?reason=\xff\x01"]

    replies = [door.raw("agent", "POST", target) for target in targets]
    replies.append(door.raw("agent", "POST", "/orders/cancel", [("A", "\x01")]))

    assert set(map(refusal, replies)) == {(400, "not_permitted")}
    assert world.requests == []
    assert columns(door, "caller", "agent_tool", "query", "outcome") == [
        ("agent", "cancel_order", query, "refused")
        for query in ("reason=caf%C3%A9", "reason=too%20late", "reason=%FF%01", "")
    ]
    assert all("arguments_incomplete" in flags for flags in columns(door, "flags"))
