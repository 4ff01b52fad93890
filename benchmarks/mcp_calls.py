"""What the door adds to an MCP call: the official SDK's client and server, with the door between them and without."""

import asyncio
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from benchmarks.figures import spread, table, target
from benchmarks.rig import HERE, WITH_DEADLINE, Rig
from tests.harness.sidecar import Door
from worlddoor.running import mcp_file
from worlddoor.running.stdio_bridge import StdioServer

ROUNDS, CALLS = 21, 50
TEXT = "x" * 300
SERVERS = {"http": "an MCP server on HTTP", "stdio": "an MCP server on stdio", "plain": "a plain HTTP API, for scale"}
CONTRACT = {
    "name": "mcp_benchmark",
    "services": {"http": {"protocol": "mcp"}, "stdio": {"protocol": "mcp"}, "plain": {}},
    "tools": {
        "http": {"service": "http", "mcp_tool": "echo"},
        "stdio": {"service": "stdio", "mcp_tool": "echo"},
        "plain": {"service": "plain", "route": "POST /echo"},
    },
    "workers": {"refund": {"address_env": "REFUND_API_URL", "tools": list(SERVERS)}},
}

Way = tuple[str, str]  # a service, and how it is reached
Address = str | StdioServerParameters | Path


def compare(rig: Rig) -> None:
    script = {"command": sys.executable, "args": [str(HERE / "mcp_server.py")]}
    (rig.folder / "mcp.json").write_text(json.dumps({"mcpServers": {"stdio": script}}))
    (rig.folder / "contract.json").write_text(json.dumps(CONTRACT))
    bridge = StdioServer(mcp_file.read(rig.folder / "mcp.json")["stdio"], os.environ, rig.folder / "stdio.sock")
    rig.callback(bridge.stop)
    urls = {"http": rig.uvicorn("benchmarks.mcp_server:app") + "/mcp", "stdio": bridge.start(), "plain": rig.world}
    door = Door(rig.sidecar(rig.folder / "contract.json"), None, services={n: {"url": u} for n, u in urls.items()})
    door.start(**WITH_DEADLINE)

    direct = urls | {"stdio": StdioServerParameters(**script)}
    ways: dict[Way, Address] = {("stdio", "bridge"): rig.folder / "stdio.sock"}
    for name in SERVERS:
        ways |= {(name, "direct"): direct[name], (name, "door"): f"{door.address('refund')}/{name}"}
    # The client has a process of its own, as an agent has, or it would take turns with the bridge's threads.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as agent:
        taken = agent.submit(_measure, ways).result()
    assert [row.outcome for row in door.log()] == ["committed"] * (len(SERVERS) * (ROUNDS + 1) * CALLS)

    def added(name: str, way: str = "door") -> float:
        return median(this - that for this, that in zip(taken[name, way], taken[name, "direct"], strict=True))

    table(
        ["median ms for a call of", "direct", "through the door", "added"],
        ([SERVERS[n], spread(taken[n, "direct"], 2), spread(taken[n, "door"], 2), f"{added(n):.2f}"] for n in SERVERS),
    )
    for name in ("http", "stdio"):
        target(f"ms added to a call of {SERVERS[name]}", added(name), under=5)
    print(f"- ms added on stdio by the client's HTTP and the bridge, with no door: {added('stdio', 'bridge'):.2f}")
    print(f"- load average in the last minute: {os.getloadavg()[0]:.1f}")


def _measure(ways: dict[Way, Address]) -> dict[Way, list[float]]:
    async def rounds() -> list[dict[Way, float]]:
        async with AsyncExitStack() as stack:
            calls = {way: await _connect(stack, way[0], address) for way, address in ways.items()}
            return [{way: await _median_ms(call) for way, call in calls.items()} for _ in range(ROUNDS + 1)]

    _warming_up, *taken = asyncio.run(rounds())
    return {way: [each[way] for each in taken] for way in ways}


async def _connect(stack: AsyncExitStack, service: str, address: Address) -> Callable[[], Awaitable[None]]:
    async def post() -> None:
        (await client.post(f"{address}/echo", json={"text": TEXT})).raise_for_status()

    async def call_tool() -> None:
        assert (await client.call_tool("echo", {"text": TEXT})).structured_content == {"result": TEXT}

    if isinstance(address, Path):
        http = await stack.enter_async_context(
            httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(uds=str(address)))
        )
        address = streamable_http_client("http://bridge/mcp", http_client=http)
    # In the revision that the door speaks to a server, so that the server does the same work each way.
    plain = service == "plain"
    client = await stack.enter_async_context(
        httpx2.AsyncClient(trust_env=False) if plain else Client(address, mode="legacy")
    )
    return post if plain else call_tool


async def _median_ms(call: Callable[[], Awaitable[None]]) -> float:
    times = []
    for _ in range(CALLS):
        began = time.perf_counter()
        await call()
        times.append((time.perf_counter() - began) * 1000)
    return median(times)
