"""The contract: the file that declares tools, workers and actors, and the only source of permissions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from door.callers import AGENT, Caller, Role
from door.routing.actions import Action, Router
from door.routing.routes import METHODS, READ_METHODS, Route, Tool, mcp_route
from door.routing.styles import FIELD_STYLES, PATH_STYLES, Encoding, Style
from sealing.config import documents, services
from sealing.config.documents import Conditions, Document, ExactJson, Problem, RouteText, unknown
from sealing.config.services import Hooks, ServiceEntry

AGENT_ENV = "TOOLS_API_URL"
ID_PATTERN = r"[A-Za-z0-9_.-]{1,128}"
MCP_PATH = "/mcp"
_FOREIGN_VARIABLE = re.compile(r":\w+|<.+>|\*+\w*|\[.+\]")  # as Express, Flask and Next.js write one
_HTTP_KEYS = {"route", "query", "body_format", "body_argument", "content_type", "encoding"}

Effect = Literal["read", "write"]


def _key_source(text: str) -> str:
    if not re.fullmatch(r"header:[A-Za-z0-9_-]+|argument:[^\s*]+", text):
        raise ValueError('write it as "header:Idempotency-Key" or "argument:request_id"')
    return text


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
    service: str | None = None
    """With `services`, the one that it belongs to."""
    route: RouteText | None = None
    """A method and a path template, such as `GET /orders/{order_id}`. A `{path+}` takes one or more segments."""
    mcp_tool: str | None = None
    """For a tool of an MCP service, in place of `route`: the server's name for it. By default the tool's id."""
    errors_change_nothing: bool = False
    """For an MCP or Python tool: a call that ends in `isError` or an exception did nothing. Else it is in doubt."""
    description: str | None = None
    parameters: dict[str, ExactJson] | None = None
    """A JSON Schema of the arguments, shown to MCP clients."""
    effect: Effect | None = None
    """By default `read` for GET, HEAD and OPTIONS, else `write`."""
    capability: str | None = None
    """The safety manifest's capability that decides where calls go in evaluation mode."""
    success: Conditions | None = None
    """Conditions on the world's JSON answer, such as `{ ok = true }`. A 2xx that fails them changed nothing."""
    idempotency_key: Annotated[str, AfterValidator(_key_source)] | None = None
    """Where a call carries its idempotency key: `header:<name>` or `argument:<name>`."""
    identity: list[str] | None = None
    """For `explore`: the arguments that make two writes the same act. By default all but the idempotency key."""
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
        route = mcp_route(self.mcp_tool or name) if self.route is None else Route.parse(self.route)
        body = self.body_format, self.body_argument, self.content_type
        return Tool(name, route, frozenset(self.query), *body, encoding, self.service)


class WorkerEntry(Document):
    binding: Literal["separate", "shared"] = "separate"
    """A `shared` worker calls through the agent's address, so it cannot be told apart or limited."""
    address_env: str | None = None
    """The environment variable from which the worker's client reads its base URL."""
    tools: list[str] = Field(default=[])
    """Selectors of the tools that the worker has been given."""
    allowed_tools: list[str] | None = None
    """The tools that it may call. Absent or empty: all of `tools`."""


class ActorEntry(Document):
    allowed_tools: list[str] = Field(default=[])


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
    services: dict[str, ServiceEntry] = Field(default={})
    """With none, there is one world."""
    tools: dict[str, ToolEntry] = Field(default={})
    workers: dict[str, WorkerEntry] = Field(default={})
    actors: dict[str, ActorEntry] = Field(default={})
    hooks: Hooks = Field(default_factory=Hooks)

    @cached_property
    def tools_by_name(self) -> dict[str, Tool]:
        return {name: entry.build(name) for name, entry in self.tools.items()}

    @cached_property
    def routers(self) -> dict[str | None, Router]:
        """By service. None is the one world of a contract with no services."""
        tools: dict[str | None, list[Tool]] = {service: [] for service in (None, *self.services)}
        for tool in self.tools_by_name.values():
            tools[tool.service].append(tool)
        return {service: Router(own, self.hooks_of(service).values()) for service, own in tools.items()}

    @cached_property
    def service_envs(self) -> dict[str, str]:
        """Each service that has one, and the variable that holds the agent's address for it."""
        return {name: service.address_env for name, service in self.services.items() if service.address_env}

    @cached_property
    def address_envs(self) -> dict[str, str]:
        """Each separate worker's id, and the variable that holds its channel."""
        return {id: w.address_env for id, w in self.workers.items() if w.binding == "separate" and w.address_env}

    @cached_property
    def callers(self) -> list[Caller]:
        """Everyone who can have a channel."""
        workers = [Caller(Role.WORKER, id) for id in self.address_envs]
        return [AGENT, *workers, *(Caller(Role.ACTOR, id) for id in self.actors)]

    def hooks_of(self, service: str | None) -> dict[str, Route]:
        hooks = self.services[service].hooks if service else self.hooks
        return {name: Route.parse(route) for name, route in hooks.routes.items()}

    def is_mcp(self, service: str | None) -> bool:
        return service in self.services and self.services[service or ""].protocol == "mcp"

    def is_python(self, service: str | None) -> bool:
        return service in self.services and self.services[service or ""].protocol == "python"

    def is_http(self, service: str | None) -> bool:
        return not service or self.services[service].protocol == "http"

    def mcp_names(self, service: str | None) -> dict[str, str]:
        """An MCP service's tools: the server's name for each, and its id."""
        return {tool.mcp_tool or id: id for id, tool in self.tools.items() if tool.service == service}

    def split_service(self, path: str) -> tuple[str | None, str]:
        """The service that a path starts with, and the rest. Only its exact name will do."""
        if not self.services:
            return None, path
        name, _, rest = path[1:].partition("/")
        return (name, f"/{rest}") if name in self.services and path.startswith("/") else (None, path)

    def resolve(self, service: str | None, method: str, path: str) -> Action:
        """The action of a plain HTTP request."""
        if self.services and service is None:
            return Action(flaw=f"the path must start with a service: /{', /'.join(self.services)}")
        if self.is_mcp(service):
            return Action(flaw=f"{service} speaks only MCP")
        if self.is_python(service):
            return Action(flaw=f"{service} has only Python functions, which `worlddoor.bind_tools` calls")
        return self.routers[service].resolve(method, path)

    def only(self, service: str) -> "Contract":
        """One HTTP service, as if it were the whole world."""
        tools = {id: t.model_copy(update={"service": None}) for id, t in self.tools.items() if t.service == service}
        lists = {c: [id for id in self.allowed_to(c) if id in tools] for c in self.callers}
        return Contract(
            name=self.name,
            methods=self.methods,
            tools=tools,
            workers={c.worker_id: WorkerEntry(address_env="_", tools=own) for c, own in lists.items() if c.worker_id},
            actors={c.actor_id: ActorEntry(allowed_tools=own) for c, own in lists.items() if c.actor_id},
            hooks=Hooks(**dict(self.services[service].hooks)),
        )

    def effect(self, name: str) -> Effect:
        return self.tools[name].effect or ("read" if _is_read_route(self.tools[name].route) else "write")

    def select(self, selectors: Iterable[str]) -> list[str]:
        """The tools that any of the selectors names, each once."""
        return list(dict.fromkeys(name for selector in selectors for name in self._selected(selector)))

    def _selected(self, selector: str) -> list[str]:
        if selector in self.tools:
            return [selector]
        return [name for name, tool in self.tools.items() if selects(selector, name, self.effect(name), tool.service)]

    def held_by(self, caller: Caller) -> list[str]:
        return self.select(self.workers[caller.worker_id].tools) if caller.worker_id else self.allowed_to(caller)

    def allowed_to(self, caller: Caller) -> list[str]:
        if caller.worker_id:
            return self.select(self.workers[caller.worker_id].allowed_tools or self.workers[caller.worker_id].tools)
        return self.select(self.actors[caller.actor_id].allowed_tools) if caller.actor_id else list(self.tools)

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
        for service, hook, route in ((s, *each) for s in self.routers for each in self.hooks_of(s).items()):
            spellings = (route.template.rstrip("/") + suffix for suffix in formats)
            for tool in dict.fromkeys(tool for path in spellings for tool in self.routers[service].lookalikes(path)):
                if tool.route.names:
                    yield (
                        f'{_hooks_place(service)}.{hook}: "{route}" is also a path of the tool {tool.name}'
                        f' ("{tool.route}"), so that call of the tool is refused to every caller. Give the hook a path'
                        " that no tool matches."
                    )


def selects(selector: str, name: str, effect: Effect, service: str | None) -> bool:
    return selector in (f"effect:{effect}", service and f"service:{service}") or fnmatchcase(name, selector)


def _is_read_route(route: str | None) -> bool:
    return (route or "").partition(" ")[0] in READ_METHODS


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
    yield from _service_problems(contract)
    for service in dict.fromkeys([None, *contract.services]):
        yield from _route_problems(contract, service)
    yield from _address_problems(contract)
    for name, tool in contract.tools.items():
        yield from _schema_problems(f"tools.{name}.parameters", tool.parameters or {})
        yield from _encoding_problems(name, tool)
    for id, worker in contract.workers.items():
        yield from _list_problems(contract, f"workers.{id}", worker)
    for id, actor in contract.actors.items():
        yield from selector_problems(contract, f"actors.{id}.allowed_tools", actor.allowed_tools)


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
                yield f"tools.{id}.{key}", 'is for a tool of a service with protocol = "mcp"'


def _function_problems(id: str, tool: ToolEntry) -> Iterator[Problem]:
    if not id.isidentifier():
        yield f"tools.{id}", "a Python tool's id is the name of its function, and no function can have this one"
    for key in sorted(tool.model_fields_set & {*_HTTP_KEYS, "mcp_tool"}):
        yield f"tools.{id}.{key}", f"is not for a function, and {tool.service} is a Python service"
    if (tool.idempotency_key or "").startswith("header:"):
        yield f"tools.{id}.idempotency_key", 'a function has no headers. Write "argument:<name>".'


def _hooks_place(service: str | None) -> str:
    return f"services.{service}.hooks" if service else "hooks"


def _route_problems(contract: Contract, service: str | None) -> Iterator[Problem]:
    tools = {id: tool for id, tool in contract.tools.items() if tool.service == service}
    if contract.is_mcp(service):
        yield from _mcp_name_problems(tools)
        return
    hooks = contract.services[service].hooks if service else contract.hooks
    declared = {f"tools.{name}.route": tool.route for name, tool in tools.items() if tool.route is not None}
    declared |= {f"{_hooks_place(service)}.{name}": route for name, route in hooks.routes.items()}
    alike: dict[object, list[tuple[str, Route]]] = defaultdict(list)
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
        group = alike[route.literals]
        for other_place, other in group:
            if route.ties(other):
                yield place, f'"{route}" ties with "{other}" of {other_place}: one request would match both'
        group.append((place, route))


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


def unknown_tools(contract: Contract, place: str, *names: str | None) -> Iterator[Problem]:
    for name in names:
        if name is not None and name not in contract.tools:
            yield place, unknown("tool", name, contract.tools)


def selector_problems(contract: Contract, place: str, selectors: Iterable[str]) -> Iterator[Problem]:
    for selector in selectors:
        if contract.select([selector]):
            continue
        kind, _, name = selector.partition(":")
        if re.fullmatch(ID_PATTERN, selector):
            yield place, unknown("tool", selector, contract.tools)
        elif kind == "service" and name not in contract.services:
            yield place, unknown("service", name, contract.services)
        else:
            forms = "a tool's id, a glob of ids, effect:read, effect:write or service:<name>"
            yield place, f'"{selector}" selects no tool. A selector is {forms}.'


def caller_problems(contract: Contract, place: str, name: str, *, workers_only: bool) -> Iterator[Problem]:
    known = [str(caller) for caller in contract.callers if caller.worker_id or not workers_only]
    if name in known:
        return
    if name.startswith("worker:") and (id := name.removeprefix("worker:")) in contract.workers:
        yield place, f"{id} is a shared worker, whose calls are the agent's. Known: {', '.join(known) or 'none'}."
    else:
        yield place, unknown("worker" if workers_only else "caller", name, known)
