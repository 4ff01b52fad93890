import json

import pytest

from door.redaction import Redactor
from sealing.errors import WorlddoorError
from worlddoor.running.conversation import AgentError
from worlddoor.running.url_agent import read_answer

CALL = {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}


def completion(**message):
    return json.dumps({"choices": [{"index": 0, "message": {"role": "assistant", **message}}]}).encode()


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (completion(content="Done.", refusal=None, tool_calls=None), "Done."),
        (completion(content=[{"type": "text", "text": "Do"}, {"type": "text", "text": "ne."}]), "Done."),
        (completion(content=None, refusal="I cannot."), "I cannot."),
        (completion(content="Done.", tool_calls=[CALL]), "Done."),
        (completion(content=""), ""),
    ],
)
def test_the_answer_is_the_text_of_the_first_choice(body, text):
    assert read_answer(200, body, Redactor()) == text


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (500, b"Internal Server Error", "failed with status 500: Internal Server Error"),
        (503, b'{"error": {"type": "server_error", "message": "No \\"model\\""}}', 'status 503: No "model"$'),
        (200, completion(content=None, tool_calls=[CALL]), "must call its tools itself"),
        (200, completion(content=[{"type": "image_url"}]), "no chat completion"),
        (200, completion(content=7), "no chat completion"),
        (200, completion(), "no chat completion"),
        (200, b'{"choices": []}', "no chat completion"),
        (200, b'data: {"choices": []}\n\n', "not as a stream"),
    ],
)
def test_an_error_or_an_answer_without_text_is_the_agents_failure(status, body, reason):
    with pytest.raises(AgentError, match=reason):
        read_answer(status, body, Redactor())


@pytest.mark.parametrize(
    ("status", "cure"), [(307, "--agent-url"), (401, "--agent-header"), (404, "/chat/completions"), (429, "--jobs")]
)
def test_a_request_that_is_turned_away_is_the_harnesss_failure(status, cure):
    with pytest.raises(WorlddoorError, match=f"status {status}: no, .redacted.*{cure}"):
        read_answer(status, b"no, sk-1234567890", Redactor(["sk-1234567890"]))
