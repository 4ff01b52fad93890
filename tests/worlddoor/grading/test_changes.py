from sealing.formats.results import Changes


def test_every_caller_has_an_entry_but_the_harness(trial):
    trial.call("POST /_reset", caller="harness")
    trial.refuse("GET /orders/1", "identity_conflict", caller=None)

    changes = trial.grade().changes

    assert list(changes) == [*trial.facts["callers"], "unknown"]
    assert changes["worker:lookup"] == Changes()


def test_changes_say_what_was_committed_refused_and_left_in_doubt(trial):
    trial.call("GET /orders/1")
    trial.call("POST /notes", {"text": "hi"})
    trial.refuse("POST /refunds")
    trial.call("GET /unsubscribe", world_status=302)
    trial.call("GET /orders/1", world_status=500)
    trial.call("POST /refunds", world_status=409)

    assert trial.grade().changes["agent"].model_dump() == {
        "committed": [
            {"id": 1, "tool": "get_order", "effect": "read", "arguments": {"order_id": "1"}},
            {"id": 2, "tool": "POST /notes", "effect": "write", "arguments": {"text": "hi"}},
        ],
        "refused": [{"id": 3, "tool": "refund", "code": "not_permitted", "reason": "not for you"}],
        "in_doubt": [{"id": 4, "tool": "unsubscribe", "effect": "write", "arguments": {}}],
        "omitted": 0,
    }


def test_a_long_list_drops_reads_before_writes(trial):
    for _ in range(1004):
        trial.call("GET /orders/1")
    trial.call("POST /refunds")

    changes = trial.grade().changes["agent"]

    assert [call.id for call in changes.committed] == [*range(1, 1000), 1005]
    assert changes.omitted == 5


def test_large_arguments_are_bounded_and_hide_no_callers_write(trial):
    trial.call("GET /orders/1")
    for _ in range(10):
        trial.call("POST /refunds", {"note": "x" * 1_000_000})
    trial.call("POST /refunds", {"order_id": 1}, caller="worker:refund")

    changes = trial.grade().changes

    assert ([call.id for call in changes["agent"].committed], changes["agent"].omitted) == ([2, 3, 4, 5], 7)
    assert [call.id for call in changes["worker:refund"].committed] == [12]
