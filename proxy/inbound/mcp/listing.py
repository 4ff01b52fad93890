"""What `tools/list` shows a caller. It grants nothing, since each call is decided by itself."""

import json
from contextlib import suppress
from typing import Protocol, runtime_checkable

from door.messages.mcp import INTERNAL_ERROR
from proxy.inbound.mcp.messages import Json, RpcError
from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.pipeline import Pipeline
from proxy.responses import UpstreamError
from proxy.setup import Setup
from sealing.errors import UnavailableError


@runtime_checkable
class _Server(Protocol):
    """Not `McpUpstream` itself, whose module imports the SDK."""

    async def list_tools(self) -> list[Json]: ...


class Lister:
    def __init__(self, setup: Setup, pipeline: Pipeline) -> None:
        self._contract, self._pipeline = setup.contract, pipeline
        self._faked = set[str]()
        if manifest := setup.manifest:
            fakes = {name for name, capability in manifest.capabilities.items() if capability.route == "fake"}
            self._faked = {id for id, tool in self._contract.tools.items() if tool.capability in fakes}

    async def tools(self, incoming: IncomingRequest) -> list[Json]:
        """Raises RpcError."""
        contract, caller = self._contract, incoming.caller
        assert caller
        shown = contract.allowed_to(caller) if contract.mcp_list == "allowed" else contract.held_by(caller)
        if service := incoming.service:
            ids, offered = contract.mcp_names(service), await self._offered(incoming.world, service)
            return [tool for name, tool in offered.items() if not caller.limited or ids.get(name) in shown]
        services = {name for id in shown if (name := contract.tools[id].service) and contract.is_mcp(name)}
        offers = {name: await self._offered(incoming.world, name) for name in services}
        tools = []
        for id in dict.fromkeys(shown):
            entry = contract.tools[id]
            if contract.is_python(entry.service):
                continue
            if entry.service not in offers:
                tools.append(self._describe(id))
            elif tool := offers[entry.service].get(entry.mcp_tool or id):
                tools.append(tool | {"name": id})
        return tools

    async def _offered(self, world_id: str | None, service: str) -> dict[str, Json]:
        """By name: the server's tools, and those that the door answers in its place. With no server, the seal's."""
        ids, pinned = self._contract.mcp_names(service), self._contract.services[service].definitions
        offered, wanted = {}, [*pinned, *ids]
        with suppress(UnavailableError):
            world, server = await self._pipeline.look_up(world_id), await self._pipeline.upstream_of(world_id, service)
            if world and isinstance(server, _Server):
                answered = self._faked | {stub["tool"] for stub in world.scenario.get("stubs", ())}
                offered, wanted = await _ask(server, service), [name for name in ids if ids[name] in answered]
        for name in wanted:
            if name not in offered:
                own = json.loads(pinned[name]) if name in pinned else self._describe(ids[name])
                offered[name] = own | {"name": name}
        return offered

    def _describe(self, id: str) -> Json:
        contract = self._contract
        entry, in_path = contract.tools[id], contract.tools_by_name[id].route.names
        schema: Json = {"type": "object", **(entry.parameters or {"additionalProperties": True})}
        schema["properties"] = {argument: {"type": "string"} for argument in in_path} | schema.get("properties", {})
        if in_path:
            schema["required"] = list(dict.fromkeys([*in_path, *schema.get("required", [])]))
        tool = {"name": id, "inputSchema": schema, "annotations": {"readOnlyHint": contract.effect(id) == "read"}}
        return tool if entry.description is None else tool | {"description": entry.description}


async def _ask(server: _Server, service: str) -> dict[str, Json]:
    try:
        return {tool["name"]: tool for tool in await server.list_tools()}
    except UpstreamError as error:
        raise RpcError(200, INTERNAL_ERROR, f"the MCP server {service} did not list its tools: {error}") from error
