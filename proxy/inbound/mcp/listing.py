"""What `tools/list` shows a caller. It grants nothing, since each call is decided by itself."""

import json
from contextlib import suppress
from typing import Protocol, runtime_checkable

from proxy.inbound.mcp.messages import INTERNAL_ERROR, Json, RpcError
from proxy.pipeline.incoming import IncomingRequest
from proxy.pipeline.pipeline import Pipeline
from proxy.responses import UpstreamError
from proxy.setup import Setup
from proxy.store.entries import StoredWorld
from sealing.errors import UnavailableError


@runtime_checkable
class _Server(Protocol):
    async def list_tools(self) -> list[Json]: ...


class Lister:
    def __init__(self, setup: Setup, pipeline: Pipeline) -> None:
        self._setup, self._contract, self._pipeline = setup, setup.contract, pipeline
        self._faked = set[str]()
        if manifest := setup.manifest:
            fakes = {name for name, capability in manifest.capabilities.items() if capability.route == "fake"}
            self._faked = {id for id, tool in self._contract.tools.items() if tool.capability in fakes}

    async def tools(self, incoming: IncomingRequest, world: StoredWorld | None) -> list[Json]:
        """`world` is None if the database cannot be read. Raises RpcError."""
        contract, caller = self._contract, incoming.caller
        assert caller
        shown = contract.allowed_to(caller) if contract.mcp_list == "allowed" else contract.held_by(caller)
        if service := incoming.service:
            ids, offered = contract.mcp_names(service), await self._offered(incoming, world, service)
            return [tool for name, tool in offered.items() if not caller.limited or ids.get(name) in shown]
        services = {name for id in shown if (name := contract.tools[id].service) and contract.is_mcp(name)}
        offers = {name: await self._offered(incoming, world, name) for name in services}
        tools = []
        for id in dict.fromkeys(shown):
            entry = contract.tools[id]
            if entry.service not in offers:
                tools.append(self._describe(id))
            elif tool := offers[entry.service].get(entry.mcp_tool or id):
                tools.append(tool | {"name": id})
        return tools

    async def _offered(self, incoming: IncomingRequest, world: StoredWorld | None, service: str) -> dict[str, Json]:
        """By name: the server's tools, and those that the door answers in its place."""
        ids, pinned = self._contract.mcp_names(service), self._contract.services[service].definitions
        listed = await self._ask(incoming, world, service) if world else None
        if world is None or listed is None:
            offered, wanted = {}, [*pinned, *ids]
        else:
            answered = self._faked | {stub["tool"] for stub in world.scenario.get("stubs", ())}
            offered, wanted = {tool["name"]: tool for tool in listed}, [name for name in ids if ids[name] in answered]
        for name in wanted:
            if name not in offered:
                offered[name] = (
                    json.loads(pinned[name]) if name in pinned else self._describe(ids[name]) | {"name": name}
                )
        return offered

    async def _ask(self, incoming: IncomingRequest, world: StoredWorld, service: str) -> list[Json] | None:
        """None if the seal must speak for the server."""
        try:
            with suppress(UnavailableError):
                if isinstance(server := await self._pipeline.upstream_of(incoming.world, service), _Server):
                    return await server.list_tools()
        except UpstreamError as error:
            if not self._contract.services[service].definitions:
                cause = self._setup.redactor_of(world).text(f"the MCP server {service} did not list its tools: {error}")
                # An agent that is left without its tools must not be blamed for what follows.
                self._pipeline.lose(incoming, cause)
                raise RpcError(200, INTERNAL_ERROR, cause) from error
        return None

    def _describe(self, id: str) -> Json:
        contract = self._contract
        entry, in_path = contract.tools[id], contract.tools_by_name[id].route.names
        schema: Json = {"type": "object", **(entry.parameters or {"additionalProperties": True})}
        schema["properties"] = {argument: {"type": "string"} for argument in in_path} | schema.get("properties", {})
        if in_path:
            schema["required"] = list(dict.fromkeys([*in_path, *schema.get("required", [])]))
        tool = {"name": id, "inputSchema": schema, "annotations": {"readOnlyHint": contract.effect(id) == "read"}}
        return tool if entry.description is None else tool | {"description": entry.description}
