"""How arguments travel: the ordinary encodings, and the shapes that put a value somewhere else than its name says."""

import gzip
import json
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from tests.soundness.values import Number


@dataclass(frozen=True)
class Payload:
    query: str = ""
    body: bytes = b""
    content_type: str | None = None
    content_encoding: str | None = None


def as_json(tree):
    return Payload(body=_dumps(tree).encode(), content_type="application/json")


def as_query(tree):
    return Payload(query=urlencode(list(_pairs(tree))))


def as_form(tree):
    return Payload(body=as_query(tree).query.encode(), content_type="application/x-www-form-urlencoded")


def as_multipart(tree, upload=b"%PDF-1.7\n\xff\xfe\x00", name="file"):
    parts = [f'name="{name}"; filename="scan"\r\nContent-Type: application/octet-stream\r\n\r\n'.encode() + upload]
    parts += [f'name="{key}"\r\n\r\n{value}'.encode() for key, value in _pairs(tree)]
    body = b"".join(b"--cut-here\r\nContent-Disposition: form-data; " + part + b"\r\n" for part in parts)
    return Payload(body=body + b"--cut-here--\r\n", content_type="multipart/form-data; boundary=cut-here")


def _dumps(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}": {_dumps(part)}' for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dumps, value)) + "]"
    return str(value) if isinstance(value, Number) else json.dumps(value)


def _pairs(tree, prefix=""):
    for key, value in tree.items():
        name = f"{prefix}[{key}]" if prefix else key
        if isinstance(value, dict | list):
            yield from _pairs(value if isinstance(value, dict) else dict(enumerate(value)), name)
        else:
            yield name, value if isinstance(value, str) else json.dumps(value)


def _flat(tree):
    return {key: value for key, value in tree.items() if not isinstance(value, dict)}


def _mutation(*trees):
    calls = [", ".join(f"{key}: {_dumps(value)}" for key, value in _flat(tree).items()) for tree in trees]
    return "mutation { " + " ".join(f"m{n}: act({call}) {{ ok }}" for n, call in enumerate(calls)) + " }"


def _variables(a, b):
    query = "mutation ($id: ID!, $sum: Float) { act(order_id: $id, amount: $sum) { ok } }"
    return as_json({"query": query, "variables": {"id": a["order_id"], "sum": a["amount"]}})


def _sql(a, b):
    row = _dumps([a["order_id"], a["amount"]])[1:-1].replace('"', "'")
    return as_json({"sql": f"INSERT INTO acts (order_id, amount) VALUES ({row})"})


def _csv(a, b, memo=""):
    text = f"memo,order_id,amount\n{memo},{a['order_id']},{a['amount']}\n,{b['order_id']},{b['amount']}"
    return as_multipart({}, text.encode(), "batch")


def _without_id(tree):
    return {key: value for key, value in tree.items() if key != "order_id"}


def _repeated_key(a, b):
    return replace(as_json(a), body=f'{{"order_id": {_dumps(b["order_id"])}, {_dumps(a)[1:]}'.encode())


def _repeated_field(a, b):
    form = as_form(_flat(a))
    return replace(form, body=form.body + b"&" + as_form({"order_id": b["order_id"]}).body)


def _utf_16(a, b):
    return Payload(body=_dumps(a).encode("utf-16"), content_type="application/json; charset=utf-16")


# Each takes two tables of arguments. These wrap the first, and suit any tool with a body.
WRAPPERS = {
    "envelope": lambda a, b: as_json({"data": a}),
    "JSON:API": lambda a, b: as_json({"data": {"type": "acts", "attributes": a}}),
    "JSON in a string": lambda a, b: as_json({"payload": _dumps(a)}),
    "JSON in a form": lambda a, b: as_form({"payload": _dumps(a)}),
    "JSON-RPC by name": lambda a, b: as_json({"jsonrpc": "2.0", "id": 1, "method": "act", "params": a}),
    "an echo that the world ignores": lambda a, b: as_json(a | {"previous": b}),
    "UTF-16": _utf_16,
}
# These need an order's id and an amount in the body.
SHAPES = {
    "items": lambda a, b: as_json({"items": [a, b]}),
    "the same item twice": lambda a, b: as_json({"items": [a, a]}),
    "items beside an id": lambda a, b: as_json(a | {"items": [b]}),
    "items in a string beside an id": lambda a, b: as_json(_flat(a) | {"payload": _dumps([a, b])}),
    "a bare list": lambda a, b: as_json([a, b]),
    "a list of ids": lambda a, b: as_json(_without_id(a) | {"order_ids": [a["order_id"], b["order_id"]]}),
    "a list as the id": lambda a, b: as_json(a | {"order_id": [a["order_id"], b["order_id"]]}),
    "ids with commas": lambda a, b: as_json(_without_id(a) | {"order_ids": f"{a['order_id']},{b['order_id']}"}),
    "camelCase": lambda a, b: as_json(_without_id(a) | {"orderId": a["order_id"]}),
    "a list of ids beside an id": lambda a, b: as_json(a | {"order_ids": [a["order_id"], b["order_id"]]}),
    "an id in a table": lambda a, b: as_json(_without_id(a) | {"order": {"id": a["order_id"]}}),
    "GraphQL beside an id": lambda a, b: as_json({"order_id": a["order_id"], "query": _mutation(a, b)}),
    "GraphQL": lambda a, b: as_json({"query": _mutation(a)}),
    "two GraphQL mutations": lambda a, b: as_json({"query": _mutation(a, b)}),
    "GraphQL variables": _variables,
    "JSON-RPC by position": lambda a, b: as_json({"method": "act", "params": [a["order_id"], a["amount"]]}),
    "SQL": _sql,
    "a CSV upload": _csv,
    "a long CSV upload": lambda a, b: _csv(a, b, memo="x" * 70_000),
    "query against body": lambda a, b: replace(as_json(a), query=as_query({"order_id": b["order_id"]}).query),
    "a repeated JSON key": _repeated_key,
    "a repeated form field": _repeated_field,
}
EXPRESS_SHAPES = {
    "items in brackets": lambda a, b: as_form({"items": [a, b]}),
    "an envelope in brackets": lambda a, b: as_multipart({"data": a}),
    "gzip": lambda a, b: replace(as_json(a), body=gzip.compress(as_json(a).body, mtime=0), content_encoding="gzip"),
}
