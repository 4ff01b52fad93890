import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from door.links.links import Links
from door.links.rewriting import BodyRewriter, is_readable_text
from door.links.urls import OUTSIDE, BaseUrl
from door.messages import bodies, compression
from door.redaction import Redactor

CHANNEL = BaseUrl("http://door:8080", "/w/t")
LINKS = Links(BaseUrl("http://world:300", "/api"), CHANNEL)
ON_A_SOCKET = Links(BaseUrl("http://localhost"), CHANNEL)
CODINGS = sorted(compression.CODINGS)


def rewritten(parts, links=LINKS, coding=b"", content_type=b"text/plain"):
    rewriter = BodyRewriter(links, content_type, coding)
    return b"".join([*(rewriter.rewrite(part, last=False) for part in parts), rewriter.rewrite(b"", last=True)])


@pytest.mark.parametrize(
    ("links", "text", "result"),
    [
        (LINKS, "See http://world:300/api.", "See http://door:8080/w/t."),
        (LINKS, '"HTTPS://World:300/api/a"', '"http://door:8080/w/t/a"'),
        (LINKS, '<a href="//world:300/api/a">', '<a href="//door:8080/w/t/a">'),
        (LINKS, "http://world:300/apiary", f"http://door:8080/w/t{OUTSIDE}/apiary"),
        (LINKS, "http://world:300/API", f"http://door:8080/w/t{OUTSIDE}/API"),
        (ON_A_SOCKET, "\\nhttp://localhost:80/a http://localhost", "\\nhttp://door:8080/w/t/a http://door:8080/w/t"),
    ],
)
def test_the_worlds_address_becomes_the_channel(links, text, result):
    assert rewritten([text.encode()], links) == result.encode()


@pytest.mark.parametrize(
    ("links", "text"),
    [
        (LINKS, "http://world:3000/api http://world:30/api http://world/api ws://world:300/api world:300"),
        (ON_A_SOCKET, "http://localhost:3000 http://localhost:8080 http%3A%2F%2Flocalhost%3A81 https://localhost/"),
        (ON_A_SOCKET, "http://localhost.example http://localhost-2 http://localhost@other redis://localhost/0"),
        (ON_A_SOCKET, "file:///localhost http://other//localhost"),
    ],
)
def test_another_server_is_left_as_it_is(links, text):
    assert rewritten([text.encode()], links) == text.encode()


PIECES = [
    "http",
    "s",
    ":",
    "//",
    "\\/\\/",
    "%3A%2F%2F",
    "world:300",
    "localhost",
    "/api",
    "\\/api",
    "0",
    ".",
    " ",
    "a" * 250,
]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    st.lists(st.sampled_from([*PIECES, "http://world:300", "http://localhost"])),
    st.integers(1, 40),
    st.sampled_from([LINKS, ON_A_SOCKET]),
)
def test_where_the_parts_are_cut_makes_no_difference(pieces, size, links):
    text = "".join(pieces).encode()
    parts, looker = [text[at : at + size] for at in range(0, len(text), size)], BodyRewriter(links, b"text/plain", b"")
    for part in parts:
        looker.look(part, last=False)
    looker.look(b"", last=True)

    whole = links.in_text(text, 0, len(text))[0]
    assert (rewritten(parts, links), looker.found) == (whole, whole != text)


@pytest.mark.parametrize("part", [b"data: http://other/a\n\n", b'{"a":1}', b"hello"])
def test_nothing_is_held_back_that_could_not_be_the_address(part):
    assert BodyRewriter(LINKS, b"text/plain", b"").rewrite(part, last=False) == part


@pytest.mark.parametrize("coding", CODINGS)
def test_a_compressed_stream_is_rewritten_event_by_event(coding):
    compress, decompressor = compression.compressor(coding), compression.Decompressor(coding)
    rewriter = BodyRewriter(LINKS, b"text/event-stream", coding)

    for last in (False, False, True):
        part = compress(b"data: http://world:300/api/a\n\n", last)
        passed = rewriter.rewrite(part[:1], last=False) + rewriter.rewrite(part[1:], last)

        assert (b"".join(decompressor.feed(passed)), decompressor.finished) == (
            b"data: http://door:8080/w/t/a\n\n",
            last,
        )


@pytest.mark.parametrize("coding", CODINGS)
def test_memory_does_not_grow_with_what_a_part_expands_to(coding):
    packed = compression.compressor(coding)(b" " * 30_000_000 + b"http://world:300/api", True)

    tracemalloc.start()
    result = rewritten([packed], coding=coding)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 8_000_000
    assert bodies.decode(result, coding, 10**8) == bodies.Body(b" " * 30_000_000 + b"http://door:8080/w/t")


@pytest.mark.parametrize("coding", CODINGS)
def test_a_compressed_body_that_ends_early_never_looks_whole(coding):
    with pytest.raises(compression.CorruptError):
        rewritten([compression.compressor(coding)(b"text", True)[:-1]], coding=coding)


def test_only_text_is_read():
    texts = [b"text/html; charset=utf-8", b"Application/JSON", b"application/hal+json", b"application/x-ndjson", b""]
    others = [b"image/png", b"application/octet-stream", b"application/vnd.openxmlformats-officedocument.a.sheet"]

    assert [kind for kind in texts + others if is_readable_text(kind, b"GZIP")] == texts
    assert not is_readable_text(b"text/plain", b"compress")
    assert rewritten([b"\0http://world:300"], content_type=b"") == b"\0http://world:300"


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("relinks", [True, False])
def test_a_secret_is_hidden_however_the_body_is_cut(size, relinks):
    text = rb'{"key": "open/sesame", "url": "http://world:300/api?k=open%2Fsesame", "json": "open\/sesame"}'
    rewriter = BodyRewriter(LINKS, b"text/plain", b"", relinks=relinks, secrets=Redactor(["open/sesame"]))

    parts = [rewriter.rewrite(text[at : at + size], last=False) for at in range(0, len(text), size)]

    url = b"http://door:8080/w/t" if relinks else b"http://world:300/api"
    wanted = b'{"key": "[redacted]", "url": "%b?k=[redacted]", "json": "[redacted]"}' % url
    assert (b"".join(parts) + rewriter.rewrite(b"", last=True), rewriter.found) == (wanted, True)


def test_hiding_secrets_holds_no_event_back():
    rewriter = BodyRewriter(LINKS, b"text/event-stream", b"", secrets=Redactor(["open/sesame"]))

    assert rewriter.rewrite(b"data: open\n\n", last=False) == b"data: open\n\n"
