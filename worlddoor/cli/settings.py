"""Joins a command's flags with `worlddoor.toml`. A flag wins, and only the keys that are used are expanded."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from door.redaction import Redactor
from sealing.config import settings as settings_file
from sealing.config.settings import FILE_NAME, WORLD_FLAGS, ServiceSettings, Settings
from sealing.errors import InputError
from worlddoor.running.services import PROVIDED, Service
from worlddoor.running.variables import Variables

_INPUTS, _OUTPUTS = ("seal", "scenarios", "mcp_config", "evaluation"), ("out", "env_file")
_REQUIRED = {
    "seal": 'name the contract (`run` and `ready` take it as --seal), or write seal = "contract.toml"',
    "scenarios": 'name a scenario or a folder of them, or write scenarios = ["scenarios"]',
    "agent": 'end with `--` and the command that runs the agent, or write agent = ["python", "agent.py"]',
}
# Any one of these names the agent, so a flag for one also replaces the keys of the others.
_AGENTS = {"agent", "agent_url", "livekit"}
_TWO_WORLDS = "--in-world: the sidecar knows where that world is, so give no --world or --world-command"
_FLAG_OF = {key: "--" + flag.replace("_", "-") for flag, key in WORLD_FLAGS.items()}


class Chosen:
    """`values` has each of the command's flags but the world's, by its key."""

    def __init__(self, flags: dict[str, Any]) -> None:
        self.file: Path | None = flags.pop("config") or (Path(FILE_NAME) if os.path.lexists(FILE_NAME) else None)
        self._settings, self._problems = settings_file.read(self.file) if self.file else (Settings(), [])
        self._folder = self.file.parent if self.file else Path()
        world = {key: flags.pop(flag, None) for flag, key in WORLD_FLAGS.items()}
        self._world_flags: dict[str, Any] = {key: given for key, given in world.items() if given not in (None, {})}
        self._not_found: list[str] = []
        self.agent_variables = Variables(self._problems)
        self.secrets: list[str] = []
        in_file = (key for key in flags if getattr(self._settings, key) is not None)
        given = {key for key in flags if _is_given(key, flags[key])}
        if self._world_flags.keys() & {"url", "command"}:
            self._problems += [_TWO_WORLDS] * ("in_world" in given)
            given.add("in_world")
        if given & _AGENTS:
            given |= _AGENTS
        self._from_file = [key for key in in_file if key not in given]
        self.values = flags | {key: self._read(key, getattr(self._settings, key)) for key in self._from_file}

    def folder_of(self, key: str) -> Path | None:
        """Where the commands of this key run."""
        return self._folder.absolute() if key in self._from_file else None

    def services(self, *, runs_commands: bool = True) -> dict[str | None, Service]:
        found: dict[str | None, Service] = {
            name: self._service(f"services.{name}", table, runs_commands)
            for name, table in self._settings.services.items()
        }
        if world := self._world(runs_commands):
            found[None] = world
        self.secrets += [secret for service in found.values() for secret in service.secrets]
        return found

    def problems(self, later: Sequence[str]) -> list[str]:
        """The file's own, and then those found later, each at the key that gave its value. No key is named twice."""
        named = [problem.removeprefix(f"{self.file}: ").partition(": ")[0] for problem in self._problems]
        lines = list(self._problems)
        for line in later:
            place, _, message = line.removeprefix(f"{self.file}: ").partition(": ")
            key = place.lstrip("-").replace("-", "_")
            if {place, key}.isdisjoint([*named, *self._not_found]):
                lines.append(f"{self.file}: {key}: {message}" if key in self._from_file else line)
        return list(dict.fromkeys(map(Redactor().plus(self.secrets).text, lines)))

    def _world(self, runs_commands: bool) -> Service | None:
        """`--world` and `--world-command` replace the whole table. The other flags replace one key, or one header."""
        table, flags = self._settings.world, self._world_flags
        if table is None or flags.keys() & {"url", "command"}:
            return Service(**flags, table="--world", places=_FLAG_OF) if flags else None
        given = {name.lower() for name in flags.get("headers", ())}
        kept = {name: text for name, text in table.headers.items() if name.lower() not in given}
        table = table.model_copy(update={"headers": kept, "path": None if "path" in flags else table.path})
        world = self._service("world", table, runs_commands)
        headers, places = {**world.headers, **flags.get("headers", {})}, {key: _FLAG_OF[key] for key in flags}
        return replace(world, headers=headers, path=flags.get("path", world.path), places=places)

    def _service(self, name: str, table: ServiceSettings, runs_commands: bool) -> Service:
        place, variables, keys = f"{self.file}: {name}", Variables(self._problems), table.model_dump()
        if not runs_commands:
            keys |= {"path": None, "reset": None, "snapshot": None, "headers": {} if table.command else table.headers}
        for key in ("url", "path"):
            keys[key] = keys[key] and variables.text(keys[key], f"{place}.{key}")
        for key in ("command", "reset", "snapshot") if runs_commands else ():
            keys[key] = keys[key] and variables.shell(keys[key], f"{place}.{key}", PROVIDED)
        keys["headers"] = {key: variables.text(text, f"{place}.headers.{key}") for key, text in keys["headers"].items()}
        return Service(**keys, folder=self._folder.absolute(), variables=variables.read, table=place)

    def _read(self, key: str, value: Any) -> Any:
        place, known = f"{self.file}: {key}", len(self._problems)
        if key == "worker":
            return {id: self.agent_variables.shell(text, f"{place}.{id}", ["PORT"]) for id, text in value.items()}
        if isinstance(value, dict):
            return {name: self._read(f"{key}.{name}", text) for name, text in value.items()}
        if isinstance(value, list):
            return [self._read(key, item) for item in value]
        if not isinstance(value, str):
            return value
        text = (self.agent_variables if key == "agent" else Variables(self._problems)).text(value, place)
        if key not in (*_INPUTS, *_OUTPUTS):
            return text
        path = self._folder / os.path.expanduser(text)  # noqa: PTH111 - that of Path raises for an unknown user
        if key in _INPUTS and not path.exists():
            self._not_found.append(str(path))
            if len(self._problems) == known:
                self._problems.append(f'{place}: "{value}" does not exist. Give its path from the folder of this file.')
        return path


@contextmanager
def chosen(flags: Mapping[str, Any]) -> Iterator[Chosen]:
    """The block checks what was chosen. Its problems and the file's are raised together, with no secret in them."""
    choice = Chosen(dict(flags))
    present = _AGENTS if any(map(choice.values.get, _AGENTS)) else ()
    if missing := [key for key in _REQUIRED if key in flags and not choice.values[key] and key not in present]:
        choice.services(runs_commands="agent" in flags)
        raise InputError(*choice.problems([f"{k}: {_REQUIRED[k]} in {choice.file or FILE_NAME}" for k in missing]))
    later: Sequence[str] = ()
    try:
        yield choice
    except InputError as error:
        later = error.problems
    if problems := choice.problems(later):
        raise InputError(*problems)


def _is_given(key: str, value: Any) -> bool:
    source = click.get_current_context().get_parameter_source(key)
    return value not in (None, (), [], {}) and source is not ParameterSource.DEFAULT
