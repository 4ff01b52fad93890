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
