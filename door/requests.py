"""A request as the world would get it, and how a tool's name and arguments become one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from door.actions import Action, Router
from door.headers import Headers
from door.routes import READ_METHODS, Tool
from door.values import as_text

FORM = "application/x-www-form-urlencoded"


@dataclass(frozen=True, slots=True)
class Request:
    """The path and the query are as sent, less the channel. Header names are in lower case."""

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
    values = {name: as_text(arguments[name]) for name in route.names if arguments.get(name) not in (None, "")}
    rest = {name: value for name, value in arguments.items() if name not in route.names}
    whole = rest.pop(tool.body_argument, None) if tool.body_argument else None
    keys_go_in_body = route.method not in {*READ_METHODS, "DELETE"} and not tool.body_argument
    query = {name: value for name, value in rest.items() if name in tool.query or not keys_go_in_body}
    content = {name: value for name, value in rest.items() if name not in query} if keys_go_in_body else whole

    body = b""
    if content is not None:
        as_form = tool.body_format == "form" and isinstance(content, dict)
        body = (_urlencode(content) if as_form else json.dumps(content)).encode()
        headers = [
            *headers,
            (b"content-type", (tool.content_type or (FORM if as_form else "application/json")).encode()),
        ]
    request = Request(route.method, route.fill(values), _urlencode(query), headers, body)

    action = router.resolve(request.method, request.path)
    if missing := [name for name in route.names if name not in values]:
        return request, Action(tool, values, flaw=f"the argument {missing[0]} is missing")
    if action.ambiguity or action.tool is not tool or action.values != values:
        cause = f" (the path is ambiguous: {action.ambiguity})" if action.ambiguity else ""
        return request, Action(tool, values, f"an argument could send it to another route{cause}")
    return request, action


def _urlencode(arguments: Mapping[str, Any]) -> str:
    lists = {name: value if isinstance(value, list) else [value] for name, value in arguments.items()}
    pairs = [(name, as_text(value)) for name, values in lists.items() for value in values if value is not None]
    return urlencode(pairs, errors="surrogatepass")
