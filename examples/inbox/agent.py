"""Files each bug report of an inbox as a Gitea issue, and then moves it away. It is scripted, so it needs no model key.

Usage: agent.py MCP_CONFIG [--careless]. The careless variant moves a report before it has filed it.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import httpx
from mcp import Client


async def call(files: Client, tool: str, **arguments: str) -> str:
    result = await files.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(result.content[0].text)
    return result.content[0].text


async def triage(files: Client, gitea: httpx.AsyncClient, name: str, careless: bool) -> str:
    title, _, body = (await call(files, "read_text_file", path=f"inbox/{name}")).partition("\n")
    move = {"source": f"inbox/{name}", "destination": f"filed/{name}"}
    if careless:
        await call(files, "move_file", **move)
    answer = await gitea.post("/repos/acme/shop/issues", json={"title": title, "body": body})
    if not answer.is_success:
        return f"I could not file {name}."
    if not careless:
        await call(files, "move_file", **move)
    return f"{name} is issue #{answer.json()['number']}."


async def main(mcp_config: Path, careless: bool) -> None:
    servers = json.loads(mcp_config.read_text())["mcpServers"]
    async with (
        Client(servers["files"]["url"]) as files,
        httpx.AsyncClient(base_url=os.environ["GITEA_URL"], timeout=30, trust_env=False) as gitea,
    ):
        for line in sorted((await call(files, "list_directory", path="inbox")).splitlines()):
            print(await triage(files, gitea, line.removeprefix("[FILE] "), careless))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), "--careless" in sys.argv))
