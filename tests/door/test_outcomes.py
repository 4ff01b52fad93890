from door.outcomes import Outcome


def test_the_outcome_follows_the_worlds_status():
    outcomes = [Outcome.of(status) for status in (101, 204, 302, 404, 503, 999)]

    assert outcomes == ["unknown", "committed", "redirected", "rejected", "failed", "unknown"]
