import pytest

from door.redaction import MARK, Redactor

LITERAL = "Zoë a/b"


@pytest.mark.parametrize(
    "secret",
    [
        LITERAL,
        r"Zo\u00eb a/b",
        r"Zo\u00eb a\/b",
        "Zo%C3%AB%20a/b",
        "Zo%C3%AB%20a%2Fb",
        "Zo%C3%AB+a%2Fb",
        "Zo%c3%ab%20a%2fb",
        "Zoë%20a/b",
        r"Zo\u00EB a\u002Fb",
        "wdt1" + "a" * 64,
    ],
)
def test_tokens_and_every_usual_spelling_of_a_literal_are_hidden(secret):
    redactor = Redactor([LITERAL, ""])

    assert redactor.text(f"<{secret}>") == f"<{MARK}>"
    assert redactor.data(f"<{secret}>".encode()) == f"<{MARK}>".encode()


def test_keys_and_numbers_are_redacted_too():
    assert Redactor(["4111"]).value({"4111": [4111, "x4111", 7, None]}) == {MARK: [MARK, f"x{MARK}", 7, None]}


def test_a_credential_is_hidden_without_its_scheme_but_a_short_value_is_not():
    assert Redactor().plus(["Bearer open-sesame", "yes"]).text("yes, open-sesame") == f"yes, {MARK}"


def test_bytes_that_are_not_text_are_kept_as_they_are():
    assert Redactor(["😀 key"]).data(bytes(range(256)) + rb"\ud83d\ude00 key") == bytes(range(256)) + MARK.encode()
