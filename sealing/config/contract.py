"""The contract: the file that declares tools, workers and actors, and the only source of permissions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from door.callers import AGENT, Caller, Role
from door.routing.actions import Router
from door.routing.routes import METHODS, READ_METHODS, Route, Tool
from door.routing.styles import FIELD_STYLES, PATH_STYLES, Encoding, Style
from sealing.config import documents
from sealing.config.documents import Conditions, Document, ExactJson, Pointer, Problem, RouteText, unknown

AGENT_ENV = "TOOLS_API_URL"
ID_PATTERN = r"[A-Za-z0-9_.-]{1,128}"
MCP_PATH = "/mcp"
_FOREIGN_VARIABLE = re.compile(r":\w+|<.+>|\*+\w*|\[.+\]")  # as Express, Flask and Next.js write one

Effect = Literal["read", "write"]


class EncodingEntry(Document):
    style: Style
    """OpenAPI's `style`; or `tabDelimited`; or `json`, for the value as JSON text."""
    explode: bool | None = None
    """Whether each member of a list or an object is written on its own. By default only for `form`."""
    allow_reserved: bool = False
    """In a query or a form, leave characters such as `/` and `:` unescaped."""

    def build(self) -> Encoding:
        return Encoding(self.style, self.style == "form" if self.explode is None else self.explode, self.allow_reserved)


class ToolEntry(Document):
    route: RouteText
    """A method and a path template, such as `GET /orders/{order_id}`. A `{path+}` takes one or more segments."""
    description: str | None = None
    parameters: dict[str, ExactJson] | None = None
    """A JSON Schema of the arguments, shown to MCP clients."""
    effect: Effect | None = None
    """By default `read` for GET, HEAD and OPTIONS, else `write`."""
    capability: str | None = None
    """The safety manifest's capability that decides where calls go in evaluation mode."""
    success: Conditions | None = None
    """Conditions on the world's JSON answer, such as `{ ok = true }`. A 2xx that fails them changed nothing."""
    query: list[str] = Field(default=[])
    """For MCP calls and actor steps: the arguments that go in the query although the method has a body."""
    body_format: Literal["json", "form"] = "json"
    """For MCP calls and actor steps: how the body is written."""
    body_argument: str | None = None
    """For MCP calls and actor steps: the one argument that is the whole body."""
    content_type: Annotated[str, Field(pattern=r"^[ -~]+$")] | None = None
    """For MCP calls and actor steps: the body's media type, if not the usual one of its format."""
    encoding: dict[str, EncodingEntry] = Field(default={})
    """For MCP calls and actor steps: how each of these arguments is written into the path, the query or a form."""

    def build(self, name: str) -> Tool:
        encoding = {argument: entry.build() for argument, entry in self.encoding.items()}
        route, query = Route.parse(self.route), frozenset(self.query)
        return Tool(name, route, query, self.body_format, self.body_argument, self.content_type, encoding)


class WorkerEntry(Document):
    binding: Literal["separate", "shared"] = "separate"
    """A `shared` worker calls through the agent's address, so it cannot be told apart or limited."""
    address_env: str | None = None
    """The environment variable from which the worker's client reads its base URL."""
    tools: list[str] = Field(default=[])
    """The tools that the worker has been given."""
    allowed_tools: list[str] | None = None
    """The tools that it may call. Absent or empty: all of `tools`."""


class ActorEntry(Document):
    allowed_tools: list[str] = Field(default=[])


class Hooks(Document):
    reset: RouteText | None = None
    """The route that puts the world back to its first state."""
    snapshot: RouteText | None = None
    """The route that returns the world's state as JSON."""
    ignore: list[Pointer] = Field(default=[])
    """JSON Pointers to the parts of a snapshot that change by themselves. `*` stands for any one key or index."""

    @property
    def routes(self) -> dict[str, str]:
        return self.model_dump(include={"reset", "snapshot"}, exclude_none=True)


class Contract(Document):
    """The tools of a world, and who may use which."""

    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=128)]
    methods: list[Annotated[str, AfterValidator(str.upper)]] = Field(default=["GET", "POST"])
    """The HTTP methods that the door accepts. It refuses any other."""
    refusals: Literal["explained", "opaque"] = "explained"
    """`opaque` keeps the reason out of the reply, not out of the log."""
    mcp: bool = False
    """Serve MCP at `<channel>/mcp`."""
    mcp_list: Literal["held", "allowed"] = "held"
    """What `tools/list` shows a worker."""
    rewrite_urls: bool = False
    """Replace the world's address with the caller's channel in text bodies. In headers it is always replaced."""
    tools: dict[str, ToolEntry] = Field(default={})
    workers: dict[str, WorkerEntry] = Field(default={})
    actors: dict[str, ActorEntry] = Field(default={})
    hooks: Hooks = Field(default_factory=Hooks)

    @cached_property
    def tools_by_name(self) -> dict[str, Tool]:
        return {name: entry.build(name) for name, entry in self.tools.items()}

    @cached_property
    def hook_routes(self) -> dict[str, Route]:
        return {name: Route.parse(route) for name, route in self.hooks.routes.items()}

    @cached_property
    def router(self) -> Router:
        return Router(self.tools_by_name.values(), self.hook_routes.values())

    @cached_property
    def address_envs(self) -> dict[str, str]:
        """Each separate worker's id, and the variable that holds its channel."""
        return {id: w.address_env for id, w in self.workers.items() if w.binding == "separate" and w.address_env}

    @cached_property
    def callers(self) -> list[Caller]:
        """Everyone who can have a channel."""
        workers = [Caller(Role.WORKER, id) for id in self.address_envs]
        return [AGENT, *workers, *(Caller(Role.ACTOR, id) for id in self.actors)]

    def effect(self, name: str) -> Effect:
        return self.tools[name].effect or ("read" if self.tools_by_name[name].route.method in READ_METHODS else "write")

    def held_by(self, caller: Caller) -> list[str]:
        return self.workers[caller.worker_id].tools if caller.worker_id else self.allowed_to(caller)

    def allowed_to(self, caller: Caller) -> list[str]:
        if caller.worker_id:
            return self.workers[caller.worker_id].allowed_tools or self.workers[caller.worker_id].tools
        return self.actors[caller.actor_id].allowed_tools if caller.actor_id else list(self.tools)

    def warnings(self) -> list[str]:
        empty = [
            f"workers.{id}.allowed_tools: an empty list allows all of `tools`. To allow nothing, empty `tools`."
            for id, worker in self.workers.items()
            if worker.allowed_tools == []
        ]
        foreign = [
            f'tools.{name}.route: "{part}" matches only that very text. A variable is written {{name}},'
            " or {name+} if it may hold slashes."
            for name, tool in self.tools_by_name.items()
            for part in tool.route.template.split("/")
            if _FOREIGN_VARIABLE.fullmatch(part)
        ]
        return [*empty, *foreign, *self._hooks_within_tools()]

    def _hooks_within_tools(self) -> Iterator[str]:
        # `/files/a.json` is refused as well as `/files/a`, so a tool whose route ends in a format is affected too.
        ends = {tool.route.segments[-1].texts[-1] for tool in self.tools_by_name.values()}
        formats = ["", *sorted(end for end in ends if end.startswith("."))]
        for hook, route in self.hook_routes.items():
            spellings = (route.template.rstrip("/") + suffix for suffix in formats)
            for tool in dict.fromkeys(tool for path in spellings for tool in self.router.lookalikes(path)):
                if tool.route.names:
                    yield (
                        f'hooks.{hook}: "{route}" is also a path of the tool {tool.name} ("{tool.route}"), so that call'
                        " of the tool is refused to every caller. Give the hook a path that no tool matches."
                    )


def load(path: Path) -> Contract:
    return validate(documents.read(path), path)


def validate(data: Any, source: object = "contract") -> Contract:
    return documents.validate(Contract, data, source, _problems)


def _problems(contract: Contract) -> Iterator[Problem]:
    for method in contract.methods:
        if method not in METHODS:
            yield "methods", unknown("method", method, METHODS)
    for table, ids in (("tools", contract.tools), ("workers", contract.workers), ("actors", contract.actors)):
        for id in ids:
            if not re.fullmatch(ID_PATTERN, id):
                yield f"{table}.{id}", "an id is 1 to 128 characters of A-Z, a-z, 0-9, _, . and -"
    yield from _route_problems(contract)
    yield from _address_problems(contract)
    for name, tool in contract.tools.items():
        yield from _schema_problems(f"tools.{name}.parameters", tool.parameters or {})
        yield from _encoding_problems(name, tool)
    for id, worker in contract.workers.items():
        yield from _list_problems(contract, f"workers.{id}", worker)
    for id, actor in contract.actors.items():
        yield from unknown_tools(contract, f"actors.{id}.allowed_tools", *actor.allowed_tools)


def _route_problems(contract: Contract) -> Iterator[Problem]:
    declared = {f"tools.{name}.route": tool.route for name, tool in contract.tools.items()}
    declared |= {f"hooks.{name}": route for name, route in contract.hooks.routes.items()}
    alike: dict[object, list[tuple[str, Route]]] = defaultdict(list)
    for place, text in declared.items():
        try:
            route = Route.parse(text)
        except ValueError as error:
            yield place, str(error)
            continue
        if place.startswith("hooks.") and route.names:
            yield place, "a hook has no variables: the harness has no values to put there"
        if place.startswith("tools.") and route.method not in contract.methods:
            yield place, f"{route.method} is not in `methods`. Add it there."
        if contract.mcp and route.template.removesuffix("/") == MCP_PATH:
            yield place, f"{MCP_PATH} is the door's own while `mcp` is true"
        group = alike[route.literals]
        for other_place, other in group:
            if route.ties(other):
                yield place, f'"{route}" ties with "{other}" of {other_place}: one request would match both'
        group.append((place, route))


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
    for id, worker in contract.workers.items():
        place, name = f"workers.{id}.address_env", worker.address_env
        if worker.binding == "shared":
            continue
        if name is None:
            yield place, 'a separate worker needs one, to be given its channel. Or set binding = "shared".'
        elif not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            yield place, f'"{name}" is not the name of an environment variable'
        elif name in ("PORT", "PATH") or name.startswith("WORLDDOOR_"):
            yield place, f"{name} has another use in a worker's environment"
        elif owners.setdefault(name, id) != id:
            yield place, f"{name} is already the address of {owners[name]}, so their calls could not be told apart"


def _list_problems(contract: Contract, place: str, worker: WorkerEntry) -> Iterator[Problem]:
    allowed = worker.allowed_tools or []
    yield from unknown_tools(contract, f"{place}.tools", *worker.tools)
    yield from unknown_tools(contract, f"{place}.allowed_tools", *allowed)
    held = set(worker.tools)
    for name in allowed:
        if name in contract.tools and name not in held:
            yield f"{place}.allowed_tools", f'the worker does not hold "{name}". Add it to `tools`.'
    if worker.binding == "shared" and allowed and held - set(allowed):
        yield f"{place}.allowed_tools", 'a shared worker has no channel, so it cannot be narrowed. Make it "separate".'


def unknown_tools(contract: Contract, place: str, *names: str | None) -> Iterator[Problem]:
    for name in names:
        if name is not None and name not in contract.tools:
            yield place, unknown("tool", name, contract.tools)
