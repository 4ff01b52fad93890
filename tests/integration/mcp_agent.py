"""An agent that knows only its MCP file. Its task is a list of calls, and it prints a line for each result."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, MCPError


async def main():
    servers = json.loads(Path(sys.argv[1]).read_text())["mcpServers"]
    for server, tool, arguments, *worker in json.load(sys.stdin):
        async with Client(f"{os.environ[worker[0]]}/{server}" if worker else servers[server]["url"]) as client:
            try:
                result = await client.call_tool(tool, arguments)
                print(json.dumps([result.is_error, result.content[0].text]))
            except MCPError as error:
                print(json.dumps([error.code, error.message]))


asyncio.run(main())
