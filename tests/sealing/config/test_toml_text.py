import tomllib

import pytest

from sealing.config import toml_text


def test_a_document_reads_back_the_same_with_a_block_for_each_table_in_a_list():
    table = {
        "checks": [{"id": "a", "where": {"items.*.id": {"in": [1, 2.5]}}}, {"id": 'b"\n'}],
        "input": "受付\x1b",
        "turns": [],
        "fixture": {"orders": [{"id": 1}]},
    }

    text = toml_text.document(table)

    assert tomllib.loads(text) == table
    assert [line for line in text.splitlines() if line.startswith("[")] == ["[[checks]]", "[[checks]]"]


def test_a_null_is_refused():
    with pytest.raises(TypeError):
        toml_text.document({"fixture": {"note": None}})
