import pytest

from door import headers


def test_the_world_gets_end_to_end_headers_and_the_doors_own():
    kept = [(b"authorization", b"Bearer abc"), (b"accept", b"a"), (b"accept", b"b")]
    dropped = {
        b"connection": b"close, X-Hop",
        b"x-hop": b"1",
        b"transfer-encoding": b"chunked",
        b"expect": b"100-continue",
        b"host": b"door",
        b"x-worlddoor-trial": b"forged",
        b"x_worlddoor_caller": b"forged",
        b"x-tenant": b"forged",
        b"referer": b"http://door/w/wdt1" + b"a" * 64,
    }
    own = [(headers.CALLER, b"agent"), (b"x-tenant", b"acme")]

    assert headers.towards_world([*dropped.items(), *kept], own) == kept + own


def test_only_a_well_formed_traceparent_is_kept():
    good = f"00-{'a' * 32}-{'b' * 16}-01"

    assert [headers.traceparent([(b"traceparent", text.encode())]) for text in (good, good + "x")] == [good, None]


@pytest.mark.parametrize(
    ("location", "rewritten"),
    [
        ("/api/login?next=1#top", "/w/t/login?next=1#top"),
        ("/login", "/w/t/login"),
        ("/apiary", "/w/t/apiary"),
        ("8", "/w/t/orders/8"),
        ("http://WORLD:80/api", "/w/t/"),
        ("http://world/api/../../admin", "/w/t/admin"),
        ("http://world/api/%2e%2e/..\\admin", "/w/t/admin"),
        ("http://world/api/..//elsewhere", "/w/t/elsewhere"),
        ("https://world/api/login", "https://world/api/login"),
        ("//elsewhere/login", "//elsewhere/login"),
        ("http://[broken", "http://[broken"),
    ],
)
def test_a_redirect_within_the_world_stays_in_the_callers_channel(location, rewritten):
    requested = "http://world/api/orders/7"

    assert headers.relocate(location, requested=requested, base_path="/api", channel="/w/t") == rewritten
