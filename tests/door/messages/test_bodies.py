import gzip
import zlib

import pytest

from door.messages.bodies import Body, decode
from door.redaction import Redactor


@pytest.mark.parametrize(
    ("data", "coding", "body"),
    [
        (b"{}", b"", Body(b"{}")),
        (gzip.compress(b"{}"), b"GZIP", Body(b"{}")),
        (zlib.compress(b"{}"), b"deflate", Body(b"{}")),
        (gzip.compress(b"x" * 10**6), b"gzip", Body(b"x" * 10, whole=False)),
        (gzip.compress(b"{}") + gzip.compress(b"more"), b"gzip", Body(b"{}", whole=False)),
        (b"not gzip", b"gzip", Body(b"not gzip", whole=False, packed=True)),
        (b"{}", b"br", Body(b"{}", whole=False, packed=True)),
        (b"{}", b"utf-8", Body(b"{}", whole=False)),
    ],
    ids=["plain", "gzip", "deflate", "past the limit", "two members", "broken", "brotli", "unknown coding"],
)
def test_a_body_is_whole_only_if_all_of_it_was_decoded(data, coding, body):
    assert decode(data, coding, limit=10) == body


def test_only_whole_json_has_a_value():
    assert [body.json() for body in (Body(b"12"), Body(b"12", whole=False), Body(b"<p>"))] == [12, None, None]


def test_a_secret_that_straddles_the_cut_leaves_no_part_behind():
    assert Body(b"key=open-sesame").stored(8, Redactor(["open-sesame"])) == b"key=[red"


def test_half_a_secret_is_not_moved_under_the_cap_by_the_redaction_before_it():
    secret = "open-sesame-" * 10

    assert b"open" not in Body(secret.encode() * 100).stored(1000, Redactor([secret]))
