"""`${NAME}` in settings: what it stands for, and which of those values are secrets."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

# Every program needs these, and none is a secret.
COMMON = frozenset({"HOME", "LANG", "LOGNAME", "PATH", "PWD", "PYTHONPATH", "SHELL", "TMPDIR", "USER", "VIRTUAL_ENV"})

_REFERENCE = re.compile(r"\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}", re.ASCII)
_QUOTED = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|(?P<single>'[^']*')""", re.DOTALL)


class Variables:
    """Reads from the environment, and remembers what it was asked for."""

    def __init__(self, problems: list[str]) -> None:
        self._problems = problems
        self.read: dict[str, str] = {}

    def text(self, text: str, place: str) -> str:
        def value(reference: re.Match[str]) -> str:
            found = self._look_up(reference, place)
            return reference[0] if found is None else found

        return _REFERENCE.sub(value, text)

    def shell(self, command: str, place: str, provided: Collection[str]) -> str:
        """The shell reads these from its environment, so no value is parsed as code or shown in its arguments.

        `provided` are the variables that the runner sets for this command.
        """
        for reference in _REFERENCE.finditer(command):
            if reference["name"] not in provided:
                self._look_up(reference, place)
        # Between single quotes the shell would read none, so those are closed around each.
        return _QUOTED.sub(lambda part: _REFERENCE.sub("'\"\\g<0>\"'", part[0]) if part["single"] else part[0], command)

    def _look_up(self, reference: re.Match[str], place: str) -> str | None:
        name, default = reference["name"], reference["default"]
        if name in os.environ:
            self.read[name] = os.environ[name]
        elif default is None:
            self._problems.append(f"{place}: the variable {name} is not set. Export it, or write ${{{name}:-default}}.")
        return self.read.get(name) if default is None else self.read.get(name) or default


def secrets(variables: Mapping[str, str]) -> dict[str, str]:
    """All but the common ones and paths, which would blank out ordinary text."""
    return {name: value for name, value in variables.items() if name not in COMMON and not _is_path(value)}


def _is_path(value: str) -> bool:
    path = Path(value)
    with suppress(OSError):
        return path.is_absolute() and (path.exists() or (len(path.parts) > 2 and path.parent.is_dir()))
    return False
