import gzip
import json
from urllib.parse import quote

import pytest

from door.links.links import Links, channel_url, may_quote
from door.links.urls import OUTSIDE, BaseUrl
from door.messages import bodies, headers
from door.messages.requests import Request

PATH = "/w/wdt1" + "a" * 20
DOOR = "http://door:8080" + PATH
LINKS = Links(BaseUrl("http://world", "/api"), BaseUrl("http://door:8080", PATH))
BARE = Links(BaseUrl("https://shop.world", "/api"), BaseUrl("http://door:8080"))


def header(name, value, links=LINKS):
    return links.in_headers([(name.encode(), value.encode())], "/orders/7")[0][1].decode()


def restored(body=b"", query="", head=(), links=LINKS):
    request = Request("POST", "/", query, head, body)
    return links.in_request(request, bodies.decode(body, headers.get(head, b"content-encoding"), 10**6))


@pytest.mark.parametrize("name", ["location", "content-location"])
@pytest.mark.parametrize(
    ("given", "rewritten"),
    [
        ("/api/login?next=1#top", f"{PATH}/login?next=1#top"),
        ("/login", f"{PATH}/login"),
        ("/apiary", f"{PATH}/apiary"),
        ("8", f"{PATH}/orders/8"),
        ("http://WORLD:80/api", f"{DOOR}/"),
        ("//world/api/a%2Fb", f"{DOOR}/a%2Fb"),
        ("http://world/api/../../admin", f"{DOOR}/admin"),
        ("http://world/api/%2e%2e/..\\admin", f"{DOOR}/admin"),
        ("http://world/api/..//elsewhere", f"{DOOR}/elsewhere"),
        *((url, url) for url in ("https://world/api", "http://world:8/api", "//elsewhere/a", "http://[broken")),
        *((url, url) for url in ("ftp://world:80/api", "urn:world", "https://sso/?back=http://world/api")),
    ],
)
def test_a_reference_to_the_world_stays_in_the_callers_channel(name, given, rewritten):
    assert header(name, given) == rewritten


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("link", '<{}/a?x=1,2>; rel="next"; title="a \\"<b>\\"", <http://other/>; rel=help,<{}/b>; rel=last'),
        ("refresh", "5; URL={}/a"),
        ("refresh", "0; {}/a"),
        ("operation-location", "{}/jobs/1"),
        ("x-pagination", '{"next": "{}/p?page=2", "docs": "http://other/"}'),
        ("www-authenticate", 'Bearer realm="{}/token"'),
        ("link-template", '"{}/a/{id}"; rel=item'),
        ("access-control-allow-origin", "http://world"),
    ],
)
def test_each_link_of_another_header_is_rewritten_and_nothing_else(name, value):
    assert header(name, value.replace("{}", "http://world/api")) == value.replace("{}", DOOR)


@pytest.mark.parametrize(
    ("links", "given", "rewritten"),
    [
        (LINKS, "Path=/api; HttpOnly", f"Path={PATH}; HttpOnly"),
        (LINKS, "path = /api/cart/", f"path={PATH}/cart/"),
        (LINKS, "Path=/; Secure; Domain=other", "Path=/; Secure; Domain=other"),
        (LINKS, "Path=/apiary", f"Path={PATH}{OUTSIDE}/apiary"),
        (Links(BaseUrl("http://world", "/api/v1"), LINKS.channel), "Path=/api/", f"Path={PATH}"),
        (Links(BaseUrl("http://world"), LINKS.channel), "Path=/cart", f"Path={PATH}/cart"),
        (BARE, "Domain=.World; Path=/api; Secure", "Path=/"),
    ],
)
def test_a_cookie_comes_back_to_the_door_where_it_would_have_to_the_world(links, given, rewritten):
    assert header("set-cookie", f"path=/api; {given}", links) == f"path=/api; {rewritten}"


@pytest.mark.parametrize(
    "escape",
    [
        str,
        quote,
        lambda url: quote(url, safe=""),
        lambda url: quote(quote(url, safe="")),
        lambda url: url.replace("/", "\\/"),
        lambda url: json.dumps(url.replace("/", "\\/")),
        lambda url: url.replace("/", "\\u002F").replace(":", "\\u003a"),
        lambda url: url.replace("/", "&#x2F;"),
    ],
)
@pytest.mark.parametrize("rest", ["", "/orders/7", "?page=2"])
def test_an_address_goes_out_and_comes_back_in_its_own_escapes(escape, rest):
    links = Links(BaseUrl("http://[::1]:3000", "/api"), LINKS.channel)
    inside, outside = (f"a={escape(base + rest)}".encode() for base in ("http://[::1]:3000/api", DOOR))
    named = Links(BaseUrl("http://world:3000", "/api"), LINKS.channel)
    original = f"a={escape('http://world:3000/api' + rest)}".encode()

    assert links.in_text(inside, 0, len(inside))[0] == outside
    assert named.in_text(original, 0, len(original))[0] == outside
    assert restored(outside, outside.decode(), links=named) == Request("POST", "/", original.decode(), [], original)


@pytest.mark.parametrize(
    ("links", "given", "sent"),
    [
        (LINKS, f"{PATH}/orders/7", "/api/orders/7"),
        (LINKS, f"https://localhost{PATH}/7", "http://world/api/7"),
        (LINKS, f"{DOOR}{OUTSIDE}/about", "http://world/about"),
        (LINKS, f"{DOOR}b/7", f"{DOOR}b/7"),
        (BARE, "http://door:8080/7", "https://shop.world/api/7"),
        *((BARE, url, url) for url in (f"{DOOR}/7", "http://door:80801/7", "ws://door:8080/7", "/7")),
    ],
)
def test_only_the_callers_own_channel_is_mapped_back(links, given, sent):
    assert restored(given.encode(), links=links).body == sent.encode()
    assert may_quote(links.channel, "", given.encode()) or given == sent


def test_a_compressed_body_goes_on_plain_if_it_changes_and_else_as_it_came():
    head = [(b"content-encoding", b"gzip"), (b"content-md5", b"x"), (b"accept", b"*/*")]
    unchanged = gzip.compress(b"{}")

    assert restored(gzip.compress(DOOR.encode()), head=head) == Request("POST", "/", "", head[2:], b"http://world/api")
    assert restored(unchanged, head=head) == Request("POST", "/", "", head, unchanged)


def test_the_binary_parts_of_an_upload_are_left_alone():
    body = b"--x\r\n\r\n%b\r\n--x\r\n\r\n\0%b\r\n--x--"

    sent = restored(body % (DOOR.encode(), DOOR.encode()), head=[(b"content-type", b"multipart/form-data; boundary=x")])

    assert sent.body == body % (b"http://world/api", DOOR.encode())


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        (b"localhost:9", "http://localhost:9"),
        (b"[::1]:9", "http://[::1]:9"),
        *((host, "http://door") for host in (b"", b'a"b', b"a/b", b"a, b", b"a:99999", b"[:::]")),
    ],
)
def test_a_channel_has_the_host_that_the_caller_used_if_that_is_one(host, origin):
    assert channel_url("http://door/base", host, PATH) == BaseUrl(origin, "/base" + PATH)
