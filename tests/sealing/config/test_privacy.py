import pytest

from sealing.config.privacy import sensitive


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("wdt1" + "a" * 64, "a channel token"),
        ("ann@example.com", "an email address"),
        ("+44 20 7946 0000", "a phone number"),
        ("(202) 555-0100", "a phone number"),
        ("4111 1111 1111 1111", "a card number"),
        ("000-12-3456", "a social security number"),
        *((text, "an Aadhaar number") for text in ("2345 6789 0123", "uat-2345-6789-0123", "user_234567890123")),
        *((text, "an Indian tax number (PAN)") for text in ("ABCDE1234F", "worker:for_ABCDE1234F")),
        *((text, None) for text in ("202601021530", "f234567890123a", "build2026a")),
        ("sk-" + "x" * 20, "an API key"),
        ("Bearer open-sesame", "a bearer token"),
        ("-----BEGIN PRIVATE KEY", "a private key"),
        ("postgresql://ann:secret@db", "a URL with a password"),
        ("project-bluebird", "a protected literal"),
        *((text, None) for text in ("returns-uat@1", "4f2a9c1", "2026-01-02", "worker:risk_assessment_of_refunds")),
    ],
)
def test_known_shapes_are_named_and_ordinary_labels_pass(text, shape):
    assert sensitive(text, ["bluebird"]) == shape
