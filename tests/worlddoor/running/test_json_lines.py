import os
from contextlib import ExitStack

import pytest

from door.redaction import Redactor
from tests.harness.commands import eventually
from worlddoor.running.json_lines import MESSAGE_BYTES, JsonLines, StrayLineError
from worlddoor.running.processes import ProcessGroup

ECHO = "sed -u s/user/assistant/"
HELLO = '{"role": "assistant", "content": "hello"}'


@pytest.fixture
def child():
    def start(script):
        def spawn(pipes):
            return ProcessGroup(["/bin/sh", "-c", script], os.environ, pipes=pipes)

        lines = JsonLines("assistant", spawn, Redactor(["a secret of some length"]), cleanup)
        cleanup.callback(lines.process.facts)
        return lines

    with ExitStack() as cleanup:
        yield start


def receive(lines):
    eventually(lambda: any(lines.is_ready(0.01) for _ in range(100)))
    return lines.receive()


@pytest.mark.parametrize("text", ["", 'two\n"lines"\u2028 受付 👩‍💻', "x" * 200_000], ids=["empty", "unicode", "long"])
def test_a_message_of_any_text_or_length_is_one_line(child, text):
    lines = child(ECHO)
    lines.send(text)

    assert receive(lines) == text

    lines.close_input()

    assert receive(lines) is None


@pytest.mark.parametrize(
    "printed",
    [rf"\n \n{HELLO}\r\n\n", HELLO, rf"\357\273\277{HELLO}\n", '{"content": "hello", "role": "assistant", "usage": 3}'],
    ids=["blank lines and CRLF", "no last newline", "byte order mark", "more keys"],
)
def test_harmless_variations_of_a_line_are_read(child, printed):
    lines = child(f"printf '{printed}'")

    assert [receive(lines), receive(lines)] == ["hello", None]


@pytest.mark.parametrize(
    "line",
    [
        "Loading the model...",
        '{"level": "info"}',
        '{"role": "user", "content": "hello"}',
        '{"role": "assistant", "content": null}',
        '{"role": "assistant", "content": "a", "content": "b"}',
        f"You: {HELLO}",
    ],
)
def test_any_other_line_is_quoted_with_the_cure(child, line):
    with pytest.raises(StrayLineError, match="Print anything else to standard error") as raised:
        receive(child(f"echo '{line}'"))

    assert line in str(raised.value)


def test_a_quotation_is_never_cut_inside_a_secret(child):
    with pytest.raises(StrayLineError) as raised:
        receive(child(f"echo {'x' * 190}a secret of some length and more"))

    assert "x[redacted]…" in str(raised.value)


def test_a_line_without_end_is_refused_at_the_limit(child):
    with pytest.raises(StrayLineError, match="more than 8 MiB"):
        receive(child("cat /dev/zero"))


def test_a_child_that_never_reads_holds_nothing_up(child):
    lines = child("exec sleep 600")
    lines.send("x" * MESSAGE_BYTES)

    assert not any(lines.is_ready(0) for _ in range(3))


def test_an_exit_is_seen_although_a_grandchild_holds_the_output_open(child):
    assert receive(child("sleep 600 &")) is None
