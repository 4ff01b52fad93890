import json

import pytest

from door.messages.answers import altered, unwrapped

ORDER = {"note": "", "paid": True}
TEXT = {"type": "text", "text": json.dumps(ORDER)}


def test_a_change_goes_into_each_copy_that_an_mcp_result_has():
    result = altered({"content": [TEXT], "structuredContent": ORDER}, {"/note": "x"})

    assert json.loads(result["content"][0]["text"]) == result["structuredContent"] == {"note": "x", "paid": True}
    assert ORDER["note"] == ""


def test_an_mcp_results_own_parts_can_be_changed():
    assert altered({"content": [TEXT]}, {"/content/0/text": "x"}) == {"content": [{"type": "text", "text": "x"}]}


@pytest.mark.parametrize("answer", [None, "text", [], {"content": [{"type": "text", "text": "prose"}]}])
def test_an_answer_with_no_such_place_is_not_changed(answer):
    with pytest.raises(LookupError):
        altered(answer, {"/note": "x"})


@pytest.mark.parametrize("answer", [ORDER, {"content": [TEXT]}, {"content": [], "structuredContent": ORDER}])
def test_conditions_read_a_tools_fields_however_they_are_wrapped(answer):
    assert unwrapped(answer)["paid"] is True
