"""A request as the world would get it, and how a tool's name and arguments become one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from door.messages.headers import Headers
from door.routing.actions import Action, Router
from door.routing.routes import Tool
from door.values import as_text

FORM = "application/x-www-form-urlencoded"


@dataclass(slots=True)
class Request:
    """The path and the query are as sent, without the channel. Header names are in lower case."""

    method: str
    path: str
    query: str = ""
    headers: Headers = ()
    body: bytes = b""

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path


def build(router: Router, tool: Tool, arguments: Mapping[str, Any], headers: Headers = ()) -> tuple[Request, Action]:
    """The request that calls a tool, and its action: ambiguous if an argument would steer it anywhere else."""
    route = tool.route
    path, values = tool.path(arguments)
    rest = {name: value for name, value in arguments.items() if name not in route.names}
    whole = rest.pop(tool.body_argument, None) if tool.body_argument else None
    query = {name: value for name, value in rest.items() if name in tool.query or not tool.keys_go_in_body}
    content = {name: value for name, value in rest.items() if name not in query} if tool.keys_go_in_body else whole

    body = b""
    if content is not None:
        as_form = tool.body_format == "form" and isinstance(content, dict)
        fields_of = f"{tool.body_argument}." if tool.body_argument else ""
        body = (_urlencode(tool, content, fields_of) if as_form else json.dumps(content)).encode()
        headers = [
            *headers,
            (b"content-type", (tool.content_type or (FORM if as_form else "application/json")).encode()),
        ]
    request = Request(route.method, path, _urlencode(tool, query), headers, body)

    action = router.resolve(request.method, request.path)
    if missing := [name for name in route.names if name not in values]:
        return request, Action(tool, values, flaw=f"the argument {missing[0]} is missing")
    if action.ambiguity or action.tool is not tool or action.values != values:
        cause = f" (the path is ambiguous: {action.ambiguity})" if action.ambiguity else ""
        return request, Action(tool, values, f"an argument could send it to another route{cause}")
    return request, action


def _urlencode(tool: Tool, arguments: Mapping[str, Any], prefix: str = "") -> str:
    """A query or a form. `prefix` is what stands before these names in the tool's `encoding`."""
    fields = []
    for name, value in arguments.items():
        if value is not None and (encoding := tool.encoding.get(prefix + name)):
            fields += encoding.fields(name, value)
        else:
            items = value if isinstance(value, list) else [value]
            fields += [urlencode({name: as_text(item)}, errors="surrogatepass") for item in items if item is not None]
    return "&".join(fields)
