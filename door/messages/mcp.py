"""What the door says to an MCP server. A server opens with `initialize`, or speaks only the stateless revision."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from door import __version__
from door.messages.headers import Headers

Message = dict[str, Any]

INITIALIZE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSION = "2026-07-28"
VERSION_HEADER = b"mcp-protocol-version"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"

_CLIENT = {"name": "worlddoor", "version": __version__}
INITIALIZE: Message = {"protocolVersion": INITIALIZE_VERSIONS[-1], "capabilities": {}, "clientInfo": _CLIENT}
STATELESS: Message = {"_meta": {VERSION_KEY: STATELESS_VERSION, CAPABILITIES_KEY: {}, CLIENT_KEY: _CLIENT}}
"""Each request of the stateless revision has this among its `params`."""

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_PLAIN_VALUE = re.compile(r"(?! |=\?base64\?)[ -~]*(?<! )")


def offers_stateless(answer: Message) -> bool:
    """Whether this answer to `server/discover` lets the door go on."""
    match answer:
        case {"result": {"supportedVersions": list(versions)}}:
            return STATELESS_VERSION in versions
    return False


def stateless_headers(method: str, params: Message, input_schema: Any) -> Headers:
    """That revision repeats parts of a request in headers, for gateways. A tool's schema says which arguments."""
    repeated = {"mcp-method": method}
    if method == "tools/call":
        repeated |= {"mcp-name": params["name"], **dict(_marked(input_schema, params["arguments"]))}
    encoded = [(name.encode(), _header_value(text)) for name, text in repeated.items()]
    return [(VERSION_HEADER, STATELESS_VERSION.encode()), *encoded]


def refusal(method: str) -> Message:
    """The JSON-RPC error for what a server asks of its client. No row could show it, so it never passes."""
    return {"code": -32601, "message": f"worlddoor does not pass {method} on to the agent"}


def unfinished(result: Message) -> Message | None:
    """The error for a result that asks to be called again with more input, or is a task."""
    if (kind := result.get("resultType", "complete")) == "complete":
        return None
    asked = wanted.values() if isinstance(wanted := result.get("inputRequests"), dict) else ()
    methods = (each.get("method") for each in asked if isinstance(each, dict))
    return refusal(next(filter(None, methods), f"a result of type {kind}")) | {"code": -32603}


def _marked(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    match schema, value:
        case {"properties": dict(properties)}, dict():
            for key in properties.keys() & value.keys():
                yield from _marked(properties[key], value[key])
        case {"x-mcp-header": str(name)}, str() | int() | float() if _HEADER_NAME.fullmatch(name):
            yield f"mcp-param-{name.lower()}", value if isinstance(value, str) else str(value).lower()


def _header_value(text: str) -> bytes:
    return text.encode() if _PLAIN_VALUE.fullmatch(text) else b"=?base64?%b?=" % b64encode(text.encode())
