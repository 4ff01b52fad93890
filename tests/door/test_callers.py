import pytest

from door.callers import Caller


@pytest.mark.parametrize(
    ("name", "limited", "under_test"),
    [("agent", False, True), ("worker:a", True, True), ("actor:a", True, False), ("harness", False, False)],
)
def test_a_caller_reads_back_as_the_log_spells_it(name, limited, under_test):
    caller = Caller.parse(name)

    assert (str(caller), caller.limited, caller.under_test) == (name, limited, under_test)


@pytest.mark.parametrize("name", ["worker", "worker:", "actor", "agent:a", "admin", ""])
def test_a_half_spelt_caller_is_rejected_rather_than_left_unlimited(name):
    with pytest.raises(ValueError, match="is not agent, worker:<id> or actor:<id>"):
        Caller.parse(name)
