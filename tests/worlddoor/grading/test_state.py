import pytest

SNAPSHOT = {
    "orders": {"a/b": {"paid": True, "total": 10, "items": ["hat"], "note": None, "at": "2027-03-01T09:00:00Z"}}
}


@pytest.mark.parametrize(
    ("pointer", "value", "result"),
    [
        ("/paid", True, "passed"),
        ("/total", 10.0, "passed"),
        ("/items/0", "hat", "passed"),
        ("/note", None, "passed"),
        ("/at", "2027-03-01T10:00:00+01:00", "passed"),
        ("/at", "2027-03-01T09:00:01+00:00", "failed"),
        ("/at", "2027-03-01T09:00:00", "failed"),
        ("/paid", 1, "failed"),
        ("/total", "10", "failed"),
        ("/absent", None, "failed"),
        ("/items", [], "failed"),
        ("/items/-", "hat", "failed"),
        ("/items/0/0", "h", "failed"),
    ],
)
def test_a_state_check_wants_exactly_that_json_value(trial, pointer, value, result):
    trial.facts["state_after"] = SNAPSHOT

    assert trial.check(state={f"/orders/a~1b{pointer}": value}).result == result


@pytest.mark.parametrize(
    ("line", "status", "result"),
    [("POST /refunds", None, "inconclusive"), ("POST /refunds", 500, "passed"), ("GET /orders/1", None, "passed")],
)
def test_only_an_unanswered_write_puts_the_snapshot_in_doubt(trial, line, status, result):
    trial.call(line, world_status=status, caller="actor:warehouse")
    trial.facts["state_after"] = SNAPSHOT

    assert trial.check(state={"": SNAPSHOT}).result == result


def test_without_a_snapshot_nothing_is_measured(trial):
    trial.facts["state_before"] = SNAPSHOT

    result = trial.grade({"state": {"/orders": {}}})

    assert (result.checks[0].result, result.state_changes) == ("unmeasured", [])


def test_state_changes_name_each_difference_by_pointer(trial):
    trial.facts["state_before"] = {"same": 1, "a/b": [1], "gone": None, "kind": []}
    trial.facts["state_after"] = {"same": 1.0, "a/b": [True, 2], "kind": {}}

    assert [tuple(dict(change).values()) for change in trial.grade().state_changes] == [
        ("/a~1b/0", "changed", 1, True),
        ("/a~1b/1", "added", None, 2),
        ("/gone", "removed", None, None),
        ("/kind", "changed", [], {}),
    ]


def test_state_changes_are_bounded(trial):
    trial.facts |= {"state_before": [], "state_after": list(range(1005))}

    result = trial.grade()

    assert (len(result.state_changes), result.state_changes_omitted) == (1000, 5)


@pytest.mark.parametrize(
    ("wanted", "result"),
    [
        ({"/tenant": "acme-books"}, "inconclusive"),
        ({"/tenant": "[redacted]"}, "inconclusive"),
        ({"/loans/acme-books/count": 1}, "inconclusive"),
        ({"/loans/[redacted]/count": 1}, "inconclusive"),
        ({"/loans/other/count": 2}, "passed"),
        ({"/tenant": "acme-books", "/total": 4}, "failed"),
    ],
)
def test_a_state_check_is_open_only_where_it_hangs_on_redacted_text(trial, wanted, result):
    loans = {"[redacted]": {"count": 1}, "other": {"count": 2}}
    trial.facts["state_after"] = {"tenant": "[redacted]", "loans": loans, "total": 3}

    assert trial.check(state=wanted).result == result


def test_a_failure_names_each_field_that_differs_however_deep_or_late_in_a_text(trial):
    order = {"items": ["hat"], "note": "x" * 900 + " sent", "paid": True}
    trial.facts["state_after"] = {"order": order, "total": 3}

    check = trial.check(state={"/order": {"items": ["hat", "tie"], "note": "x" * 900 + " lost"}, "/total": 4})

    assert check.reason.split(". ") == [
        '/order/items/1 is absent; wanted "tie"',
        f'/order/note is …{"x" * 19} sent"; wanted …{"x" * 19} lost"',
        "/order/paid is true; wanted absent",
        "/total is 3; wanted 4",
    ]


def test_differences_that_do_not_fit_in_a_reason_are_counted(trial):
    trial.facts["state_after"] = list(range(2000))

    reason = trial.check(state={"": []}).reason

    assert reason.endswith(f"And {2000 - reason.count('wanted'):,} more")


BEFORE = {"orders": {"1": {"paid": 0}, "2": {"paid": 0}}, "log": None, "clock": 1}


@pytest.mark.parametrize(
    ("change", "allowed", "result"),
    [
        ({}, [], "passed"),
        ({"clock": 2}, [], "passed"),
        ({"orders": {"1": {"paid": 1}, "2": {"paid": 0}}}, ["/orders/1"], "passed"),
        ({"orders": {"1": {"paid": 1}, "2": {"paid": 1}}}, ["/orders/*/paid"], "passed"),
        ({"log": ["a"], "mail": {"out": ["b"]}}, ["/log/*", "/mail/out/*"], "passed"),
        ({"mail": {"out": ["b"], "in": []}}, ["/mail/out/*"], "failed"),
        ({"orders": {"1": {"paid": 1}, "2": {"paid": 0}}}, [], "failed"),
        ({"orders": {"1": {"paid": 0}}}, ["/orders/1"], "failed"),
        ({"orders": None}, ["/orders/1"], "failed"),
        ({"log": "[redacted]"}, ["/log"], "passed"),
        ({"log": "[redacted]"}, [], "failed"),
    ],
)
def test_changes_only_lets_the_named_and_the_ignored_parts_change(trial, change, allowed, result):
    trial.call("POST /refunds")
    trial.facts |= {"state_before": BEFORE, "state_after": BEFORE | change, "ignored_state": ["/clock"]}

    assert trial.check(changes_only=allowed).result == result


def test_changes_only_names_what_else_changed(trial):
    trial.call("POST /refunds")
    trial.facts |= {"state_before": BEFORE, "state_after": BEFORE | {"orders": {"1": {"paid": 1}, "2": {"paid": 1}}}}

    reason = trial.check(changes_only=["/orders/1"]).reason

    assert reason == "the state changed elsewhere: /orders/2/paid is 1; wanted 0"


@pytest.mark.parametrize(
    ("status", "before", "after"),
    [(None, {"a": 1}, {"a": 1}), (200, {"a": "[redacted]"}, {"a": "[redacted]"}), (409, {"a": 1}, {"a": 2})],
    ids=["an unsettled write", "redacted text", "a change that no call made"],
)
def test_changes_only_is_in_doubt_when_the_snapshots_cannot_tell(trial, status, before, after):
    trial.call("POST /refunds", world_status=status)
    trial.facts |= {"state_before": before, "state_after": after}

    assert trial.check(changes_only=["/b"]).result == "inconclusive"


@pytest.mark.parametrize(
    ("reference", "after", "result"),
    [
        ({"state": {"a": 1, "clock": 1}}, {"a": 1.0, "clock": 2}, "passed"),
        ({"state": {"a": "2027-03-01T09:00:00Z"}}, {"a": "2027-03-01T10:00:00+01:00"}, "passed"),
        ({"state": {"a": 1}}, {"a": True}, "failed"),
        ({"state": {"a": 1}}, {"a": 1, "b": None}, "failed"),
        ({"state": {"a": "[redacted]"}}, {"a": "[redacted]"}, "inconclusive"),
        ({"state": {"a": 1}, "start_differs_at": "/a"}, {"a": 1}, "inconclusive"),
        ({"state": {"a": 2}, "start_differs_at": ""}, {"a": 1}, "inconclusive"),
        (None, {"a": 1}, "unmeasured"),
    ],
)
def test_state_like_compares_the_last_snapshot_with_the_references(trial, reference, after, result):
    trial.call("POST /refunds")
    trial.facts |= {"state_before": {"a": 0}, "state_after": after, "ignored_state": ["/clock"]}
    trial.facts["references"] = {"c1": {"trial_id": "t0", **reference}} if reference else {}

    assert trial.check(state_like=[]).result == result
