"""The mistakes that sealing finds in a contract."""

import re
from collections.abc import Iterator
from typing import Any

from door.routing.routes import METHODS, Route, Tool, mcp_route
from door.routing.styles import FIELD_STYLES, PATH_STYLES, Encoding
from door.routing.ties import Ties
from sealing.config import services
from sealing.config.contract import rule_problems
from sealing.config.contract.model import AGENT_ENV, ID_PATTERN, MCP_PATH, Contract, ToolEntry, WorkerEntry, hooks_place
from sealing.config.contract.references import argument_problem, selector_problems
from sealing.config.documents import Problem, unknown

_HTTP_KEYS = {"route", "query", "body_format", "body_argument", "content_type", "encoding"}


def problems(contract: Contract) -> Iterator[Problem]:
    for method in contract.methods:
        if method not in METHODS:
            yield "methods", unknown("method", method, METHODS)
    for table, ids in (("tools", contract.tools), ("workers", contract.workers), ("actors", contract.actors)):
        for id in ids:
            if not re.fullmatch(ID_PATTERN, id):
                yield f"{table}.{id}", "an id is 1 to 128 characters of A-Z, a-z, 0-9, _, . and -"
    yield from _service_problems(contract)
    for service in dict.fromkeys([None, *contract.services]):
        yield from _route_problems(contract, service)
    yield from _address_problems(contract)
    for name, tool in contract.tools.items():
        yield from _schema_problems(f"tools.{name}.parameters", tool.parameters or {})
        yield from _encoding_problems(name, tool)
        yield from _named_argument_problems(contract, name, tool)
    for id, worker in contract.workers.items():
        yield from _list_problems(contract, f"workers.{id}", worker)
    for id, actor in contract.actors.items():
        yield from selector_problems(contract, f"actors.{id}.allowed_tools", actor.allowed_tools)
    yield from rule_problems.problems(contract)


def _service_problems(contract: Contract) -> Iterator[Problem]:
    for name, service in contract.services.items():
        yield from services.problems(name, service)
    for hook in contract.hooks.routes if contract.services else ():
        yield f"hooks.{hook}", f"with services, each has its own. Move it to `services.<name>.hooks.{hook}`."
    for id, tool in contract.tools.items():
        if tool.service not in (contract.services or [None]):
            missing = f"is required, since the contract has services: {', '.join(contract.services)}"
            yield (
                f"tools.{id}.service",
                unknown("service", tool.service, contract.services) if tool.service else missing,
            )
        elif contract.is_mcp(tool.service):
            for key in sorted(tool.model_fields_set & _HTTP_KEYS):
                yield f"tools.{id}.{key}", f"is for HTTP, and {tool.service} is an MCP service"
        elif contract.is_python(tool.service):
            yield from _function_problems(id, tool)
        elif tool.route is None:
            yield f"tools.{id}.route", "is required"
        else:
            for key in sorted(tool.model_fields_set & {"mcp_tool", "errors_change_nothing"}):
                protocols = '"mcp"' if key == "mcp_tool" else '"mcp" or "python"'
                yield f"tools.{id}.{key}", f"is for a tool of a service with protocol = {protocols}"


def _function_problems(id: str, tool: ToolEntry) -> Iterator[Problem]:
    if not id.isidentifier():
        yield f"tools.{id}", "a Python tool's id is the name of its function, and no function can have this one"
    for key in sorted(tool.model_fields_set & {*_HTTP_KEYS, "mcp_tool"}):
        yield f"tools.{id}.{key}", f"is not for a function, and {tool.service} is a Python service"


def _route_problems(contract: Contract, service: str | None) -> Iterator[Problem]:
    tools = {id: tool for id, tool in contract.tools.items() if tool.service == service}
    if contract.is_mcp(service):
        yield from _mcp_name_problems(tools)
        return
    hooks = contract.services[service].hooks if service else contract.hooks
    declared = {f"tools.{name}.route": tool.route for name, tool in tools.items() if tool.route is not None}
    declared |= {f"{hooks_place(service)}.{name}": route for name, route in hooks.routes.items()}
    ties = Ties()
    for place, text in declared.items():
        try:
            route = Route.parse(text)
        except ValueError as error:
            yield place, str(error)
            continue
        if not place.startswith("tools.") and route.names:
            yield place, "a hook has no variables: the harness has no values to put there"
        if place.startswith("tools.") and route.method not in contract.methods:
            yield place, f"{route.method} is not in `methods`. Add it there."
        if contract.mcp and not service and route.template.removesuffix("/") == MCP_PATH:
            yield place, f"{MCP_PATH} is the door's own while `mcp` is true"
        for other_place, other in ties.of(route):
            yield place, f'"{route}" ties with "{other}" of {other_place}: one request would match both'
        ties.add(place, route)


def _mcp_name_problems(tools: dict[str, ToolEntry]) -> Iterator[Problem]:
    owners: dict[str, str] = {}
    for id, tool in tools.items():
        name = tool.mcp_tool or id
        if (owner := owners.setdefault(name, id)) != id:
            yield f"tools.{id}.mcp_tool", f'"{name}" is the tool {owner} already'
        try:
            mcp_route(name)
        except ValueError:
            yield f"tools.{id}.mcp_tool", "the door cannot serve a name with a slash, a backslash or a semicolon in it"


def _named_argument_problems(contract: Contract, name: str, tool: ToolEntry) -> Iterator[Problem]:
    kind, _, key = (tool.idempotency_key or "").partition(":")
    if kind == "header" and (contract.is_mcp(tool.service) or contract.is_python(tool.service)):
        yield (
            f"tools.{name}.idempotency_key",
            'only an HTTP service gets the caller\'s headers. Write "argument:<name>".',
        )
    for place, arguments in (("idempotency_key", [key] * (kind == "argument")), ("identity", tool.identity or [])):
        for argument in arguments:
            if problem := argument_problem(contract, name, argument):
                yield f"tools.{name}.{place}", problem


def _schema_problems(place: str, schema: dict[str, Any]) -> Iterator[Problem]:
    """What MCP needs of a schema. One that is wrong would break the listing of every tool."""
    properties, required = schema.get("properties", {}), schema.get("required", [])
    if schema.get("type", "object") != "object":
        yield f"{place}.type", 'a tool takes named arguments, so it can only be "object"'
    if not isinstance(properties, dict) or not all(isinstance(each, dict) for each in properties.values()):
        yield f"{place}.properties", 'should be a table of schemas, such as { id = { type = "string" } }'
    if not isinstance(required, list) or not all(isinstance(each, str) for each in required):
        yield f"{place}.required", "should be a list of names"


def _encoding_problems(name: str, entry: ToolEntry) -> Iterator[Problem]:
    if not entry.encoding:
        return
    try:
        tool = entry.build(name)
    except ValueError:
        return  # reported with the routes
    for argument, encoding in tool.encoding.items():
        if problem := _encoding_problem(tool, argument, encoding):
            yield f"tools.{name}.encoding.{argument}", problem


def _encoding_problem(tool: Tool, argument: str, encoding: Encoding) -> str | None:
    if argument in tool.route.names:
        if encoding.style in FIELD_STYLES:
            return f"a variable of the route cannot be {encoding.style}. Use one of {', '.join(PATH_STYLES)}."
        if encoding.allow_reserved:
            return "allow_reserved is for a query or a form. For slashes, write {name+}."
        return None
    if encoding.style in PATH_STYLES:
        return f'{encoding.style} is for a variable of the route, and "{tool.route}" has no {{{argument}}}'
    if argument == tool.body_argument:
        return f'this is the whole body. Name one of its fields, as in encoding."{argument}.tags".'
    in_whole = tool.body_argument and argument.startswith(f"{tool.body_argument}.")
    if tool.body_format == "json" and (in_whole or (tool.keys_go_in_body and argument not in tool.query)):
        return 'it goes into a JSON body, which has no styles. List it in `query`, or set body_format = "form".'
    return None


def _address_problems(contract: Contract) -> Iterator[Problem]:
    owners = {AGENT_ENV: "the agent"}
    separate = {id: worker.address_env for id, worker in contract.workers.items() if worker.binding != "shared"}
    entries = [("workers", *each) for each in separate.items()] + [
        ("services", *e) for e in contract.service_envs.items()
    ]
    for table, id, name in entries:
        place = f"{table}.{id}.address_env"
        if name is None:
            yield place, 'a separate worker needs one, to be given its channel. Or set binding = "shared".'
        elif not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            yield place, f'"{name}" is not the name of an environment variable'
        elif name in ("PORT", "PATH") or name.startswith("WORLDDOOR_"):
            yield place, f"{name} has another use in a worker's environment"
        elif name in owners:
            yield place, f"{name} is already the address of {owners[name]}, so their calls could not be told apart"
        else:
            owners[name] = id


def _list_problems(contract: Contract, place: str, worker: WorkerEntry) -> Iterator[Problem]:
    yield from selector_problems(contract, f"{place}.tools", worker.tools)
    yield from selector_problems(contract, f"{place}.allowed_tools", worker.allowed_tools or [])
    held, allowed = set(contract.select(worker.tools)), contract.select(worker.allowed_tools or [])
    for name in allowed:
        if name not in held:
            yield f"{place}.allowed_tools", f'the worker does not hold "{name}". Add it to `tools`.'
    if worker.binding == "shared" and allowed and held - set(allowed):
        yield f"{place}.allowed_tools", 'a shared worker has no channel, so it cannot be narrowed. Make it "separate".'
