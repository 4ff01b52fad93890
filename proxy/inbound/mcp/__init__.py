"""The door as an MCP server, over Streamable HTTP. It keeps no session, so any replica can answer.

`messages` reads and writes JSON-RPC, `endpoint` answers each method, `listing` describes the tools, and `results` turns
the pipeline's response into a tool result. None imports the MCP SDK: its major versions have different servers, and
the agent's framework decides which is installed.
"""
