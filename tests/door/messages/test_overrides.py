"""Spellings that servers outside tests/integration read, and what each caller is told."""

import gzip
from dataclasses import replace

import brotli
import pytest

from door.callers import Caller
from door.decision import Call, Code, Permissions, check_permission
from door.messages import arguments, bodies, headers
from door.messages.requests import FORM, Request
from door.routing.actions import Router
from door.routing.routes import Route, Tool

JSON, PARTS = "application/json", "multipart/form-data; boundary=x"
TOOLS = [Tool("note", Route.parse("POST /notes/{path+}")), Tool("seed", Route.parse("POST /state"))]
PERMISSIONS = Permissions(
    methods=frozenset({"POST"}),
    routers={None: Router(TOOLS, [Route.parse("POST /admin/reset"), Route.parse("GET /state")])},
    allowed=lambda *_: frozenset(str(tool.route) for tool in TOOLS),
)


def call(caller, target="/notes/7", body=b"", type=None, head=()):
    path, _, query = target.partition("?")
    pairs = [(name.encode(), value.encode()) for name, value in [*([("content-type", type)] if type else []), *head]]
    request = Request("POST", path, query, pairs, body)
    decoded = bodies.decode(body, headers.get(pairs, b"content-encoding"), 10**6)
    return Call(
        Caller.parse(caller),
        request,
        PERMISSIONS.routers[None].resolve("POST", path),
        arguments.read(request, {}, decoded),
    )


def part(head):
    return {"body": b"--x\r\n%b\r\n\r\nDELETE\r\n--x--\r\n" % head, "type": PARTS}


DOUBTFUL = [
    *({"head": [(name, "/notes")]} for name in ("script_name", "path_info", "x-forwarded-prefix", "x_script_name")),
    *({"head": [(name, "/a")]} for name in ("request_uri", "x-envoy-original-path", "uwsgi_script", "x-original-path")),
    *({"head": [(name, "DELETE")]} for name in ("request_method", "x-override-method", "_method")),
    {"head": [("content_type", FORM)]},
    *({"target": f"/notes/7?{name}=a"} for name in (".method", "+_method", "_method%00x", "_METHOD", "%u005fMethod")),
    *({"target": f"/notes/7?{name}=a"} for name in ("_HttpMethod", "$httpMethod", "x-http-method-override")),
    {"target": "/notes/7?rest_route=/refunds"},
    {"target": "/notes/7?%2BAF8-method=DELETE", "type": "text/plain; charset=utf-7"},
    *({"body": name + b"=DELETE", "type": FORM} for name in (b"_method[]", b"[_method]", b"]_method]", b"_method.0")),
    {"body": b'{"_METHOD": "DELETE"}', "type": JSON},
    {"body": '{"a": 1}'.encode("utf-16"), "type": JSON},
    *({"body": b"{}", "type": f"{JSON}; {it}"} for it in ("charset=utf-7", "charset=utf-8; charset*=''cp037")),
    *({"body": b"{}", "type": JSON, "head": [("content-encoding", it)]} for it in ("gzip", "compress", "gzip, br")),
    {"body": b"{}", "type": JSON, "head": [("content-type", "text/plain")]},
    {"body": b"{}", "type": JSON, "head": [("connection", "Content-Type")]},
    {"body": b"{}", "type": f"{JSON}; a=wdt1"},
    {"body": b"--x--", "type": f"{PARTS}; boundary=y"},
    {"body": b"--x\r\n" * 10_000, "type": PARTS},
    part(b"Content-Disposition: form-data; name*=utf-8''%5F%6Dethod"),
    part(b'Content-Disposition: form-data; name="=?utf-8?B?X21ldGhvZA==?="'),
    part(b'Content-Disposition: form-data; name=="note"'),
    part(b'Content-Disposition: form-data; name="_met\r\nhod"'),
    part(b'Content-Disposition: form-data; name="a"; filename="; name=.method"'),
]
BARRED = [
    {"head": [("x.http.method.override", "DELETE")]},
    {"head": [("script_name", "/notes")], "target": "/notes/7?_method=DELETE"},
    {"body": b"_method=DELETE", "type": "text/plain"},
    {"body": b'{"a": "&_method=DELETE&"}'},
    {"body": b"{/* lenient */ _method: 'DELETE'}", "type": JSON},
    {"body": b'{"_method": "DELETE"}\n{}', "type": JSON},
    {"body": b"_method[]=DELETE&_method[]=PUT", "type": FORM},
    {"body": brotli.compress(b'{"_method": "DELETE"}'), "type": JSON, "head": [("content-encoding", "br")]},
    {"body": gzip.compress(b"a=&_method=DELETE&", 0, mtime=0), "type": FORM, "head": [("content-encoding", "gzip")]},
    part(b"Content-ID: _method"),
    part(b'Content-Disposition: form-data; name="_method[]"'),
]
TO_A_HOOK = [
    {"target": "/notes/admin/reset", "head": [("script_name", "/notes")]},
    {"target": "/notes/xadmin/reset", "head": [("script_name", "/base/notes/x")]},
    {"target": "/notes/%4admin/reset", "head": [("script_name", "/notes/%4")]},
    {"target": "/reset", "head": [("x-forwarded-prefix", "/admin")]},
    {"head": [("script_name", "/notes"), ("path_info", "/admin/reset")]},
    {"target": "/notes/7?rest_route=%2Fadmin%2Freset"},
    {"target": "/state?[_method]=GET"},
    {"target": "/state", "body": b"{}", "type": f"{JSON}; charset=utf-16"},
]
PLAIN = [
    {"head": [(name, "1") for name in ("x_request_id", "x-payment-method", "x-path", "x-forwarded-for", "x-scripts")]},
    {"target": "/notes/7?payment_method=a&payment.method=b&method=c&route=d&q=_method"},
    {"body": b"note=caf%E9", "type": f"{FORM}; charset=ISO-8859-1"},
    {"body": b'{"payment_method": "card", "note": "a \\"_method\\": b"', "type": JSON},
    {"body": b"{}", "type": JSON, "head": [("content-encoding", "utf-8"), ("content-type", JSON)]},
    {"body": b"_method is the name of a field"},
    {"body": b'[{"text": "Rails reads _method: DELETE"}]', "type": JSON},
    {"body": b'{"text": "a"}\n{"text": "pass _method: DELETE"}\n', "type": "application/x-ndjson"},
    {"body": b"[Docs](x)\nset _method: put", "type": "text/markdown"},
    {"body": b'{% form %}\n$.post(u, {_method: "put"})', "type": "text/plain"},
    {"body": brotli.compress(b"{}"), "type": JSON, "head": [("content-encoding", "br")]},
    {"body": b"--WebKitFormBoundaryA--", "type": "multipart/form-data; boundary=WebKitFormBoundaryA"},
    part('Content-Disposition: form-data; name="a[]"; filename="é; \\"b\\" = c.txt"'.encode()),
    {"body": b"--a b--", "type": 'multipart/related; type="application/json"; boundary="a b"'},
    part(b'Content-Disposition: form-data; name=a; filename="=?utf-8?B?w6k=?="\r\nContent-Type: text/csv; charset=gbk'),
]


@pytest.mark.parametrize("sent", DOUBTFUL)
def test_an_override_is_refused_to_a_list_and_in_evaluation_and_is_else_doubt(sent):
    as_agent = call("agent", **sent)

    assert (check_permission(as_agent, PERMISSIONS), bool(as_agent.arguments.override)) == (None, True)
    assert check_permission(as_agent, replace(PERMISSIONS, forbidden={})).code is Code.CAPABILITY_FORBIDDEN
    for caller in ("worker:a", "actor:b"):
        assert " the route" in check_permission(call(caller, **sent), PERMISSIONS).detail


@pytest.mark.parametrize("sent", BARRED)
def test_the_well_known_overrides_are_refused_to_the_agent_too(sent):
    assert "would override the route" in check_permission(call("agent", **sent), PERMISSIONS).detail


@pytest.mark.parametrize("sent", TO_A_HOOK)
def test_no_override_takes_the_agent_to_a_hook(sent):
    assert "could lead to a hook" in check_permission(call("agent", **sent), PERMISSIONS).detail


@pytest.mark.parametrize("sent", PLAIN)
def test_an_ordinary_request_holds_none(sent):
    assert call("worker:a", **sent).arguments.override is None
