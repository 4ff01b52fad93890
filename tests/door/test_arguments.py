import json

import pytest

from door import arguments
from door.bodies import Body
from door.requests import FORM, Request

JSON = "application/json"


def read(body=b"", content_type=JSON, query="", path_values=None, whole=True):
    request = Request("POST", "/", query, [(b"content-type", content_type.encode())], body)
    return arguments.read(request, path_values or {}, Body(body, whole))


@pytest.mark.parametrize(
    ("call", "values"),
    [
        ({"query": "tag=a&tag=b&q=a+b%20c&empty="}, {"tag": ["a", "b"], "q": "a b c", "empty": ""}),
        ({"body": b'{"id": 7}', "content_type": "text/plain"}, {"id": 7}),
        ({"body": b'\xef\xbb\xbf{"id": 7}'}, {"id": 7}),
        ({"body": b"id=7&note=caf%C3%A9", "content_type": f"{FORM}; charset=UTF-8"}, {"id": "7", "note": "café"}),
        ({"body": b'{"id": 7}', "query": "id=7", "path_values": {"id": "7"}}, {"id": 7}),
    ],
)
def test_plain_arguments_are_read_in_full(call, values):
    assert read(**call) == arguments.Arguments(values, conflicts=[], complete=True, overrides_method=False)


def test_later_sources_win_and_names_that_disagree_are_listed():
    found = read(b'{"b": "body"}', query="a=query&b=query", path_values={"a": "path", "c": "path"})

    assert (found.values, found.conflicts) == ({"a": "query", "b": "body", "c": "path"}, ["a", "b"])


@pytest.mark.parametrize(
    "call",
    [
        {"body": b'{"id": 1, "id": 2}'},
        {"body": b'{"id": 1'},
        {"body": b"\xff\x00"},
        {"body": b"<id>1</id>", "content_type": "text/xml"},
        {"body": b'[{"id": 1}]'},
        {"body": b'{"id": ' + b"[" * 10_000 + b"]" * 10_000 + b"}"},
        {"body": b'{"id": 1}', "whole": False},
        {"body": b'{"id": 1}', "content_type": f"{JSON}; charset=utf-7"},
        {"body": b'{"id": 1}', "content_type": "multipart/form-data; boundary=x"},
        {"body": b'{"note": "&id=2&"}', "content_type": FORM},
        {"body": b"id=1&id=2", "content_type": FORM},
        {"query": "a=1;id=2"},
        {"query": "id=%FF"},
        {"query": "a=1&" * (arguments.MAX_FORM_FIELDS + 1)},
    ],
)
def test_arguments_that_a_server_could_read_otherwise_are_incomplete(call):
    assert not read(**call).complete


@pytest.mark.parametrize(
    "call",
    [
        {"query": "%5Fmethod=DELETE"},
        {"query": "a=1;_method=DELETE"},
        {"body": b'{"_method": "DELETE"}'},
        {"body": b"_method=DELETE", "content_type": FORM},
        {"body": b'--x\r\nContent-Disposition: form-data; name="_method"\r\n', "content_type": "multipart/form-data"},
    ],
)
def test_a_method_override_is_found_wherever_a_framework_looks(call):
    assert read(**call).overrides_method


def test_a_name_that_only_ends_in_method_overrides_nothing():
    assert not read(b'{"payment_method": "card"', query="payment_method=card").overrides_method


def test_a_huge_argument_is_left_out_and_the_small_ones_kept():
    found = read(json.dumps({"file": "x" * arguments.MAX_BYTES, "id": 7}).encode())

    assert (found.values, found.complete) == ({"id": 7}, False)
