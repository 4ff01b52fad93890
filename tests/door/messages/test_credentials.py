import pytest

from door.messages import credentials

UUID = "0b0e7a52-8f3c-4a0e-9d57-1c2f6d3e4b5a"


def test_credentials_are_found_by_their_headers_name_and_in_each_cookie():
    headers = {b"x-api-key": b"key", b"authorization": b"Token t=abc", b"cookie": b'a=one; b="two"'}

    found = credentials.find([*headers.items(), (b"accept", b"text/html"), (b"x-author", b"ann")], {})

    assert set(found) == {"key", "Token t=abc", "abc", "one", "two"}


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [
        ("last_order", "ORD-10431", False),
        ("last_accessed", "ORD-10431", False),
        ("email", "a" * 30 + "@example.com", False),
        ("cart", UUID, False),
        ("sessionid", "ORD-10431", True),
        ("XSRF-TOKEN", UUID, True),
        ("shop", "a1" * 16, True),
    ],
)
def test_a_cookie_that_is_also_an_argument_is_hidden_only_if_it_looks_like_a_secret(name, value, hidden):
    found = credentials.find([(b"cookie", f"theme=dark; {name}={value}".encode())], {"order": {"id": value}})

    assert (value in found) == hidden
