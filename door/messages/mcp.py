"""MCP's names and codes, and what the door says to a server: after `initialize`, or in the stateless revision."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from door import __version__
from door.messages import headers
from door.messages.headers import Headers

Message = dict[str, Any]

INITIALIZE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSION = "2026-07-28"
VERSION_HEADER = b"mcp-protocol-version"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION = -32020, -32021, -32022
BAD_CALL = (METHOD_NOT_FOUND, INVALID_PARAMS, HEADER_MISMATCH)
"""The tool did not run. Headers mismatch when an argument has a type that no header can hold."""

_CLIENT = {"name": "worlddoor", "version": __version__}
INITIALIZE: Message = {"protocolVersion": INITIALIZE_VERSIONS[-1], "capabilities": {}, "clientInfo": _CLIENT}
STATELESS: Message = {"_meta": {VERSION_KEY: STATELESS_VERSION, CAPABILITIES_KEY: {}, CLIENT_KEY: _CLIENT}}
"""Each request of the stateless revision has this among its `params`."""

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


def refusal(what: str) -> Message:
    """The JSON-RPC error for what a server asks of its client. No row could show it, so it never passes."""
    return {"code": METHOD_NOT_FOUND, "message": f"worlddoor does not pass {what} on to the agent"}


def finished(answer: Message) -> Message:
    """A stateless server's answer. One that needs more of the client becomes an error, since the door gives nothing."""
    match answer:
        case {"error": {"code": code}} if code == MISSING_CAPABILITY:
            what = "a server's request for input"
        case {"result": {"resultType": kind}} if kind != "complete":
            what = f"a result of type {kind}"
        case _:
            return answer
    return {"error": refusal(what) | {"code": INTERNAL_ERROR}}


def _marked(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    match schema, value:
        case {"properties": dict(properties)}, dict():
            for key in properties.keys() & value.keys():
                yield from _marked(properties[key], value[key])
        case {"x-mcp-header": str(name)}, str() | int() | float() if headers.NAME.fullmatch(name):
            yield f"mcp-param-{name.lower()}", value if isinstance(value, str) else str(value).lower()


def _header_value(text: str) -> bytes:
    return text.encode() if _PLAIN_VALUE.fullmatch(text) else b"=?base64?%b?=" % b64encode(text.encode())
