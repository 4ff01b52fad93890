"""`init`: a project's first contract, and a `worlddoor.toml` beside it."""

import json
import os
from pathlib import Path
from typing import Any

import click

from sealing.config.settings import FILE_NAME
from sealing.config.toml_text import one_line
from sealing.errors import InputError
from worlddoor.cli.options import PATH
from worlddoor.cli.output import say, warn
from worlddoor.cli.starting import mcp_contract
from worlddoor.openapi import import_contract

_HEAD = """\
# How to start and reach things, so that `worlddoor run` needs no flags. Paths are relative to this file.
seal = {seal}
scenarios = ["scenarios"]
"""
_FOR_HTTP = """
# Your agent's command. It reads its task on standard input, and its API's address from TOOLS_API_URL.
# agent = ["python", "agent.py"]

# Your API: a server that is running, or a command that starts one for each trial.
# [world]
# url = "http://127.0.0.1:9000{base_path}"
# command = "python server.py --port {{port}}"
# headers = {{ Authorization = "Bearer ${{API_TOKEN}}" }}
"""
_FOR_MCP = """\
mcp_config = {mcp_config}

# Your agent's command. It reads its task on standard input. {{mcp_config}} stands for a file like yours, whose
# servers lead through the door.
# agent = ["python", "agent.py", "{{mcp_config}}"]

# Commands that put a server's data into its first state, and print it as JSON for state checks.
# [services.{service}]
# reset = "./seed.sh"
# snapshot = "./dump.sh"
"""
_SCENARIO = """\
  input = "What the user asks for."

  [[checks]]
  id = "calls_the_tool"
  tool = "{tool}"
  expect = "committed"
"""


@click.command()
@click.option("--mcp-config", type=PATH, metavar="FILE", help="Start each server of this MCP file, and list its tools.")
@click.option("--openapi", type=PATH, metavar="FILE", help="Import each operation of this OpenAPI file as a tool.")
@click.option("--include", multiple=True, metavar="SELECTOR", help="Import only this tag, method or path.")
@click.option("--exclude", multiple=True, metavar="SELECTOR", help="Leave out this tag, method or path.")
@click.option("--slash-in", multiple=True, metavar="NAME", help="Allow slashes in this path parameter, as {NAME+}.")
@click.option("--keep-base-path", is_flag=True, help="Put the base path in the routes, for a client that adds it.")
@click.option("-o", "--output", type=PATH, default="contract.toml", show_default=True, metavar="CONTRACT")
@click.option("--force", is_flag=True, help="Replace the contract if it exists.")
def init(mcp_config: Path | None, openapi: Path | None, output: Path, force: bool, **importing: Any) -> None:
    """Write a first contract, which lists your tools and says who may use which, and a worlddoor.toml."""
    if output.suffix.lower() == ".json":
        raise InputError(f"{output}: a starting contract has comments, so it is TOML. Name it .toml.")
    if output.name == FILE_NAME:
        raise InputError(f"{output}: that is the name of the settings. Give the contract another.")
    if output.exists() and not force:
        raise InputError(f"{output}: exists already. Choose another name, or give --force.")
    if openapi and mcp_config:
        raise InputError("give --openapi or --mcp-config, not both. Write two contracts, and merge them by hand.")
    if not openapi and (importing["include"] or importing["exclude"]):
        raise InputError("--include and --exclude choose among the operations of --openapi")
    if not openapi and any(importing.values()):
        raise InputError("--slash-in and --keep-base-path change the routes that --openapi imports, so they need it")
    if mcp_config:
        _from_mcp(mcp_config, output)
    else:
        _from_http(openapi, output, importing)


def _from_http(openapi: Path | None, output: Path, importing: dict[str, Any]) -> None:
    if openapi:
        imported = import_contract(openapi, **importing)
        for line in imported.skipped:
            warn(line)
        text, contents, base_path = imported.text, f" with {imported.tools} tools", imported.base_path
    else:
        text, contents, base_path = Path(__file__).with_name("contract.toml").read_text("utf-8"), "", ""
    settings = _write(output, text, contents, _FOR_HTTP.format(base_path=one_line(base_path)))
    if base_path:
        say(f"The base path {base_path} belongs in --world (or --world-path), not in the routes.")
        say("If the agent's client adds it by itself, import again with --keep-base-path.")
    say(f"Next: set `agent` and [world] in {settings}, write a scenario in {settings.with_name('scenarios')}/, and run")
    say(f"  {_run_command(settings)}")
    say(f"Or only log calls: worlddoor serve {output} --world http://HOST:PORT{base_path} --env-file door.env")


def _from_mcp(file: Path, output: Path) -> None:
    from worlddoor.cli.starting import mcp_listing  # the SDK takes over a second to import

    offers, redactor = mcp_listing.list_tools(file)
    written = mcp_contract.write(one_line(output.resolve().parent.name)[:128] or "my_agent", offers, redactor)
    for warning in written.warnings:
        warn(warning)
    reads = sum(effect == "read" for effect in written.effects.values())
    contents = f" with {len(written.effects)} tools of {', '.join(offers)} (reads: {reads})"
    relative = _quoted(os.path.relpath(file.parent.resolve() / file.name, output.parent.resolve()))
    settings = _write(output, written.text, contents, _FOR_MCP.format(mcp_config=relative, service=next(iter(offers))))
    say(f"Next: write a scenario, such as {settings.with_name('scenarios') / 'first.toml'}:\n")
    say(_SCENARIO.format(tool=next(iter(written.effects), "TOOL")))
    say(f"Then set `agent` in {settings}, with {{mcp_config}} where it takes its MCP file, and run")
    say(f"  {_run_command(settings)}")


def _write(output: Path, contract: str, contents: str, hints: str) -> Path:
    """Write the contract, and the settings unless there are some. Returns the path of those."""
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(contract, encoding="utf-8")
    say(f"Wrote {output}{contents}.")
    if os.path.lexists(settings := output.with_name(FILE_NAME)):
        say(f"Left {settings} as it is.")
    else:
        settings.write_text(_HEAD.format(seal=_quoted(output.name)) + hints, encoding="utf-8")
        say(f"Wrote {settings}.")
    return settings


def _run_command(settings: Path) -> str:
    return "worlddoor run" if settings.parent.resolve() == Path.cwd() else f"worlddoor run --config {settings}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
