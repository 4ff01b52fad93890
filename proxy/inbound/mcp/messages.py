"""JSON-RPC as MCP's Streamable HTTP carries it: one request to a POST, and one reply.

A client opens with `initialize`, or speaks the stateless revision, in which each request names its version and repeats
its method in a header. Statuses and error codes are those of the official SDK, by which clients tell the two apart.
"""

import json
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from door.messages import headers, mcp
from door.messages.requests import Request
from proxy.responses import Response

Json = dict[str, Any]


class RpcError(Exception):
    """A JSON-RPC error, and the HTTP status that it is sent with."""

    def __init__(self, status: int, code: int, message: str, **more: Any) -> None:
        super().__init__(message)
        self.status, self.error = status, {"code": code, "message": message, **more}

    @classmethod
    def passed_on(cls, error: Json) -> Self:
        """A server's own. With any other status, a client would take it for the door's word on the protocol."""
        own = cls(200, mcp.INTERNAL_ERROR, "")
        own.error |= error
        return own


@dataclass(frozen=True, slots=True)
class Message:
    """A request, whose `params` are valid for its method."""

    id: int | str
    method: str
    params: Json
    stateless: bool


class _Model(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel, defer_build=True)


class _Envelope(_Model):
    jsonrpc: Literal["2.0"]
    id: int | str | None = None
    method: str
    params: Json | None = None


class _ClientInfo(_Model):
    name: str
    version: str


class _Meta(_Model):
    progress_token: int | str | None = None


class _StatelessMeta(_Meta):
    capabilities: Json = Field(validation_alias=mcp.CAPABILITIES_KEY)
    client: _ClientInfo | None = Field(None, validation_alias=mcp.CLIENT_KEY)


class _Params(_Model):
    meta: _Meta | None = Field(None, alias="_meta")


class _InitializeParams(_Params):
    protocol_version: str
    capabilities: Json
    client_info: _ClientInfo


class _ListParams(_Params):
    cursor: str | None = None


class _CallParams(_Params):
    name: str
    arguments: Json | None = None
    task: Json | None = None
    input_responses: Json | None = None
    request_state: str | None = None


_TOOL_METHODS: dict[str, type[_Model]] = {"tools/list": _ListParams, "tools/call": _CallParams}
_INITIALIZE_METHODS: dict[str, type[_Model]] = _TOOL_METHODS | {"initialize": _InitializeParams, "ping": _Params}
_STATELESS_METHODS: dict[str, type[_Model]] = _TOOL_METHODS | {"server/discover": _Params}


def read(request: Request) -> Message | None:
    """The request in a POST, or None for a message that needs no reply. Raises RpcError."""
    version = next((value.decode("latin-1") for name, value in request.headers if name == mcp.VERSION_HEADER), None)
    stateless = version is not None and version not in mcp.INITIALIZE_VERSIONS
    _check_media_types(request, stateless)
    envelope = _envelope(request.body, stateless)
    if stateless and envelope and envelope.id is not None:
        _check_stateless(envelope, request)
    if stateless and version != mcp.STATELESS_VERSION:
        versions = {"supported": [mcp.STATELESS_VERSION], "requested": version}
        raise RpcError(400, mcp.UNSUPPORTED_VERSION, "Unsupported protocol version", data=versions)
    if envelope is None or envelope.id is None:
        return None
    message = Message(envelope.id, envelope.method, envelope.params or {}, stateless)
    _check_params(message)
    return message


def reply(message: Message, result: Json) -> Response:
    kind = {"resultType": "complete"} if message.stateless else {}
    return _response(200, {"jsonrpc": "2.0", "id": message.id, "result": kind | result})


def error_reply(request: Request, error: RpcError) -> Response:
    id = None
    # The standard parser reads more than the strict one, so a client that waits for this id is still answered.
    with suppress(ValueError, RecursionError):
        match json.loads(request.body):
            case {"id": int() | str() as given, "method": _} if not isinstance(given, bool):
                str(given).encode()  # a lone surrogate would make the reply unreadable too
                id = given
    return _response(error.status, {"jsonrpc": "2.0", "id": id, "error": error.error})


def _response(status: int, body: Json) -> Response:
    data = json.dumps(body, separators=(",", ":")).encode()  # orjson cannot write an integer of over 64 bits
    return Response(status, [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(data))], data)


def _check_media_types(request: Request, stateless: bool) -> None:
    given = headers.get(request.headers, b"content-type")
    if not given.lower().startswith(b"application/json"):
        raise RpcError(400, mcp.INVALID_REQUEST, "Invalid Content-Type header")
    accepted = {each.partition(b";")[0].strip() for each in headers.get(request.headers, b"accept").lower().split(b",")}
    if accepted.isdisjoint([b"application/json", b"application/*", b"*/*"]):
        raise RpcError(406, mcp.INVALID_REQUEST, "Not Acceptable: Client must accept application/json")
    if not stateless and given.partition(b";")[0].partition(b",")[0].strip() != b"application/json":
        raise RpcError(415, mcp.INVALID_REQUEST, "Unsupported Media Type: Content-Type must be application/json")


def _envelope(body: bytes, stateless: bool) -> _Envelope | None:
    """None for a client's own reply, which the earlier revisions let it post."""
    try:
        value = pydantic_core.from_json(body)  # which refuses lone surrogates, and nesting that would end in a crash
    except ValueError:
        raise RpcError(400, mcp.PARSE_ERROR, "Parse error") from None
    with suppress(ValidationError):
        envelope = _Envelope.model_validate(value)
        # Some older clients give a notification a null id.
        may_be_null = not stateless and envelope.method.startswith("notifications/")
        if envelope.id is not None or "id" not in value or may_be_null:
            return envelope
    match value:
        case {"jsonrpc": "2.0", "id": _, **rest} if not stateless and rest.keys() in ({"result"}, {"error"}):
            return None
    expected = "request or notification object" if stateless else "message"
    raise RpcError(400, mcp.INVALID_REQUEST, f"Body must be a single JSON-RPC {expected}")


def _check_stateless(envelope: _Envelope, request: Request) -> None:
    """The headers must agree with the body, since a gateway may have gone by them."""
    params = envelope.params or {}
    meta = params.get("_meta")
    if not isinstance(meta, dict) or not meta.keys() >= {mcp.VERSION_KEY, mcp.CAPABILITIES_KEY}:
        raise RpcError(
            400, mcp.INVALID_PARAMS, f"params._meta must have '{mcp.VERSION_KEY}' and '{mcp.CAPABILITIES_KEY}'"
        )
    repeated = {mcp.VERSION_HEADER: meta[mcp.VERSION_KEY], b"mcp-method": envelope.method}
    if envelope.method == "tools/call" and params.get("name") is not None:
        repeated[b"mcp-name"] = params["name"]
    for header, value in repeated.items():
        spellings = [value.encode(), b"=?base64?%b?=" % b64encode(value.encode())] if isinstance(value, str) else []
        given = [text for name, text in request.headers if name == header]
        if len(given) != 1 or given[0] not in spellings:
            raise RpcError(400, mcp.HEADER_MISMATCH, f"{header.decode()} header does not match the request body")


def _check_params(message: Message) -> None:
    model = (_STATELESS_METHODS if message.stateless else _INITIALIZE_METHODS).get(message.method)
    if model is None:
        text = "Method not found: worlddoor offers only tools, and no resources or prompts"
        raise RpcError(404 if message.stateless else 200, mcp.METHOD_NOT_FOUND, text, data=message.method)
    if message.stateless:
        _validate(_StatelessMeta, message.params["_meta"], 400)
    _validate(model, message.params, 200)


def _validate(model: type[_Model], value: Json, status: int) -> None:
    try:
        model.model_validate(value)
    except ValidationError:
        raise RpcError(status, mcp.INVALID_PARAMS, "Invalid request parameters", data="") from None
