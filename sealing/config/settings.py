"""`worlddoor.toml`: how to start and reach things. Its keys are the commands' flags, and it is never sealed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from sealing.config import documents
from sealing.config.documents import MANY, ONE, ONE_OR_MANY, Document, Problem
from sealing.errors import InputError

FILE_NAME = "worlddoor.toml"
HOOK_SECONDS = 60.0
QUIET_SECONDS, MOST_QUIET_SECONDS = 3.0, 60

# Flags whose keys are in `[world]`, and the names that they have there.
WORLD_FLAGS = {"world": "url", "world_command": "command", "world_path": "path", "world_header": "headers"}


def _a(kind: type, example: str) -> BeforeValidator:
    """Says how to write a key whose form is easily mistaken."""

    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise ValueError(f"write it as {example}")
        return value

    return BeforeValidator(check)


Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Text = Annotated[Word, Field(min_length=1)]
ShellCommand = Annotated[Text, _a(str, 'one string for /bin/sh, such as "./seed.sh --small"')]
Texts = Annotated[Annotated[Text, ONE] | Annotated[list[Text], MANY], ONE_OR_MANY]
Port = Annotated[int, Field(ge=0, le=65535)]


class ServiceSettings(Document):
    url: Text | None = None
    """A server that is running already, and that all trials share."""
    command: ShellCommand | None = None
    """Starts a server for each trial, on `{port}` or `{socket}`."""
    path: Text | None = None
    """The base path of the routes of a `command`, such as `/v1`."""
    headers: dict[str, Word] = Field(default={})
    """The door adds these to each call. They are never logged."""
    reset: ShellCommand | None = None
    """A command that puts the service into its first state. It reads the scenario's `fixture` on standard input."""
    snapshot: ShellCommand | None = None
    """A command that prints the service's state as JSON."""
    hook_seconds: Annotated[float, Field(gt=0, le=86400)] = HOOK_SECONDS
    """The time limit of `reset` and of `snapshot`."""


class Settings(Document):
    """Defaults for `worlddoor run`, `ready`, `explore` and `serve`. Paths are relative to this file."""

    seal: Text | None = None
    """A contract, or a seal's folder."""
    scenarios: Annotated[list[Text], _a(list, 'a list, such as ["scenarios"]')] | None = None
    """Scenario files, or folders of them."""
    agent: Annotated[list[Word], _a(list, 'a list, such as ["python", "agent.py"]')] | None = None
    """The agent's command. `{mcp_config}` stands for an `mcpServers` file that leads through the door."""
    agent_url: Text | None = None
    """In place of `agent`: the chat completions URL of an agent that is running."""
    agent_header: Annotated[dict[str, Word], _a(dict, 'a table, such as { X-Api-Key = "${KEY}" }')] | None = None
    """Sent with each request to `agent_url`. They are never logged."""
    agent_model: Text | None = None
    """The `model` of those requests. By default `agent`."""
    livekit: Text | None = None
    """In place of `agent`: the `agent_name` of a running LiveKit worker."""
    in_world: Text | None = None
    """A world of the running sidecar, whose addresses the agent has already. Trials use it one at a time."""
    quiet_seconds: Annotated[float, Field(ge=0, le=MOST_QUIET_SECONDS)] | None = None
    """With `in_world`: a trial stays open until its agent has made no call for this long. By default 3."""
    world: Annotated[ServiceSettings, _a(dict, "a table, [world], with a `url` or a `command`")] | None = None
    """For a contract that has no services."""
    services: dict[str, ServiceSettings] = Field(default={})
    """By their names in the contract."""
    mcp_config: Text | None = None
    """An `mcpServers` file, which binds the contract's MCP services by name."""
    evaluation: Text | None = None
    """A safety manifest, for evaluation mode."""
    worker: Annotated[dict[str, ShellCommand], _a(dict, 'a table, such as { refund = "python refund.py" }')] | None = (
        None
    )
    """The command of each worker that is a process of its own."""
    wait: bool | None = None
    """Whether to wait until those workers listen. By default true."""
    isolate: bool | None = None
    """Put the agent and each worker in a bubblewrap sandbox."""
    jobs: Annotated[int, Field(ge=1, le=256)] | None = None
    """How many trials run at once."""
    repeat: Annotated[int, Field(ge=1)] | None = None
    """How many trials each scenario gets."""
    retries: Annotated[int, Field(ge=0, le=100)] | None = None
    """How many more attempts a trial gets if the harness fails."""
    k: Texts | None = None
    """Run only the scenarios with one of these in their names."""
    tag: Texts | None = None
    """Run only the scenarios with one of these tags."""
    shard: Text | None = None
    """`I/N`: run only the I-th of N equal parts of the scenarios."""
    failed: bool | None = None
    """Run only the scenarios that did not pass when they last ran into `out`."""
    min_pass_rate: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of each scenario's trials that must pass."""
    strict_workers: bool | None = None
    """Also fail if a worker crashes or fails a check."""
    depth: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """For `explore`: the most faults in one trial."""
    budget: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """For `explore`: the most trials in all."""
    confirm: Annotated[int, Field(ge=0, le=100_000)] | None = None
    """For `explore`: how many more times each finding is played."""
    out: Text | None = None
    """Where to save results."""
    host: Text | None = None
    """For `serve`: where to listen for calls."""
    port: Port | None = None
    """For `serve`: the port for calls."""
    control_host: Text | None = None
    """For `serve`: where to serve the control API."""
    control_port: Port | None = None
    """For `serve`: the port for the control API."""
    public_url: Text | None = None
    """For `serve`: the door's address as agents reach it."""
    processes: Annotated[int, Field(ge=1, le=64)] | None = None
    """For `serve`: how many processes share the ports."""
    env_file: Text | None = None
    """For `serve`: where to write the addresses."""


def read(path: Path) -> tuple[Settings, list[str]]:
    """The keys that are right, and a line for each that is wrong, so that a command can add its own problems."""
    data, readable = documents.read(path), [Settings()]
    misplaced = [key for key in WORLD_FLAGS if key != "world" and isinstance(data, dict) and key in data]
    problems = [f"{path}: {key}: write it as `{WORLD_FLAGS[key]}` under [world]" for key in misplaced]
    for key in misplaced:
        del data[key]

    def keep(settings: Settings) -> Iterator[Problem]:
        readable.append(settings)
        yield from ()

    try:
        documents.validate(Settings, data, path, keep)
    except InputError as error:
        problems += error.problems
    return readable[-1], problems
