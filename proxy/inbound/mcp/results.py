"""The pipeline's response, as the result of a `tools/call`."""

import json
from contextlib import suppress
from email.message import Message as MediaType

from door.messages import headers
from door.messages.bodies import Body
from proxy.inbound.mcp.messages import Json, RpcError
from proxy.responses import Response


def of_mcp_tool(response: Response, body: Body | None) -> Json:
    """A server's answer unchanged, or the door's own in the shape of one. Raises RpcError for a server's error."""
    value = None
    if body and body.whole:
        with suppress(ValueError, RecursionError):
            value = json.loads(body.data)  # not `Body.json`, which makes a value fit for the log
    if not isinstance(value, dict):
        return as_text(response, body)
    kind, succeeded = headers.get(response.headers, b"mcp-message"), 200 <= response.status < 300
    if kind == b"error":
        raise RpcError.passed_on(value)
    if kind == b"result":
        return value
    if isinstance(value.get("content"), list):
        return value if succeeded else value | {"isError": True}
    return as_text(response, body) | ({"structuredContent": value} if succeeded else {})


def as_text(response: Response, body: Body | None) -> Json:
    """An HTTP answer, or the door's own. `body` is None if it could not be read whole."""
    text = _text(response, body) if body else "the answer broke off, or is too large for a tool result"
    failed = not body or not 200 <= response.status < 300
    if failed or not text:
        wait = headers.get(response.headers, b"retry-after").decode(errors="replace") if failed else ""
        text = " ".join(filter(None, [f"HTTP {response.status}", wait and f"(Retry-After: {wait})", text.rstrip()]))
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def _text(response: Response, body: Body) -> str:
    media = MediaType()
    media["content-type"] = headers.get(response.headers, b"content-type").decode(errors="replace")
    kind = media.get_content_type()
    errors = "replace" if kind.startswith("text/") or kind.endswith("json") else "strict"
    if body.whole:
        with suppress(LookupError, ValueError):
            return body.data.decode(media.get_content_charset("utf-8"), errors)
    return f"({len(body.data)} bytes of {kind}, which the door cannot show as text)"
