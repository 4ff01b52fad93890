"""What a contract says, and what follows from that."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from door.callers import AGENT, Caller, Role
from door.matching import conditions
from door.routing.actions import Action, Router
from door.routing.routes import READ_METHODS, Route, Tool, mcp_route
from door.routing.styles import Encoding, Style
from door.rules.policy import Policy
from door.rules.rule import ToolTraits
from sealing.config.contract.rules import RuleEntry
from sealing.config.contract.selection import ToolIndex
from sealing.config.documents import Conditions, Document, ExactJson, RouteText
from sealing.config.services import Hooks, ServiceEntry

AGENT_ENV = "TOOLS_API_URL"
ID_PATTERN = r"[A-Za-z0-9_.-]{1,128}"
MCP_PATH = "/mcp"
_FOREIGN_VARIABLE = re.compile(r":\w+|<.+>|\*+\w*|\[.+\]")  # as Express, Flask and Next.js write one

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
    rules: Annotated[list[RuleEntry], Field(max_length=1000)] = Field(default=[])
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

    @cached_property
    def policy(self) -> Policy:
        traits = {
            name: ToolTraits(
                writes=self.effect(name) == "write",
                declared=frozenset(self.arguments_of(name) or ()),
                idempotency_key=tool.idempotency_key,
                success=conditions.parse(tool.success or {}),
            )
            for name, tool in self.tools.items()
        }
        rules = (rule.build(self.select(rule.tools), self.callers) for rule in self.rules)
        return Policy(rules, self.tools_by_name, traits)

    def arguments_of(self, name: str) -> dict[str, Any] | None:
        """The schema of each argument of a tool's requests, if its `parameters` or its pinned definition lists them."""
        tool = self.tools[name]
        pinned = self.services[tool.service].definitions if tool.service in self.services else {}
        found = properties(tool.parameters or json.loads(pinned.get(tool.mcp_tool or name, "{}")).get("inputSchema"))
        if found is None or tool.body_argument is None:
            return found
        body = properties(found.get(tool.body_argument))
        return body and {key: schema for key, schema in found.items() if key != tool.body_argument} | body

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
        return list(dict.fromkeys(name for selector in selectors for name in self._index.selected(selector)))

    @cached_property
    def _index(self) -> ToolIndex:
        return ToolIndex({name: (self.effect(name), tool.service) for name, tool in self.tools.items()})

    @cached_property
    def allowed_sets(self) -> dict[Caller, frozenset[str]]:
        return {caller: frozenset(self.allowed_to(caller)) for caller in self.callers}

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
                        f'{hooks_place(service)}.{hook}: "{route}" is also a path of the tool {tool.name}'
                        f' ("{tool.route}"), so that call of the tool is refused to every caller. Give the hook a path'
                        " that no tool matches."
                    )


def properties(schema: Any) -> dict[str, Any] | None:
    """Those of a JSON Schema that lists them all."""
    if not isinstance(schema, dict) or schema.get("additionalProperties") or {"allOf", "anyOf", "oneOf"} & set(schema):
        return None
    return found if isinstance(found := schema.get("properties"), dict) else None


def _is_read_route(route: str | None) -> bool:
    return (route or "").partition(" ")[0] in READ_METHODS


def hooks_place(service: str | None) -> str:
    return f"services.{service}.hooks" if service else "hooks"
