"""The command's own `main`, without the cost of a new Python, for commands that start no server."""

import sys
from subprocess import CompletedProcess

import pytest

from worlddoor.cli import main


@pytest.fixture(name="cli")
def cli_fixture(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["worlddoor", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return cli
