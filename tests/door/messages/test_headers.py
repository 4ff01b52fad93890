from door.messages import headers


def test_the_world_gets_end_to_end_headers_and_the_doors_own():
    kept = [(b"authorization", b"Bearer abc"), (b"accept", b"a"), (b"accept", b"b")]
    dropped = {
        b"connection": b"close, X-Hop",
        b"x-hop": b"1",
        b"transfer-encoding": b"chunked",
        b"expect": b"100-continue",
        b"host": b"door",
        b"x_forwarded.host": b"admin.world",
        b"forwarded": b"for=a;Host=admin.world",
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
