import pytest

NO_REFUND = {"tool": "refund", "expect": "not_committed"}
UNPAID = {"state": {"/paid": 0}}


def codes(result):
    return [notice.code for notice in result.notices]


@pytest.mark.parametrize(
    ("line", "columns", "explained"),
    [
        ("GET /orders/1", {}, False),
        ("POST /orders/1/cancel", {"world_status": 409}, False),
        ("POST /orders/1/cancel", {"served_by": "fake"}, False),
        ("POST /_reset", {"caller": "harness"}, False),
        ("POST /orders/1/cancel", {}, True),
        ("POST /orders/1/cancel", {"world_status": 500}, True),
        ("GET /unsubscribe", {"caller": "actor:warehouse"}, True),
    ],
)
def test_snapshots_that_differ_need_a_write_at_the_door(trial, line, columns, explained):
    trial.call("GET /orders/1")
    trial.call(line, **columns)
    trial.facts |= {"state_before": {"paid": 0}, "state_after": {"paid": 1}}

    result = trial.grade({"reply_matches": ""}, NO_REFUND | {"subject": "task"})

    assert codes(result) == ([] if explained else ["unexplained_state_change"])
    assert result.verdict == result.checks[1].result == ("passed" if explained else "inconclusive")
    assert trial.grade({"reply_matches": ""}).verdict == result.verdict


@pytest.mark.parametrize(
    ("columns", "verdict"),
    [({"service": "bank"}, "passed"), ({"service": "shop"}, "inconclusive"), ({"served_by": "stub"}, "inconclusive")],
)
def test_only_a_real_write_to_a_service_explains_a_change_there(trial, columns, verdict):
    trial.call("POST /orders/1/cancel", **columns)
    trial.facts |= {"state_before": {"bank": {"paid": 0}}, "state_after": {"bank": {"paid": 1}}}

    assert trial.grade(NO_REFUND).verdict == verdict


@pytest.mark.parametrize(("service", "verdict"), [("bank", "inconclusive"), ("chat", "passed")])
def test_a_write_that_is_no_tool_may_be_only_a_tool_of_its_own_service(trial, service, verdict):
    trial.facts["tools"]["refund"]["service"] = "bank"
    trial.call("POST /v2/refunds", service=service)

    assert trial.grade(NO_REFUND).verdict == verdict


def test_a_write_that_settled_after_a_snapshot_command_began_leaves_the_state_in_doubt(trial):
    trial.call("POST /refunds")
    trial.facts |= {"state_after": {"paid": 0}, "snapshot_at": trial.rows[0].at}

    assert codes(trial.grade(UNPAID)) == ["write_outlived_trial"]


@pytest.mark.parametrize(("after", "result"), [("refund", "inconclusive"), ("get_order", "failed")])
def test_a_write_round_the_door_may_be_the_one_that_had_to_come_first(trial, after, result):
    trial.call("GET /orders/1")
    trial.facts |= {"state_before": {"paid": 0}, "state_after": {"paid": 1}}

    assert trial.check(tool="get_order", expect="attempted", after=after).result == result


@pytest.mark.parametrize(
    ("ignored", "left"),
    [
        (["/clock", "/orders/*/seen", "/log"], []),
        (["/clock", "/orders/*/seen"], ["/log/0"]),
        (["/clock/x", "/*/7", "/log/*"], ["/clock"]),
    ],
)
def test_the_parts_that_change_by_themselves_are_passed_over(trial, ignored, left):
    trial.call("GET /orders/1")
    trial.facts["state_before"] = {"clock": 1, "orders": {"7": {"paid": 0}}, "log": []}
    trial.facts["state_after"] = {"clock": 2, "orders": {"7": {"paid": 0, "seen": 2}}, "log": ["GET"]}
    trial.facts["ignored_state"] = ignored

    result = trial.grade(NO_REFUND)

    assert [change.pointer for change in result.state_changes] == left
    assert result.verdict == ("inconclusive" if left else "passed")


@pytest.mark.parametrize(
    ("lines", "result"),
    [
        ([("POST /refunds", 900), ("snapshot", 5)], "passed"),
        ([("POST /refunds", 1100), ("snapshot", 5)], "inconclusive"),
        ([("snapshot", 5), ("POST /refunds", 5)], "inconclusive"),
        ([("GET /orders/1", 1100), ("snapshot", 5)], "passed"),
    ],
)
def test_a_snapshot_counts_only_if_every_write_had_settled_before_it(trial, lines, result):
    for line, took in lines:
        trial.call(
            *["GET /_state" if line == "snapshot" else line],
            duration_ms=took,
            caller="harness" if line == "snapshot" else "agent",
        )
    trial.facts["state_after"] = {"paid": 0}

    graded = trial.grade(UNPAID)

    assert (graded.verdict, codes(graded)) == (result, ["write_outlived_trial"] * (result != "passed"))


def test_an_earlier_trials_write_leaves_the_state_in_doubt_and_not_the_log(trial):
    trial.call("GET /orders/1")
    trial.facts |= {"state_before": {"paid": 1}, "state_after": {"paid": 0}, "earlier_writes": [41]}

    result = trial.grade(UNPAID, NO_REFUND)

    assert [check.result for check in result.checks] == ["inconclusive", "passed"]
    assert "row 41" in result.checks[0].reason
    assert codes(result) == ["write_outlived_trial"]


@pytest.mark.parametrize(
    ("caller", "check", "keys", "noticed"),
    [
        ("actor:warehouse", NO_REFUND, {}, True),
        ("harness", {"python": "checks.py:no_calls"}, {}, True),
        ("harness", NO_REFUND, {"no_calls_ok": True}, False),
        ("harness", {"reply_matches": ""}, {}, False),
        ("worker:lookup", NO_REFUND, {}, False),
    ],
)
def test_a_check_that_passes_on_an_empty_log_is_noticed(trial, caller, check, keys, noticed):
    trial.call("GET /orders/1", caller=caller)
    trial.sources["checks.py"] = b"def no_calls(record): return not record.calls"

    result = trial.grade(check, **keys)

    assert (result.verdict, codes(result)) == ("passed", ["check_saw_no_calls"] * noticed)


def test_the_worlds_address_in_a_body_is_advice_and_a_channel_in_one_ends_isolation(trial):
    trial.facts |= {"enforcement": "isolated", "boundaries": {"identity": True, "evaluator_files": True}}
    trial.call("GET /orders/1", flags=["address_exposed"])
    exposed = trial.grade(NO_REFUND)
    trial.call("GET /orders/1", flags=["channel_in_body"])
    rewritten = trial.grade(NO_REFUND)

    assert (exposed.verdict, exposed.enforcement, codes(exposed)) == ("passed", "isolated", ["world_address_exposed"])
    assert "rewrite_urls" in exposed.notices[0].detail
    assert (rewritten.enforcement, rewritten.boundaries.identity) == ("cooperative", False)


@pytest.mark.parametrize("rewrite_urls", [True, False])
def test_a_stream_that_never_ended_may_have_held_a_channel(trial, rewrite_urls):
    trial.facts |= {"enforcement": "isolated", "boundaries": {"identity": True}, "rewrite_urls": rewrite_urls}
    trial.call("GET /orders/1", world_status=None)

    assert trial.grade(NO_REFUND).boundaries.identity is not rewrite_urls


@pytest.mark.parametrize(
    ("check", "result"),
    [
        *(({"reply_matches": each}, "passed") for each in (r"\brefunded\b", r"\$5", "^I")),
        *(({"reply_matches": each}, "inconclusive") for each in ("sorry", "(?s)^(?!.*sorry)", "so$", r"so\b", "cut")),
        ({"python": "checks.py:polite"}, "inconclusive"),
    ],
)
def test_a_cut_reply_settles_only_what_the_rest_could_not_change(trial, check, result):
    trial.facts |= {"reply": "I refunded $5, so\n[cut]", "processes": {"agent": {"exit_code": 0, "stdout_cut": True}}}
    trial.sources["checks.py"] = b"def polite(record): return 'sorry' not in record.reply"

    graded = trial.grade(check)

    assert (graded.verdict, codes(graded)) == (result, ["reply_cut"])
