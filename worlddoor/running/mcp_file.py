"""The `mcpServers` file that MCP clients share, in the dialects of the common ones. Keys of no use here are ignored."""

import io
import json
import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from door import values
from sealing.config import bounds, documents
from sealing.config.addresses import Address, check_headers, split_query
from sealing.config.services import SERVICE_NAME
from sealing.crypto.canonical import sha256
from sealing.errors import InputError

_TABLES = ("mcpServers", "servers")
_URL_KEYS = ("url", "serverUrl", "httpUrl")
_HTTP_TYPES = ("http", "streamablehttp")
_SSE_URL = re.compile(r"[^?]*/sse/*(?:\?|$)")
# An editor keeps the file in one of these, and runs the servers in the project's folder above it.
_EDITOR_FOLDERS = (".cursor", ".vscode", ".gemini", ".roo")
# An unclosed string or comment is taken to the end, so that no text is scanned twice.
_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])", re.S)
_VARIABLE = re.compile(r"\$\{(?:(?P<input>input:[^}]*)|(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?)\}")
_LONGEST_NAME = 32
# Hiding these would blank out every path in the log, and leave checks on paths in doubt.
_NO_SECRETS = ("HOME", "PATH", "PWD", "TMPDIR", "USER", "TRIAL_SERVICE_DIR")


@dataclass(frozen=True)
class McpServer:
    """Has a `command` or a `url`."""

    name: str  # as the file has it
    command: list[str] | None = field(default=None, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None
    url: str | None = field(default=None, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    variables: dict[str, str] = field(default_factory=dict, repr=False)
    """What it read with `${NAME}`, and so may be a secret."""


def read(
    path: Path, only: Collection[str] | None = None, environ: Mapping[str, str] = os.environ
) -> dict[str, McpServer]:
    """The enabled servers by their service's name, or `only` these. Raises one InputError with every problem."""
    table, entries = _entries(path)
    servers, problems = {}, []
    for service, name in _service_names(entries).items():
        if only is None or service in only:
            reader = _EntryReader(entries[name], _project_folder(path), environ)
            servers[service] = reader.server(name)
            problems += [f"{path}: {table}.{name}{key}: {message}" for key, message in reader.problems]
    if problems:
        raise InputError(*problems)
    return servers


def names(path: Path) -> dict[str, str]:
    """Each service's name in the file."""
    return _service_names(_entries(path)[1])


def env_files(path: Path) -> list[Path]:
    """Each enabled server's `envFile`, whether or not the run uses that server."""
    folder, entries = _project_folder(path), _entries(path)[1].values()
    readers = (_EntryReader(entry, folder, os.environ) for entry in entries if isinstance(entry, dict))
    return [file for reader in readers if (file := reader.path("envFile"))]


def _entries(path: Path) -> tuple[str, dict[str, Any]]:
    text = documents.read_text(path)
    if problem := bounds.json_problem(text):
        raise InputError(f"{path}: {problem}")
    for extra in (_COMMENT, _TRAILING_COMMA):
        # Blanked and not removed, so that an error's line and column are the file's own.
        text = extra.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    try:
        document = json.loads(text, object_pairs_hook=values.unique_keys)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON: {error}") from error
    for table in _TABLES:
        if isinstance(document, dict) and isinstance(entries := document.get(table), dict):
            return table, {name: entry for name, entry in entries.items() if not _is_disabled(entry)}
    raise InputError(f'{path}: has no table of servers. Write {{"mcpServers": {{"NAME": {{"command": "..."}}}}}}.')


def _is_disabled(entry: Any) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False)


def _service_names(given: Collection[str]) -> dict[str, str]:
    """A name that can be a service's stays as it is. The others do not depend on the order of the file."""
    slugs = {name: "_".join(re.findall(r"[A-Za-z0-9_-]+", name)).lstrip("_-") for name in given}
    slugs = {name: f"{slug}_server" if slug in ("mcp", "w") else slug for name, slug in slugs.items()}
    uses = Counter(slugs.values())
    services = {}
    for name, slug in slugs.items():
        if not SERVICE_NAME.fullmatch(slug) or (slug != name and uses[slug] > 1):
            slug = f"{slug[:_LONGEST_NAME] or 'server'}_{sha256(name.encode(errors='replace'))[:8]}"
        services[slug] = name
    return services


def _project_folder(path: Path) -> Path:
    folder = path.absolute().parent
    return folder.parent if folder.name in _EDITOR_FOLDERS else folder


class _EntryReader:
    """No problem repeats a value, since it may be a secret."""

    def __init__(self, entry: Any, folder: Path, environ: Mapping[str, str]) -> None:
        self._entry, self._folder, self._environ = entry, folder, environ
        self._variables: dict[str, str] = {}
        self.problems: list[documents.Problem] = []

    def server(self, name: str) -> McpServer:
        entry = self._entry if isinstance(self._entry, dict) else {}
        kind = re.sub("[-_]", "", str(entry.get("type") or entry.get("transport") or "")).lower()
        url_key = next((key for key in _URL_KEYS if entry.get(key)), None)
        if kind == "sse" or (url_key and not kind and _SSE_URL.match(str(entry[url_key]))):
            cure = 'Give the server\'s Streamable HTTP URL, which often ends in /mcp, with "type": "http".'
            self.problems.append(("", f"the old SSE transport is not supported. {cure}"))
        elif kind not in ("", "stdio", *_HTTP_TYPES):
            self.problems.append((".type", 'should be "stdio" or "http"'))
        elif entry.get("command") and (kind == "stdio" or not (kind or url_key)):
            return self._stdio(name)
        elif url_key and (kind in _HTTP_TYPES or not (kind or entry.get("command"))):
            return self._http(name, url_key)
        else:
            self.problems.append(("", 'should have either a "command" (type "stdio") or a "url" (type "http")'))
        return McpServer(name)

    def _stdio(self, name: str) -> McpServer:
        program, arguments = self._text(".command", self._entry["command"]), self._entry.get("args") or []
        if not isinstance(arguments, list):
            self.problems.append((".args", "should be a list"))
            arguments = []
        cwd = self.path("cwd") or self._folder
        command = [program]
        # Some clients take a whole command line here.
        if " " in program.strip() and not shutil.which(cwd / program):
            try:
                command = shlex.split(program)
            except ValueError:
                self.problems.append((".command", 'has an open quotation mark. Put its arguments in "args".'))
        command += [self._text(f".args[{position}]", word) for position, word in enumerate(arguments)]
        env = self._table("env")
        if any("=" in key or not key.isprintable() or not key for key in env):
            self.problems.append((".env", "has a key that cannot be the name of a variable"))
        if (env_file := self.path("envFile")) and ".envFile" not in dict(self.problems):
            env = self._read_env_file(env_file) | env
        return McpServer(name, command, env, cwd, variables=self._variables)

    def _read_env_file(self, path: Path) -> dict[str, str]:
        from dotenv.parser import parse_stream  # only here, since a run waits for every import

        try:
            lines = list(parse_stream(io.StringIO(documents.read_text(path), newline=None)))
        except InputError as error:
            self.problems.append((".envFile", str(error)))
            return {}
        for line in lines:
            if line.error or (line.key and (line.value is None or "=" in line.key or "\0" in line.original.string)):
                # The parser counts the blank lines before a variable as part of it.
                blank = line.original.string.removesuffix(line.original.string.lstrip()).count("\n")
                self.problems.append((".envFile", f"{path}: line {line.original.line + blank} should be NAME=value"))
                break
        return {line.key: line.value or "" for line in lines if line.key}

    def path(self, key: str) -> Path | None:
        text = self._text(f".{key}", self._entry.get(key) or "")
        return self._folder / os.path.expanduser(text) if text else None  # noqa: PTH111

    def _http(self, name: str, key: str) -> McpServer:
        url, headers = self._text(f".{key}", self._entry[key]), self._table("headers")
        if not self.problems:
            try:
                Address.parse(split_query(url)[0])
            except ValueError:
                cause = "should be an http:// or https:// URL with no line break, # or password"
                self.problems.append((f".{key}", f'{cause}. Write # as %23, and give a password in "headers".'))
        try:
            check_headers(headers)
        except ValueError as error:
            self.problems.append((".headers", str(error)))
        return McpServer(name, url=url, headers=headers, variables=self._variables)

    def _table(self, key: str) -> dict[str, str]:
        if not isinstance(table := self._entry.get(key) or {}, dict):
            self.problems.append((f".{key}", "should be a table of names and values"))
            return {}
        return {name: self._text(f".{key}.{name}", value) for name, value in table.items() if value is not None}

    def _text(self, place: str, value: Any) -> str:
        if isinstance(value, int | float):
            return json.dumps(value)
        if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
            self.problems.append((place, "should be text"))
            return ""
        return _VARIABLE.sub(lambda found: self._variable(place, found), value)

    def _variable(self, place: str, found: re.Match[str]) -> str:
        name, default = found["name"], found["default"]
        if name in ("workspaceFolder", "userHome"):
            return str(Path.home() if name == "userHome" else self._folder)
        if found["input"]:
            self.problems.append((place, f"only an editor can ask for {found[0]}. Write ${{NAME}}, and set NAME."))
        elif value := self._environ.get(name):
            if name not in _NO_SECRETS:
                self._variables[name] = value
            return value
        elif value is None and default is None:
            self.problems.append((place, f"the environment variable {name} is not set. Set it, or disable the server."))
        return default or ""
