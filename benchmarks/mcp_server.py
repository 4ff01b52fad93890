"""An MCP server on the official SDK, with one quick tool. `app` is for uvicorn, and as a script it speaks stdio."""

from mcp.server import MCPServer

server = MCPServer("echo", log_level="ERROR")


@server.tool()
async def echo(text: str) -> str:
    return text


app = server.streamable_http_app()

if __name__ == "__main__":
    server.run()
