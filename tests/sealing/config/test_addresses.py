import pytest

from sealing.config.addresses import Address, check_headers


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("http://world/api/", Address("http", "world", 80, "http://world", "/api")),
        ("https://world", Address("https", "world", 443, "https://world")),
        ("http://[::1]:9100", Address("http", "::1", 9100, "http://[::1]:9100")),
        ("unix:///run/a.sock", Address("http", "localhost", 80, "http://localhost", socket="/run/a.sock")),
    ],
)
def test_a_url_is_split_into_where_to_connect_and_a_base_path(url, address):
    assert Address.parse(url) == address


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("localhost:9100", "is not an http://"),
        ("ftp://world", "is not an http://"),
        ("http://wor\nld", "is not an http://"),
        ("http://world\\.example", "is not an http://"),
        ("http://ann:secret@world", "holds no credentials"),
        ("http://world/?a=1", "no query"),
        ("http://world/a/..", "a plain base path"),
        ("http://world:99999", "Port out of range"),
    ],
)
def test_a_url_that_clients_could_read_differently_is_rejected(url, cause):
    with pytest.raises(ValueError, match=cause):
        Address.parse(url)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("Bearer open-sesame", "", "one word"),
        ("Content-Length", "open-sesame", "the door's own"),
        ("X-Worlddoor-Caller", "open-sesame", "the door's own"),
        ("X-Key", "open-sesame\r\nHost: other", "a control character"),
    ],
)
def test_a_bad_header_of_a_world_is_rejected_without_repeating_its_secret(name, value, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        check_headers({"Authorization": "Bearer fine", name: value})

    assert "open-sesame" not in str(caught.value)
