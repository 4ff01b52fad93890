from pathlib import Path

import pytest

from sealing.config.scenario import Scenario
from sealing.errors import InputError
from worlddoor.running.cases import Case
from worlddoor.running.selection import Selection, Shard

TAGS = {"Refund late": ["refunds", "slow"], "refund": ["refunds", "smoke"], "lookup": ["smoke"], "Straße": []}
CASES = [Case(Scenario(name=name, tags=tags), {}, [Path(name)], name) for name, tags in TAGS.items()]


def names(selection, cases=CASES):
    return [case.scenario.name for case in selection.of(cases)]


@pytest.mark.parametrize(
    ("selection", "chosen"),
    [
        (Selection(), list(TAGS)),
        (Selection(texts=["REFUND"]), ["Refund late", "refund"]),
        (Selection(texts=["strasse", "look"]), ["lookup", "Straße"]),
        (Selection(tags=["slow", "smoke"]), ["Refund late", "refund", "lookup"]),
        (Selection(texts=["refund"], tags=["smoke"]), ["refund"]),
        (Selection(tags=["smoke"], failed={"lookup", "Straße", "deleted"}), ["lookup"]),
    ],
)
def test_a_scenario_must_meet_each_kind_and_any_of_one_kind(selection, chosen):
    assert names(selection) == chosen


@pytest.mark.parametrize("total", [1, 2, 3, 4])
def test_shards_share_out_every_scenario_once_and_evenly_in_whatever_order_they_are_named(total):
    shards = [Selection(shard=Shard(number, total)) for number in range(1, total + 1)]

    parts = [names(shard, CASES[:: (-1) ** at]) for at, shard in enumerate(shards)]

    assert sorted(name for part in parts for name in part) == sorted(TAGS)
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


@pytest.mark.parametrize(
    ("selection", "cause"),
    [
        (Selection(texts=["refund", "refnd"]), 'no scenario has "refnd" in its name'),
        (Selection(tags=["smoke", "refund"]), 'Did you mean "refunds"'),
        (Selection(texts=["lookup"], tags=["slow"]), "no scenario matches both"),
        (Selection(shard=Shard(5, 5)), "5/5 is empty"),
        (Selection(failed=set()), "none of these scenarios failed"),
    ],
)
def test_a_selection_that_matches_nothing_is_an_error(selection, cause):
    with pytest.raises(InputError, match=cause):
        names(selection)


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "1/0", "-1/2", "a/b", "1/2/3", ""])
def test_a_bad_shard_is_shown_how_to_write_one(text):
    with pytest.raises(InputError, match="such as 2/4"):
        Shard.parse(text)
