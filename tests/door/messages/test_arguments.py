import json

import pytest

from door.messages import arguments
from door.messages.bodies import Body
from door.messages.requests import FORM, Request

JSON = "application/json"
PARTS = "multipart/form-data; boundary=Xy"


def parts(*each):
    sections = [
        b"--Xy\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % (head.encode(), data) for head, data in each
    ]
    return b"".join(sections) + b"--Xy--\r\n"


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
        ({"body": b"tag=a&tag=b", "content_type": FORM}, {"tag": ["a", "b"]}),
        (
            {"body": parts(('name="id"', b"7"), ("name=to", "é".encode())), "content_type": PARTS},
            {"id": "7", "to": "é"},
        ),
        ({"body": b'{"id": 7}', "query": "id=7", "path_values": {"id": "7"}}, {"id": 7}),
    ],
)
def test_plain_arguments_are_read_in_full(call, values):
    assert read(**call) == arguments.Arguments(values, conflicts=[], complete=True, override=None)


def test_later_sources_win_and_names_that_disagree_are_listed():
    found = read(b'{"b": "body"}', query="a=query&b=query", path_values={"a": "path", "c": "path"})

    assert (found.values, found.conflicts) == ({"a": "query", "b": "body", "c": "path"}, ["a", "b"])


@pytest.mark.parametrize(
    "call",
    [
        {"body": b'{"id": 1, "id": 2}'},
        {"body": b'{"id": 1'},
        {"body": b"\xff\x00"},
        {"body": "<id>1</id>".encode("utf-16"), "content_type": "text/xml"},
        {"body": json.dumps([1] * arguments.MAX_UNNAMED_BYTES).encode()},
        {"body": b"\x81\xa2id\x01", "content_type": "application/msgpack"},
        {"body": b"[1]", "query": "a=1;id=2"},
        *(
            {"body": body, "content_type": PARTS}
            for body in (
                parts(('name="id"', b"\xff")),
                parts(('name="a"; name="id"', b"1")),
                parts(("name*=utf-8''id", b"1")),
                parts(('name="id"; filename=""', b"1")),
                parts(('name="id"\r\nContent-Transfer-Encoding: base64', b"MQ==")),
                parts(('name="id"\r\nContent-Type: text/plain; charset=utf-16', b"1")),
                parts(('name="a"', b'1\n--Xy\nContent-Disposition: form-data; name="id"\n\n2')),
                parts(('name="a"', b"1")) + parts(('name="id"', b"2")),
                parts(('name="a"', b"1"))[:-4],
                parts(*[('name="a"', b"1")] * 1001),
            )
        ),
        {"body": b'{"id": ' + b"[" * 10_000 + b"]" * 10_000 + b"}"},
        {"body": b'{"id": 1}', "whole": False},
        {"body": b'{"id": 1}', "content_type": f"{JSON}; charset=utf-7"},
        {"body": b'{"id": 1}', "content_type": "multipart/form-data; boundary=x"},
        {"body": b'{"note": "&id=2&"}', "content_type": FORM},
        {"query": "a=1;id=2"},
        {"query": "id=%FF"},
        {"query": "a=1&" * (arguments.MAX_FORM_FIELDS + 1)},
    ],
)
def test_arguments_that_a_server_could_read_otherwise_are_incomplete(call):
    found = read(**call)

    assert (found.complete, found.unnamed) == (False, None)


@pytest.mark.parametrize(
    ("body", "content_type", "values", "unnamed"),
    [
        (b'[{"id": 1}]', JSON, {}, ['[{"id": 1}]']),
        (b"<id>1</id>", "text/xml", {}, ["<id>1</id>"]),
        (b"\x89PNG", "image/png", {}, [None]),
        (b"x" * 100_000, "", {}, [None]),
        (parts(('name="f"; filename="a.csv"', b"1,2"), ('name="id"', b"7")), PARTS, {"id": "7"}, ["a.csv", "1,2"]),
        (parts(('name="f"; filename="a"', b"\0" * 2**21), ('name="id"', b"7")), PARTS, {"id": "7"}, ["a", None]),
        (
            parts(('name="f"; filename="a\\b"\r\nContent-Type: audio/webm;codecs=opus', b"\0")),
            PARTS,
            {},
            ["a\\b", None],
        ),
    ],
    ids=["list", "xml", "image", "large", "upload", "large upload", "codec"],
)
def test_what_no_argument_names_is_kept_beside_the_arguments(body, content_type, values, unnamed):
    found = read(body, content_type)

    assert (found.values, found.complete, found.unnamed) == (values, False, unnamed)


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
    assert read(**call).override.barred


def test_a_name_that_only_ends_in_method_overrides_nothing():
    assert not read(b'{"payment_method": "card"', query="payment_method=card").override


def test_a_huge_argument_is_left_out_and_the_small_ones_kept():
    found = read(json.dumps({"file": "x" * arguments.MAX_BYTES, "id": 7}).encode())

    assert (found.values, found.complete) == ({"id": 7}, False)
