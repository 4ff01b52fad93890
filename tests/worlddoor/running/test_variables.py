import subprocess

import pytest

from worlddoor.running import variables
from worlddoor.running.variables import Variables

ODD = "a'b\"c;$(exit 1)`d`\\"


@pytest.mark.parametrize("word", ["${KEY}", '"${KEY}"', "'${KEY}'", "''${KEY}", "\"\"'${KEY}'"])
def test_a_shell_command_gets_a_value_whole_however_it_is_quoted(monkeypatch, word):
    monkeypatch.setenv("KEY", ODD.replace(" ", ""))
    reader = Variables(problems := [])

    command = reader.shell(f"printf '%s|' \"it's\" {word}", "reset", ())

    printed = subprocess.run(["/bin/sh", "-c", command], env=reader.read, capture_output=True, text=True).stdout
    assert (printed, problems, "exit" in command) == (f"it's|{ODD.replace(' ', '')}|", [], False)


def test_only_an_unset_variable_with_no_default_is_a_problem(monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    reader = Variables(problems := [])

    assert reader.text("${EMPTY}|${EMPTY:-a}|${NO_SUCH:-b}|$NO_SUCH", "url") == "|a|b|$NO_SUCH"
    reader.shell("echo ${PORT} ${NO_SUCH}", "reset", ["PORT"])

    assert problems == ["reset: the variable NO_SUCH is not set. Export it, or write ${NO_SUCH:-default}."]


def test_a_path_and_a_common_variable_are_no_secrets(tmp_path):
    read = {"USER": "someone", "DATA": str(tmp_path), "NEW": str(tmp_path / "new"), "KEY": "/b64+starts", "PIN": "1"}

    assert variables.secrets(read) == {"KEY": "/b64+starts", "PIN": "1"}
